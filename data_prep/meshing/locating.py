"""Find the cells in which points lie, and interpolate there."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from data_prep.records import Mesh

_POINTS_AT_ONCE = 20_000
_ROUNDING = 1e-4
"""How far outside a cell a point may lie, in hat values: coordinates often come as float32."""


class CellLocator:
    """A point is in a cell if none of the cell's hat functions is below `-slack` there."""

    def __init__(self, points: np.ndarray, cells: np.ndarray, slack: float) -> None:
        corners = points[cells]
        self.slack, self.origin = slack, corners[:, 0]
        self.inverse = np.linalg.inv(corners[:, 1:] - corners[:, :1])
        centres = corners.mean(axis=1)
        reach = np.linalg.norm(corners - centres[:, None], axis=2).max(axis=1)
        reach *= 1 + (cells.shape[1] + 1) * slack
        # With one tree for all, the largest cell's reach would take in thousands of small ones.
        size = np.floor(np.log2(reach))
        members = [np.flatnonzero(size == own) for own in np.unique(size)]
        self.trees = [(own, KDTree(centres[own]), reach[own].max()) for own in members]

    def pairs(self, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each probe's number with each cell that it is in, and the hats (pair, vertex)."""
        finite = np.flatnonzero(np.isfinite(probes).all(axis=1))
        found = [(finite[:0], finite[:0], np.empty((0, probes.shape[1] + 1)))]
        for block in np.array_split(finite, len(finite) // _POINTS_AT_ONCE + 1):
            among = KDTree(probes[block], balanced_tree=False)
            for cells, tree, reach in self.trees:
                near = among.sparse_distance_matrix(tree, reach, output_type="ndarray")
                probe, cell = block[near["i"]], cells[near["j"]]
                hats = np.einsum(
                    "pi,pij->pj", probes[probe] - self.origin[cell], self.inverse[cell]
                )
                hats = np.column_stack([1 - hats.sum(axis=1), hats])
                inside = hats.min(axis=1) >= -self.slack
                found.append((probe[inside], cell[inside], hats[inside]))
        probe, cell, hats = map(np.concatenate, zip(*found, strict=True))
        return probe, cell, hats


@dataclass(frozen=True, eq=False)
class Interpolation:
    """Piecewise linear interpolation from a mesh's nodes to other points."""

    matrix: sparse.csr_array
    """(point, node); a point outside the mesh has no entry."""

    @classmethod
    def to(cls, mesh: Mesh, points: np.ndarray, *, extend: bool = False) -> Self:
        """Locate `points` (point, space); with `extend`, those outside take the nearest node."""
        point, cell, hats = CellLocator(mesh.points, mesh.cells, _ROUNDING).pairs(points)
        point, first = np.unique(point, return_index=True)
        rows, nodes = point.repeat(hats.shape[1]), mesh.cells[cell[first]].ravel()
        weights = hats[first].ravel()
        if extend:
            outside = np.setdiff1d(np.flatnonzero(np.isfinite(points).all(axis=1)), point)
            rows, weights = np.append(rows, outside), np.append(weights, np.ones(len(outside)))
            nodes = np.append(nodes, KDTree(mesh.points).query(points[outside])[1])
        return cls(sparse.csr_array((weights, (rows, nodes)), (len(points), len(mesh.points))))

    @property
    def inside(self) -> np.ndarray:
        return np.diff(self.matrix.indptr) > 0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(node, ...) to (point, ...); NaN outside, and where most of the weight is on NaN."""
        columns = values.reshape(len(values), values[0].size)
        known = ~np.isnan(columns)
        share = self.matrix @ known.astype(np.float64)
        result = self.matrix @ np.where(known, columns, 0) / np.where(share >= 0.5, share, np.nan)
        return np.asarray(result).reshape(len(share), *values.shape[1:])
