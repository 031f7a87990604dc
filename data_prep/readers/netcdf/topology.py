"""The cells of a NetCDF file: UGRID, an older table of each cell's nodes, or CF's boundaries."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import sparse

from data_prep.io.errors import listing, require
from data_prep.readers import splitting
from data_prep.readers.netcdf import cf
from data_prep.records import Axis, Domain, sphere, ugrid


def ugrid_topology(dataset: xr.Dataset) -> xr.Variable | None:
    variables = dataset.variables.values()
    found = [v for v in variables if cf.attribute(v, "cf_role") == "mesh_topology"]
    return max(found, key=lambda v: int(v.attrs.get("topology_dimension", 2)), default=None)


CellsOf = tuple[Domain, str, sparse.csr_array]
"""A mesh, the dimension of its cells, and the weights that take cell data to the nodes."""


def read_ugrid(dataset: xr.Dataset, topology: xr.Variable, path: str) -> CellsOf:
    dim = int(topology.attrs.get("topology_dimension", 2))
    variables = cf.variables_of(dataset)
    found = cf.attribute(topology, "node_coordinates").split()
    name = cf.attribute(topology, ugrid.connectivity(dim))
    absent = [x for x in (*found, name) if x not in variables]
    require(
        not absent,
        f"The mesh of {path} needs {listing(absent)}, which the file lacks. Add it from the grid "
        "file.",
    )
    if cf.are_geographic(variables, found[1::-1]):
        found[:2] = found[1::-1]
    if len(found) > dim == 2:  # the third is the height of the bed
        found = found[:2]
    node_dim = (str(variables[found[0]].dims[0]),)
    axes = [Axis(n, node_dim, variables[n].values, cf.units_of(variables[n])) for n in found]
    spanned = splitting.spanned_axes(np.column_stack([axis.values for axis in axes]), dim, path)
    found = [found[axis] for axis in spanned]
    nodes = Domain(
        "mesh", node_dim, tuple(axes[i] for i in spanned), cf.are_geographic(variables, found)
    )
    table = variables[name]
    cell_dim = cf.attribute(topology, f"{ugrid.cell_dimension(dim)}_dimension") or _longest(table)
    numbers = table.transpose(cell_dim, ...).values.astype(np.float64)
    # A file that forgets start_index shows it by a node number that is too high by one.
    first = int(table.attrs.get("start_index", np.nanmax(numbers) == nodes.size))
    return _with_cells(nodes, numbers - first, cell_dim, path)


def find_cells(
    dataset: xr.Dataset, points: Domain, time_dim: str | None, path: str
) -> CellsOf | None:
    """Return the mesh on scattered `points`, if the file has cells in a form older than UGRID."""
    variables = cf.variables_of(dataset)
    for table in variables.values():
        stored = np.dtype(table.encoding.get("dtype", table.dtype))
        if table.ndim != 2 or stored.kind not in "iu" or {time_dim, *points.dims} & set(table.dims):
            continue
        if len(points.axes) < 2 or min(table.shape) not in (3, 4):
            continue
        numbers = table.transpose(_longest(table), ...).values.astype(np.float64)
        numbers -= np.nanmax(numbers) == points.size
        used = np.unique(numbers[numbers >= 0])
        if len(used) > 0.9 * points.size and used[-1] == points.size - 1:
            solid = len(points.axes) == 3 and numbers.shape[1] == 4
            nodes = replace(points, axes=points.axes[: 3 if solid else 2], kind="mesh", labels=None)
            # Beside a coast, the mesh that joins cell centres has rows with a corner missing.
            return _with_cells(nodes, numbers, _longest(table), path, partial=True)
    bounds = [variables.get(cf.attribute(variables[name], "bounds")) for name in points.names]
    corners = [
        x.transpose(*points.dims, ...).values for x in bounds if x is not None and x.ndim == 2
    ]
    if len(corners) != 2 or len(points.axes) != 2 or corners[0].shape[1] < 3:
        return None
    # CF's cell boundaries list each cell's corners, and repeat the last where a cell has fewer.
    places, same = np.unique(np.stack(corners, -1).reshape(-1, 2), axis=0, return_inverse=True)
    numbers = same.reshape(corners[0].shape).astype(np.float64)
    numbers[:, 1:][(numbers[:, 1:] == numbers[:, :-1]) | (numbers[:, 1:] == numbers[:, :1])] = -1
    axes = tuple(
        replace(a, dims=("corner",), values=x) for a, x in zip(points.axes, places.T, strict=True)
    )
    return _with_cells(
        Domain("mesh", ("corner",), axes, points.geographic), numbers, points.dims[0], path
    )


def _longest(table: xr.Variable) -> str:
    """The dimension of a table's cells, which comes first unless that one is of their corners."""
    first, second = table.shape
    return str(table.dims[1] if first <= 8 < second or first == 3 < second - 1 else table.dims[0])


def _with_cells(
    nodes: Domain, numbers: np.ndarray, cell_dim: str, path: str, *, partial: bool = False
) -> CellsOf:
    """`numbers` is (cell, corner); a cell with fewer corners is padded with NaN or below zero."""
    points, sizes = nodes.coordinates, (numbers >= 0).sum(axis=1)
    whole = sizes > len(nodes.axes)
    require(
        (whole.all() or partial) and np.nanmax(numbers) < len(points),
        f"{path} has cells with too few nodes, or with nodes that it lacks. Check start_index.",
    )
    rows = [np.flatnonzero(sizes == size) for size in np.unique(sizes[whole])]
    blocks = [numbers[own][numbers[own] >= 0].reshape(len(own), -1) for own in rows]
    cells, parents = splitting.split(points, blocks)
    measured = sphere.from_degrees(points) if nodes.geographic else points
    weights = splitting.cell_weights(measured, cells, np.concatenate(rows)[parents], len(numbers))
    return replace(nodes, cells=cells), cell_dim, weights
