"""Write a store's small arrays: source nodes, times and meshes."""

import numpy as np

from data_prep.records import Mesh, Schema, SourceNodes, ugrid
from data_prep.store import arrays

ON_NODES = {"mesh": "mesh", "location": "node"}
"""The UGRID attributes of a field."""


def write_source_nodes(store: str, nodes: SourceNodes) -> None:
    path, domain = f"sites/{nodes.key}", nodes.domain
    for index, axis in enumerate(domain.axes):
        dims = tuple(f"along_{domain.dims.index(dim)}" for dim in axis.dims)
        arrays.write(store, f"{path}/axis_{index}", axis.values, dims)
    if domain.cells is not None:
        arrays.write(store, f"{path}/cells", domain.cells, ("cell", "vertex"))
    arrays.write(store, f"{path}/usable", nodes.usable, ("node",))
    arrays.write(store, f"{path}/fixed", nodes.fixed, ("node", "feature"))
    axes = [{"name": a.name, "dims": a.dims, "units": a.units} for a in domain.axes]
    plain = {key: getattr(domain, key) for key in ("kind", "dims", "geographic", "labels")}
    if domain.grid_mapping:
        plain["grid_mapping"] = domain.grid_mapping
    arrays.write_group(store, path, {**plain, "axes": axes})


def write_times(store: str, group: str, times: np.ndarray, schema: Schema) -> None:
    attributes = {"standard_name": "time", "units": schema.time_units, "calendar": schema.calendar}
    attributes = {key: value for key, value in attributes.items() if value}
    arrays.write(store, f"{group}/time", times, ("time",), **attributes)


def write_mesh(store: str, group: str, mesh: Mesh, schema: Schema) -> None:
    dim = len(schema.coordinates)
    names = [f"node_{axis}" for axis in "xyz"[:dim]]
    arrays.write(
        store, f"{group}/mesh", np.int32(0), (), **ugrid.topology_attributes(names, "cells")
    )
    dims = ugrid.cell_dimension(dim), "vertex"
    arrays.write(store, f"{group}/cells", mesh.cells, dims, **ugrid.cells_attributes(dim))
    coordinates = schema.unproject(mesh.points)
    for axis, name in enumerate(names):
        attributes = {"long_name": schema.coordinates[axis], "units": schema.coordinate_units[axis]}
        if schema.projection:
            attributes["standard_name"] = ("longitude", "latitude")[axis]
        arrays.write(store, f"{group}/{name}", coordinates[:, axis], ("node",), **attributes)
    arrays.write(store, f"{group}/points", mesh.points, ("node", "axis"), **ON_NODES)
    arrays.write(store, f"{group}/source_node", mesh.source_nodes, ("node",), **ON_NODES)
    for key in ("fixed", "node_mean", "node_std"):
        arrays.write(store, f"{group}/{key}", getattr(mesh, key), ("node", "feature"), **ON_NODES)
    labels = {"feature": schema.variables, "forcing_field": schema.forcing}
    for key, own in {**labels, "static_field": schema.static}.items():
        if own:
            arrays.write(store, f"{group}/{key}", own, (key,))


def write_static(
    store: str, group: str, static: np.ndarray, *, bundle: bool, **attributes: str
) -> None:
    """Write (member, node, static field). Only a bundle's array has the first dimension."""
    dims, values = ("member", "node", "static_field"), static if bundle else static[0]
    arrays.write(store, f"{group}/static", values, dims[-values.ndim :], **attributes)
