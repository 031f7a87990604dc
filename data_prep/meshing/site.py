"""The mesh of a source's domain, as a record."""

import numpy as np

from data_prep import fixed as rules
from data_prep.domain import Domain
from data_prep.errors import require
from data_prep.meshing import geometry
from data_prep.meshing.build import Nodes, build_mesh
from data_prep.records import Mesh, Schema


def mesh_site(
    domain: Domain,
    usable: np.ndarray,
    fixed: np.ndarray,
    schema: Schema,
    count: int | None = None,
    sampler: str = "farthest",
    seed: int = 0,
) -> Mesh:
    """Return a mesh of `count` of the usable nodes, still without node statistics."""
    require(
        usable.any(), "The variables have no value at any node. Check data.select and data.region."
    )
    points = schema.project(domain.coordinates)
    has_land = domain.kind == "grid" and schema.reading.get("land", True)
    site = Nodes(
        points, usable, domain.shape if has_land else None, domain.cells, fixed.max(axis=1)
    )
    nodes, cells = build_mesh(site, count, sampler, seed)
    fixed = fixed[nodes]
    if (on_boundary := rules.on_boundary(schema)).any():
        fixed[np.unique(geometry.boundary_faces(cells)[0])] |= on_boundary
    unknown = np.full(fixed.shape, np.nan)
    return Mesh(points[nodes], cells, fixed, unknown, unknown, nodes)
