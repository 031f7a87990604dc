"""Simulation output through meshio: VTU and VTK series, PVD and XDMF."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import meshio
import numpy as np

from data_prep.io.errors import reading, require
from data_prep.readers import names, splitting
from data_prep.readers.piece import Field, Piece, components, is_precise
from data_prep.records import Domain
from data_prep.settings import DataSettings
from data_prep.sources.companions import companions

# Higher-order cells list their corners first.
_CORNERS = {
    "line": 2, "triangle": 3, "quad": 4, "polygon": None,
    "tetra": 4, "pyramid": 5, "wedge": 6, "hexahedron": 8,
}  # fmt: skip
_TIME_FIELDS = ("TimeValue", "time")


@dataclass(frozen=True)
class _Shape:
    """A file's cells as simplices."""

    points: np.ndarray
    axes: list[int]
    blocks: list[int]
    """The blocks of the highest dimension; the others mark boundaries."""
    cells: np.ndarray
    parents: np.ndarray


def scan(paths: list[str], settings: DataSettings) -> list[Piece]:
    return [_scan(path, settings) for path in paths]


def _scan(path: str, settings: DataSettings) -> Piece:
    times = _times(path)
    count = 1 if times is None else len(times)
    require(count, f"{path} has no frames.")
    ends = list(_frames(path, sorted({0, count - 1})))
    shape = _shape(ends[0], path)
    if times is None and (key := names.find(_TIME_FIELDS, ends[0].field_data)):
        times = np.ravel(ends[0].field_data[key])[:1].astype(np.float64)

    flat = set(range(3)) - set(shape.axes)
    fields: dict[str, Field] = {}
    arrays = [_arrays(mesh, shape, ends[0]) for mesh in ends]
    for name, values in arrays[0].items():
        real = values.dtype.kind == "f"
        on_nodes = name not in ends[0].field_data and not name.startswith("vtk")
        field = Field(precise=real and is_precise(values.dtype), default=real and on_nodes)
        for index, (key, part) in enumerate(components(name, values.shape[1], field).items()):
            zero = not any(frame[name][:, index].any() for frame in arrays if name in frame)
            fields[key] = replace(part, idle=values.shape[1] == 3 and index in flat and zero)
    domain = Domain.of_points(
        shape.points[:, shape.axes],
        tuple("xyz"[axis] for axis in shape.axes),
        geographic=bool(settings.geographic),
        cells=shape.cells,
    )
    return Piece(path, domain, fields, partial(_load, path), count, times, repeats_static=True)


def _load(path: str, fields: list[str], frames: np.ndarray) -> list[np.ndarray]:
    series = _frames(path, [0, *frames[frames > 0]])
    first = next(series)
    shape = _shape(first, path)

    def row(mesh: meshio.Mesh) -> list[np.ndarray]:
        require(
            mesh.points.shape == first.points.shape and np.array_equal(mesh.points, first.points),
            f"The mesh of {path} changes between frames. Moving meshes are not supported.",
        )
        columns = {
            key: values[:, index]
            for name, values in _arrays(mesh, shape, first).items()
            for index, key in enumerate(components(name, values.shape[1], Field()))
        }
        return [columns.get(field, np.full(len(first.points), np.nan)) for field in fields]

    rows = ([row(first)] if frames[0] == 0 else []) + [row(mesh) for mesh in series]
    return [np.stack(column) for column in zip(*rows, strict=True)]


def _shape(mesh: meshio.Mesh, path: str) -> _Shape:
    dim = max((block.dim for block in mesh.cells), default=0)
    require(dim, f"{path} has no cells. Save scattered points as a table.")
    blocks = [index for index, block in enumerate(mesh.cells) if block.dim == dim]
    corners = []
    for block in (mesh.cells[index] for index in blocks):
        kind = block.type.rstrip("0123456789")
        require(kind in _CORNERS, f"{path} has {block.type} cells; use {', '.join(_CORNERS)}.")
        corners.append(block.data[:, : _CORNERS[kind]])
    axes = splitting.spanned_axes(mesh.points, dim, path)
    points = mesh.points.astype(np.float64)
    return _Shape(points, axes, blocks, *splitting.split(points[:, axes], corners))


def _arrays(mesh: meshio.Mesh, shape: _Shape, first: meshio.Mesh) -> dict[str, np.ndarray]:
    """Return every field at the nodes, as (node, component)."""
    count = len(mesh.points)
    arrays = {name: values.reshape(count, -1) for name, values in mesh.point_data.items()}
    if len(arrays) == len(first.point_data) == 1 and next(iter(arrays)).startswith("f_"):
        # FEniCS numbers an unnamed function anew whenever it is assigned.
        arrays = dict(zip(first.point_data, arrays.values(), strict=True))
    if mesh.cell_data:
        weights = splitting.cell_weights(shape.points[:, shape.axes], shape.cells, shape.parents)
    for name, blocks in mesh.cell_data.items():
        values = np.concatenate([blocks[index] for index in shape.blocks])
        averaged = splitting.average_to_nodes(weights, values.reshape(len(values), -1))
        if values.dtype.kind != "f":
            averaged = np.nan_to_num(averaged).round().astype(values.dtype)
        arrays.setdefault(name, averaged)
    for name, values in mesh.field_data.items():
        if np.size(values) == 1 and not names.find(_TIME_FIELDS, [name]):
            arrays.setdefault(name, np.full((count, 1), np.ravel(values)[0]))
    return arrays


def _kind(path: str) -> str:
    return Path(path).suffix.lower().replace(".xmf", ".xdmf")


def _pvd_files(path: str) -> dict[float, list[Path]]:
    files: dict[float, list[Path]] = {}
    for index, entry in enumerate(ElementTree.parse(path).getroot().iter("DataSet")):
        time = float(entry.get("timestep", index))
        files.setdefault(time, []).append(Path(path).parent / entry.attrib["file"])
    return files


def _times(path: str) -> np.ndarray | None:
    if _kind(path) == ".pvd":
        return np.array(list(_pvd_files(path)))
    if _kind(path) == ".xdmf":
        stamps = ElementTree.parse(path).getroot().iterfind(".//Grid[@CollectionType]/Grid/Time")
        times = [float(stamp.attrib["Value"]) for stamp in stamps]
        return np.array(times) if times else None
    return None


def _frames(path: str, frames: Iterable[int]) -> Iterator[meshio.Mesh]:
    if _kind(path) == ".pvd":
        files = list(_pvd_files(path).values())
        yield from (_join([_read(file) for file in files[frame]]) for frame in frames)
    elif _kind(path) == ".xdmf" and _times(path) is not None:
        with meshio.xdmf.TimeSeriesReader(path) as reader:
            points, cells = reader.read_points_cells()
            for frame in frames:
                _, point_data, cell_data = reader.read_data(frame)
                yield meshio.Mesh(points, cells, point_data, cell_data)
    else:
        yield _read(Path(path))


def _read(path: Path) -> meshio.Mesh:
    kind = _kind(str(path))
    if kind == ".pvtu":
        return _join([_read(path.parent / name) for name in companions(str(path))])
    with reading(str(path)):
        # meshio.read ends the process when a file is damaged; the formats' own functions raise.
        return {".vtk": meshio.vtk, ".xdmf": meshio.xdmf}.get(kind, meshio.vtu).read(str(path))


def _join(parts: list[meshio.Mesh]) -> meshio.Mesh:
    """Join the parts that a parallel solver wrote; the nodes that they share are merged later."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0] + [len(part.points) for part in parts])
    return meshio.Mesh(
        np.concatenate([part.points for part in parts]),
        [
            (block.type, block.data.astype(np.int64) + start)
            for part, start in zip(parts, starts, strict=False)
            for block in part.cells
        ],
        {name: np.concatenate([p.point_data[name] for p in parts]) for name in parts[0].point_data},
        {name: [b for p in parts for b in p.cell_data[name]] for name in parts[0].cell_data},
        parts[0].field_data,
    )
