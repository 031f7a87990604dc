"""P1 interpolation from a mesh's nodes to other points."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain

import numpy as np

from data_prep.meshing.geometry import Barycentric
from data_prep.records import Mesh

CELLS_AT_ONCE = 4096
SLACK = 1e-4
"""How far outside a cell a point may lie, in hat values: coordinates often come as float32."""


@dataclass(frozen=True, eq=False)
class Interpolation:
    nodes: np.ndarray
    """(point, vertex): the nodes of the cell that holds each point."""
    weights: np.ndarray
    """(point, vertex): their hat functions there; zero for a point outside the mesh."""

    @classmethod
    def to(cls, mesh: Mesh, points: np.ndarray, *, extend: bool = False) -> Interpolation:
        """Locate `points` (point, space); with `extend`, those outside take the nearest node."""
        from scipy.spatial import KDTree

        nodes = np.zeros((len(points), mesh.cells.shape[1]), np.int64)
        weights = np.zeros(nodes.shape)
        finite = np.flatnonzero(np.isfinite(points).all(axis=1))
        tree = KDTree(points[finite], balanced_tree=False, compact_nodes=False)
        for first in range(0, len(mesh.cells), CELLS_AT_ONCE):
            cells = mesh.cells[first : first + CELLS_AT_ONCE]
            corners = mesh.points[cells]
            centres = corners.mean(axis=1)
            reach = np.linalg.norm(corners - centres[:, None], axis=2).max(axis=1)
            near = tree.query_ball_point(centres, 1.001 * reach, return_sorted=False)
            cell = np.arange(len(cells)).repeat([len(found) for found in near])
            point = finite[np.fromiter(chain.from_iterable(near), np.int64, len(cell))]
            hats = Barycentric(mesh.points, cells).weights(cell, points[point]).T
            inside = hats.min(axis=1) >= -SLACK
            nodes[point[inside]], weights[point[inside]] = cells[cell[inside]], hats[inside]
        if extend:
            outside = finite[~weights[finite].any(axis=1)]
            nodes[outside, 0] = KDTree(mesh.points).query(points[outside])[1]
            weights[outside, 0] = 1
        return cls(nodes, weights)

    @property
    def inside(self) -> np.ndarray:
        return np.asarray(self.weights.any(axis=1))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(node, ...) to (point, ...); NaN outside, and where most of the weight is on NaN."""
        from scipy.sparse import csr_array

        rows = np.arange(0, self.nodes.size + 1, self.nodes.shape[1])
        matrix = csr_array(
            (self.weights.ravel(), self.nodes.ravel(), rows), shape=(len(self.nodes), len(values))
        )
        columns = values.reshape(len(values), values[0].size)
        known = ~np.isnan(columns)
        share = matrix @ known.astype(np.float64)
        result = matrix @ np.where(known, columns, 0) / np.where(share >= 0.5, share, np.nan)
        return np.asarray(result).reshape(len(self.nodes), *values.shape[1:])
