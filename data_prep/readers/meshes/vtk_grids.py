"""From VTK's objects to a frame: blocks joined, and cells of any type as simplices."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkCompositeDataSet, vtkUnstructuredGrid
from vtkmodules.vtkFiltersCore import vtkAppendFilter

from data_prep.io.errors import listing, require
from data_prep.readers import splitting
from data_prep.readers.meshes.frame import MeshFrame

# By VTK's cell types: the dimension, and the places of the corners. Higher-order cells, Lagrange
# and Bezier ones too, list their corners first.
_POLYGON, _POLYHEDRON = 7, 42
_CELLS: dict[int, tuple[int, Sequence[int]]] = {
    **dict.fromkeys((0, 1, 2), (0, ())),
    **dict.fromkeys((3, 21, 35, 68, 75), (1, range(2))),
    **dict.fromkeys((5, 22, 34, 69, 76), (2, range(3))),
    **dict.fromkeys((9, 23, 28, 30, 70, 77), (2, range(4))),
    **dict.fromkeys((10, 24, 71, 78), (3, range(4))),
    **dict.fromkeys((14, 27, 37), (3, range(5))),
    **dict.fromkeys((13, 26, 31, 32, 73, 80), (3, range(6))),
    **dict.fromkeys((12, 25, 29, 33, 72, 79), (3, range(8))),
    4: (1, range(2)),  # a polyline, as XDMF calls an edge
    8: (2, (0, 1, 3, 2)),
    11: (3, (0, 1, 3, 2, 4, 5, 7, 6)),
    _POLYGON: (2, ()),
    _POLYHEDRON: (3, ()),
}


def joined_frame(objects: list[Any], path: str) -> MeshFrame:
    """Join the blocks of one time. The nodes that they share are merged later."""
    leaves = [x for own in objects for x in _leaves(own) if x.GetNumberOfCells()]
    require(leaves, f"{path} has no cells. Save scattered points as a table.")
    grids = [x if x.IsA("vtkUnstructuredGrid") else _appended([x]) for x in leaves]
    dims = [_dimensions(grid, path).max() for grid in grids]
    # Blocks with the same nodes hold different fields.
    distinct: dict[Any, Any] = {}
    for grid in (grid for grid, dim in zip(grids, dims, strict=True) if dim == max(dims)):
        key = len(grids) > 1 and (
            grid.GetNumberOfCells(),
            vtk_to_numpy(grid.GetPoints().GetData()).tobytes(),
        )
        if key not in distinct:
            distinct[key] = vtkUnstructuredGrid()
            distinct[key].ShallowCopy(grid)
        for ours, theirs in (
            (distinct[key].GetPointData(), grid.GetPointData()),
            (distinct[key].GetCellData(), grid.GetCellData()),
        ):
            for index in range(theirs.GetNumberOfArrays()):
                ours.AddArray(theirs.GetAbstractArray(index))
    parts = list(distinct.values())
    whole = parts[0] if len(parts) == 1 else _appended(parts)
    whole.RemoveGhostCells()
    overall = {k: x for own in (*leaves, *objects) for k, x in _arrays(own.GetFieldData()).items()}
    points, split = vtk_to_numpy(whole.GetPoints().GetData()), partial(_split, whole, path)
    data = _arrays(whole.GetPointData()), _arrays(whole.GetCellData())
    return MeshFrame(points, max(dims), split, whole.GetNumberOfCells(), *data, overall)


def _leaves(data: Any) -> list[Any]:
    if not isinstance(data, vtkCompositeDataSet):
        return [] if data is None else [data]
    return [leaf for leaf in cast(Any, data) if leaf is not None]


def _appended(parts: list[Any]) -> Any:
    append = vtkAppendFilter()
    append.SetOutputPointsPrecision(append.DOUBLE_PRECISION)
    for part in parts:
        append.AddInputData(part)
    append.Update()
    return append.GetOutput()


def _arrays(data: Any) -> dict[str, np.ndarray]:
    arrays = (data.GetArray(index) for index in range(data.GetNumberOfArrays()))
    return {array.GetName(): vtk_to_numpy(array) for array in arrays if array is not None}


def _dimensions(grid: Any, path: str) -> np.ndarray:
    types = vtk_to_numpy(grid.GetCellTypes())
    unknown = set(np.flatnonzero(np.bincount(types)).tolist()) - _CELLS.keys()
    require(
        not unknown, f"{path} has cells of VTK's type {listing(unknown)}. Triangulate them first."
    )
    return np.array([_CELLS.get(kind, (0,))[0] for kind in range(256)])[types]


def _split(grid: Any, path: str, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    types, (offsets, nodes) = vtk_to_numpy(grid.GetCellTypes()), _lists(grid.GetCells())
    require(
        nodes.min() >= 0 and nodes.max() < len(points),
        f"{path} has cells with nodes that it lacks.",
    )
    cells, parents, sizes = [], [], np.diff(offsets)
    wanted = _dimensions(grid, path) == points.shape[1]
    for kind in np.unique(types[wanted]):
        own = np.flatnonzero(types == kind)
        if kind == _POLYHEDRON:
            (starts, faces), (ends, corners) = (
                _lists(grid.GetPolyhedronFaceLocations()),
                _lists(grid.GetPolyhedronFaces()),
            )
            counts = np.diff(ends)[faces]
            places = np.arange(counts.sum()) + (ends[faces] - np.cumsum(counts) + counts).repeat(
                counts
            )
            owners = np.arange(len(types)).repeat(np.diff(starts))
            found, origins = splitting.split_polyhedra(points, counts, corners[places], owners)
        else:
            groups = (
                [own[sizes[own] == n] for n in np.unique(sizes[own])] if kind == _POLYGON else [own]
            )
            blocks = [
                nodes[offsets[x, None] + (_CELLS[kind][1] or range(sizes[x[0]]))] for x in groups
            ]
            found, origins = splitting.split(points, blocks)
            origins = np.concatenate(groups)[origins]
        cells.append(found)
        parents.append(origins)
    return np.concatenate(cells), np.concatenate(parents)


def _lists(array: Any) -> tuple[np.ndarray, np.ndarray]:
    offsets, entries = array.GetOffsetsArray(), array.GetConnectivityArray()
    return vtk_to_numpy(offsets).astype(np.int64), vtk_to_numpy(entries).astype(np.int64)
