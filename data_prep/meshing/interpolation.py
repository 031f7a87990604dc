"""Values at points that are not nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from data_prep.records import Mesh, periodic, sphere
from data_prep.records.locating import CellLocator

_ROUNDING = 1e-4
"""How far outside a cell a point may lie, in hat values: coordinates often come as float32."""


@dataclass(frozen=True, eq=False)
class Interpolation:
    """Piecewise linear interpolation from a mesh's nodes to other points."""

    matrix: sparse.csr_array
    """(point, node); a point outside the mesh has no entry."""
    turning: sparse.csr_array | None = None
    """On the sphere, the same for a vector written as east + i north."""

    @classmethod
    def to(cls, mesh: Mesh, points: np.ndarray, *, extend: bool = False) -> Self:
        """Locate `points` (point, space); with `extend`, those outside take the nearest node."""
        probes = points
        if mesh.period:
            middle = mesh.points.mean(axis=0)
            points = middle + periodic.shortest(points - middle, mesh.period)
            probes = np.concatenate(points + periodic.shifts(mesh.period)[:, None])
        probe, cell, hats = CellLocator(*mesh.unrolled, _ROUNDING).pairs(probes)
        point, first = np.unique(probe % len(points), return_index=True)
        rows, nodes = point.repeat(hats.shape[1]), mesh.cells[cell[first]].ravel()
        weights = hats[first].ravel()
        if extend:
            outside = np.setdiff1d(np.flatnonzero(np.isfinite(points).all(axis=1)), point)
            rows, weights = np.append(rows, outside), np.append(weights, np.ones(len(outside)))
            nodes = np.append(nodes, KDTree(mesh.points).query(points[outside])[1])
        shape = len(points), len(mesh.points)
        matrix = sparse.csr_array((weights, (rows, nodes)), shape)
        if not mesh.on_sphere:
            return cls(matrix)
        turned = weights * sphere.turning(mesh.points[nodes], points[rows])
        return cls(matrix, sparse.csr_array((turned, (rows, nodes)), shape))

    @property
    def inside(self) -> np.ndarray:
        return np.diff(self.matrix.indptr) > 0

    def __call__(self, values: np.ndarray, vectors: Sequence[tuple[int, int]] = ()) -> np.ndarray:
        """(node, ...) to (point, ...); NaN outside, and where most of the weight is on NaN.

        `vectors` are the places on the last axis of eastward and northward components.
        """
        result = self._weighted(self.matrix, values)
        for east, north in vectors if self.turning is not None else ():
            both = self._weighted(self.turning, values[..., east] + 1j * values[..., north])
            result[..., east], result[..., north] = both.real, both.imag
        return result

    def _weighted(self, matrix: sparse.csr_array, values: np.ndarray) -> np.ndarray:
        columns = values.reshape(len(values), values[0].size)
        known = ~np.isnan(columns)
        share = self.matrix @ known.astype(np.float64)
        result = matrix @ np.where(known, columns, 0) * (1 / np.where(share >= 0.5, share, np.nan))
        return np.asarray(result).reshape(len(share), *values.shape[1:])
