"""From a source's domain to its usable nodes, and to a mesh of some of them."""

import numpy as np

from data_prep.assemble.fixed import on_boundary
from data_prep.io.errors import require
from data_prep.meshing import seams, trimming
from data_prep.meshing.build import build_mesh
from data_prep.records import Domain, Mesh, NodeChoice, Schema, SourceNodes, curve, simplices
from data_prep.records.held_out import held_out


def source_nodes(
    domain: Domain, seen: np.ndarray, fixed: np.ndarray, schema: Schema
) -> SourceNodes:
    """Find the land, where no value was `seen`, and add the boundary to what is `fixed`."""
    usable = np.isfinite(domain.coordinates).all(axis=1)
    if domain.kind == "grid":
        usable &= seen
    if (features := on_boundary(schema)).any():
        boundary = _boundary(domain, usable, schema) & ~seams.on_seam(
            domain.coordinates, schema.period
        )
        fixed = fixed | (boundary[:, None] & features)
    return SourceNodes(domain, usable, fixed)


def mesh_source(source: SourceNodes, schema: Schema, choice: NodeChoice) -> Mesh:
    """Return a mesh of the chosen nodes, still without node statistics."""
    domain, usable = source.domain, source.usable & ~held_out(source, choice)
    require(
        usable.any(), "The variables have no value at any node. Check data.select and data.region."
    )
    points = schema.project(domain.coordinates)
    shape = domain.shape if domain.kind == "grid" and schema.reading.get("land", True) else None
    nodes, cells = build_mesh(
        points, usable, choice, shape, domain.cells, source.fixed.max(axis=1), schema.period,
        on_sphere=schema.on_sphere, areas=domain.areas if schema.weighs(domain) else None,
    )  # fmt: skip
    if len(nodes) > curve.MOST_UNORDERED:
        order = curve.curve_order(points[nodes])
        nodes, cells = nodes[order], np.argsort(order)[cells]
        cells = cells[np.argsort(cells.min(axis=1), kind="stable")]
    fixed = source.fixed[nodes]
    if (features := on_boundary(schema)).any():
        fixed[np.unique(simplices.boundary_faces(cells)[0])] |= features
    unknown = np.full(fixed.shape, np.nan)
    return schema.mesh(points[nodes], cells, fixed, unknown, unknown, nodes)


def _boundary(domain: Domain, usable: np.ndarray, schema: Schema) -> np.ndarray:
    """Return (node,): the edge of a grid's sea or of a given mesh. Stations have none."""
    if domain.kind == "grid":
        grid = schema.project(domain.coordinates).reshape(*domain.shape, -1)
        return trimming.grid_boundary(grid, usable.reshape(domain.shape))
    result = np.zeros(domain.size, dtype=bool)
    if domain.cells is not None:
        result[simplices.boundary_faces(domain.cells)[0]] = True
    return result
