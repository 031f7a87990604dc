"""XDMF: XML that describes arrays in HDF5 files.

VTK's reader knows only version 2, and gives some series of version 3 the first frame throughout.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from lxml import etree
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkUnstructuredGrid

from data_prep.io.errors import UserError, require
from data_prep.readers.meshes.frame import MeshFrame
from data_prep.readers.meshes.vtk_grids import joined_frame

# By XDMF's number of a cell type: its names, VTK's number, and its nodes unless the cell tells.
_CELLS = {
    1: ("polyvertex", 2, 0), 2: ("polyline", 4, 0), 3: ("polygon", 7, 0),
    4: ("triangle", 5, 3), 5: ("quadrilateral", 9, 4), 6: ("tetrahedron", 10, 4),
    7: ("pyramid", 14, 5), 8: ("wedge", 13, 6), 9: ("hexahedron", 12, 8), 34: ("edge_3", 21, 3),
    35: ("quadrilateral_9 quad_9", 28, 9), 36: ("triangle_6 tri_6", 22, 6),
    37: ("quadrilateral_8 quad_8", 23, 8), 38: ("tetrahedron_10 tet_10", 24, 10),
    39: ("pyramid_13", 27, 13), 40: ("wedge_15", 26, 15), 41: ("wedge_18", 32, 18),
    48: ("hexahedron_20 hex_20", 25, 20), 49: ("hexahedron_24 hex_24", 33, 24),
    50: ("hexahedron_27 hex_27", 29, 27),
}  # fmt: skip


def times(path: str) -> np.ndarray | None:
    with _Document(path) as document:
        return np.array(list(document.timed)) if document.timed else None


def frames(path: str, numbers: Iterable[int]) -> Iterator[MeshFrame]:
    with _Document(path) as document:
        series = list(document.timed.values()) or [document.untimed]
        lasting = [document.grid(x) for x in document.untimed if x.find("Attribute") is not None]
        for number in numbers:
            grids = [document.grid(x) for x in series[number]]
            # A grid without a time holds static fields, or tags for some of the cells.
            static = [x for x in lasting if x.GetNumberOfCells() == grids[0].GetNumberOfCells()]
            yield joined_frame([*static, *grids], path)


class _Document(ExitStack):
    def __init__(self, path: str) -> None:
        super().__init__()
        try:
            self._tree = etree.parse(path, etree.XMLParser(remove_comments=True, huge_tree=True))
        except etree.XMLSyntaxError as error:
            cut_off = b"</Xdmf>" not in Path(path).read_bytes()
            raise (EOFError if cut_off else ValueError)(error.msg) from error
        self.path = path
        self.timed: dict[float, list[Any]] = {}
        self.untimed: list[Any] = []
        self._file = cache(lambda name: self.enter_context(h5py.File(Path(path).parent / name)))
        self._included = cache(self._resolve)
        self._mesh = lru_cache(maxsize=64)(self._read_mesh)
        self._collect(self._tree.find("Domain"), None)

    def grid(self, element: Any) -> vtkUnstructuredGrid:
        grid = vtkUnstructuredGrid()
        grid.ShallowCopy(
            self._mesh(*(self._children(element, x)[0] for x in ("Geometry", "Topology")))
        )
        for attribute in self._children(element, "Attribute"):
            require(
                attribute.get("ItemType") != "FiniteElementFunction",
                f"{self.path} is a checkpoint of finite element coefficients. Write the function "
                "for visualisation.",
            )
            name, centre = attribute.get("Name"), attribute.get("Center", "Node")
            data, count = {
                "Node": (grid.GetPointData(), grid.GetNumberOfPoints()),
                "Cell": (grid.GetCellData(), grid.GetNumberOfCells()),
                "Grid": (grid.GetFieldData(), 1),
            }.get(centre, (None, 0))
            if data is None:
                raise UserError(
                    f"In {self.path}, {name} is on each {centre}, not on nodes or cells."
                )
            array = numpy_to_vtk(self._array(attribute).reshape(count, -1), deep=True)
            array.SetName(name)
            data.AddArray(array)
        return grid

    def _collect(self, element: Any, time: float | None) -> None:
        """File each grid of cells under its time, which it or a collection above it states."""
        grids, listed = self._children(element, "Grid"), None
        for clock in self._children(element, "Time"):
            kind = clock.get("TimeType", clock.get("Type", "Single"))
            if kind == "Single":
                time = float(clock.get("Value"))
            elif kind != "Range":
                listed = self._array(clock).ravel()
                listed = listed if kind == "List" else listed[0] + listed[1] * np.arange(len(grids))
        if listed is None and element.get("CollectionType") == "Temporal":
            listed = np.arange(len(grids))
        for index, grid in enumerate(grids):
            self._collect(grid, time if listed is None else float(listed[index]))
        if not grids and element.get("GridType") != "Collection":
            (self.untimed if time is None else self.timed.setdefault(time, [])).append(element)

    def _children(self, element: Any, tag: str) -> list[Any]:
        found = []
        for child in element:
            if str(child.tag).endswith("}include"):
                require(not child.get("href"), f"{self.path} includes another file. Join them.")
                found += self._included(child.get("xpointer"))
            else:
                found.append(child)
        return [child for child in found if child.tag == tag]

    def _resolve(self, pointer: str) -> list[Any]:
        scheme, _, place = pointer.removesuffix(")").partition("(")
        if scheme == "element":
            place = "".join(f"/*[{number}]" for number in place.split("/")[1:])
        return list(self._tree.xpath(place))

    def _array(self, parent: Any) -> np.ndarray:
        return self._item(self._children(parent, "DataItem")[0])

    def _item(self, item: Any, index: Any = ...) -> np.ndarray:
        text, kind = (item.text or "").strip(), item.get("ItemType", item.get("Type", "Uniform"))
        if reference := item.get("Reference"):
            return self._item(self._tree.xpath(text if reference == "XML" else reference)[0], index)
        if kind == "HyperSlab":
            slab, source = self._children(item, "DataItem")
            return self._item(source, _slices(self._item(slab)))
        form = item.get("Format", "XML")
        if kind != "Uniform" or form not in ("XML", "HDF"):
            raise UserError(f"{self.path} has {kind} arrays in the format {form}. Save it as HDF5.")
        if form == "XML":
            real = item.get("NumberType", item.get("DataType", "Float")) == "Float"
            values = np.array(text.split(), np.float64 if real else np.int64)
            return values.reshape([int(x) for x in item.get("Dimensions").split()])[index]
        place, _, slab = text.partition("|")
        name, _, key = place.rpartition(":")
        index = _slices(np.array([x.split() for x in slab.split(":")[:3]])) if slab else index
        values = self._file(name)[key][index]
        return np.asarray(values, values.dtype.newbyteorder("="))

    def _read_mesh(self, geometry: Any, topology: Any) -> vtkUnstructuredGrid:
        kind = topology.get("TopologyType", topology.get("Type", "")).lower()
        code = next((code for code, cell in _CELLS.items() if kind in cell[0].split()), None)
        require(code or kind == "mixed", f"{self.path} has a {kind} topology. Save it as VTK.")
        numbers = self._array(topology).ravel().astype(np.int64)
        if code:
            size = _CELLS[code][2] or int(topology.get("NodesPerElement", code))
            codes, sizes = np.full((2, len(numbers) // size), [[code], [size]])
        else:
            codes, sizes, numbers = _unmixed(numbers, self.path)
        numbers = numbers - int(topology.get("BaseOffset", 0))

        layout = geometry.get("GeometryType", geometry.get("Type", "XYZ"))
        parts = [self._item(x).ravel() for x in self._children(geometry, "DataItem")]
        places = np.column_stack(parts).reshape(-1, len(layout.replace("_", "")))
        grid, points, cells = vtkUnstructuredGrid(), vtkPoints(), vtkCellArray()
        points.SetData(numpy_to_vtk(np.pad(places, [(0, 0), (0, 3 - places.shape[1])]), deep=True))
        offsets = np.append(0, np.cumsum(sizes))
        cells.SetData(*(numpy_to_vtkIdTypeArray(x, deep=True) for x in (offsets, numbers)))
        types = np.array([_CELLS.get(x, ("", 0))[1] for x in range(max(_CELLS) + 1)], np.uint8)
        grid.SetPoints(points)
        grid.SetCells(numpy_to_vtk(types[codes], deep=True), cells)
        return grid


def _slices(slab: np.ndarray) -> tuple[slice, ...]:
    """A hyperslab is a row each of starts, strides and counts."""
    rows = slab.astype(np.int64).reshape(3, -1).T
    return tuple(slice(start, start + stride * count, stride) for start, stride, count in rows)


def _unmixed(stream: np.ndarray, path: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell is its type, its size unless the type tells that, and its nodes."""
    numbers, place, codes, sizes = stream.tolist(), 0, [], []
    is_node = np.ones(len(stream), bool)
    while place < len(numbers):
        if (code := numbers[place]) not in _CELLS:
            raise UserError(f"{path} has cells of XDMF's type {code}. Save it as VTK.")
        head = 1 if _CELLS[code][2] else 2
        codes.append(code)
        sizes.append(_CELLS[code][2] or numbers[place + 1])
        is_node[place : place + head] = False
        place += head + sizes[-1]
    return np.array(codes), np.array(sizes), stream[is_node]
