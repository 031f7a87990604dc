"""Describe simulation output as pieces, in any of its formats."""

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from types import ModuleType

import numpy as np

from data_prep.io.errors import require
from data_prep.io.file_kinds import first_bytes, is_dataset
from data_prep.readers import names, splitting
from data_prep.readers.meshes.frame import MeshFrame
from data_prep.readers.piece import Field, Piece, components, is_precise
from data_prep.readers.times import rounded
from data_prep.records import Domain
from data_prep.settings import DataSettings

_TIME_FIELDS = ("TimeValue", "time")


@dataclass(frozen=True)
class _Shape:
    """A file's cells as simplices."""

    points: np.ndarray
    axes: list[int]
    cells: np.ndarray
    parents: np.ndarray


def scan(paths: list[str], settings: DataSettings) -> list[Piece]:
    return [_scan(path, settings) for path in paths]


def _scan(path: str, settings: DataSettings) -> Piece:
    times = _format(path).times(path)
    count = 1 if times is None else len(times)
    require(count, f"{path} has no frames.")
    ends = list(_format(path).frames(path, sorted({0, count - 1})))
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
        shape.points,
        tuple("xyz"[axis] for axis in shape.axes),
        geographic=bool(settings.geographic),
        cells=shape.cells,
        units=[settings.units.get("xyz"[axis], "") for axis in shape.axes],
    )
    times = times if times is None else rounded(times, settings.round_time, None)
    return Piece(path, domain, fields, partial(_load, path), count, times, repeats_static=True)


def _load(path: str, fields: list[str], frames: np.ndarray) -> list[np.ndarray]:
    series = _format(path).frames(path, [0, *frames[frames > 0]])
    first = next(series)
    shape = _shape(first, path)

    def row(mesh: MeshFrame) -> list[np.ndarray]:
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


def _format(path: str) -> ModuleType:
    """VTK is slow to import, so only its files pay for that."""
    name = "xdmf" if path.lower().endswith((".xdmf", ".xmf")) else "vtk_files"
    name = "exodus" if is_dataset(first_bytes(path)) else name
    return import_module(f"data_prep.readers.meshes.{name}")


def _shape(mesh: MeshFrame, path: str) -> _Shape:
    require(mesh.dim, f"{path} has no cells. Save scattered points as a table.")
    axes = splitting.spanned_axes(mesh.points, mesh.dim, path)
    points = mesh.points[:, axes].astype(np.float64)
    return _Shape(points, axes, *mesh.split(points))


def _arrays(mesh: MeshFrame, shape: _Shape, first: MeshFrame) -> dict[str, np.ndarray]:
    """Return every field at the nodes, as (node, component)."""
    count = len(mesh.points)
    arrays = {name: values.reshape(count, -1) for name, values in mesh.point_data.items()}
    if len(arrays) == len(first.point_data) == 1 and next(iter(arrays)).startswith("f_"):
        # FEniCS numbers an unnamed function anew whenever it is assigned.
        arrays = dict(zip(first.point_data, arrays.values(), strict=True))
    if mesh.cell_data:
        weights = splitting.cell_weights(shape.points, shape.cells, shape.parents, mesh.cell_count)
    for name, values in mesh.cell_data.items():
        averaged = splitting.average_to_nodes(weights, values.reshape(len(values), -1))
        if values.dtype.kind != "f":
            averaged = np.nan_to_num(averaged).round().astype(values.dtype)
        arrays.setdefault(name, averaged)
    for name, values in mesh.field_data.items():
        if np.size(values) == 1 and not names.find(_TIME_FIELDS, [name]):
            arrays.setdefault(name, np.full((count, 1), np.ravel(values)[0]))
    return arrays
