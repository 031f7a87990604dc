"""The mesh of a UGRID file."""

import numpy as np
import xarray as xr
from scipy import sparse

from data_prep.io.errors import require
from data_prep.readers import splitting
from data_prep.readers.netcdf import cf
from data_prep.readers.splitting import spanned_axes
from data_prep.records import Axis, Domain, ugrid


def ugrid_topology(dataset: xr.Dataset) -> xr.Variable | None:
    variables = dataset.variables.values()
    found = [v for v in variables if cf.attribute(v, "cf_role") == "mesh_topology"]
    return max(found, key=lambda v: int(v.attrs.get("topology_dimension", 2)), default=None)


def read_ugrid(
    dataset: xr.Dataset, topology: xr.Variable, path: str
) -> tuple[Domain, str, sparse.csr_array]:
    """Return the mesh, the dimension of its cells, and the weights that take those to the nodes."""
    dim = int(topology.attrs.get("topology_dimension", 2))
    variables = cf.variables_of(dataset)
    found = cf.attribute(topology, "node_coordinates").split()
    if cf.are_geographic(variables, found[1::-1]):
        found[:2] = found[1::-1]
    if len(found) > dim == 2:  # the third is the height of the bed
        found = found[:2]
    points = np.column_stack([variables[name].values for name in found]).astype(np.float64)
    spanned = spanned_axes(points, dim, path)
    found, points = [found[axis] for axis in spanned], points[:, spanned]

    table = variables[cf.attribute(topology, ugrid.connectivity(dim))]
    cell_dim = cf.attribute(topology, f"{ugrid.cell_dimension(dim)}_dimension") or str(
        table.dims[0]
    )
    nodes = table.transpose(cell_dim, ...).values.astype(np.float64)
    nodes -= int(table.attrs.get("start_index", 0))
    sizes = (nodes >= 0).sum(axis=1)  # shorter rows end in a fill value
    require(
        sizes.min() > dim and np.nanmax(nodes) < len(points),
        f"{path} has cells with too few nodes, or with nodes that it lacks. Check start_index.",
    )
    cells, parents = splitting.split(points, [nodes[sizes == n, :n] for n in np.unique(sizes)])
    parents = np.argsort(sizes, kind="stable")[parents]

    dims = (str(variables[found[0]].dims[0]),)
    axes = tuple(Axis(n, dims, variables[n].values, cf.units_of(variables[n])) for n in found)
    domain = Domain("mesh", dims, axes, cf.are_geographic(variables, found), cells)
    return domain, cell_dim, splitting.cell_weights(points, cells, parents)
