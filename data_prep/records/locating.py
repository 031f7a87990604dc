"""Find the cells in which points lie. Unlike the other records, this needs SciPy."""

import numpy as np
from scipy.spatial import KDTree

from data_prep.records import simplices, sphere

_POINTS_AT_ONCE = 20_000


class CellLocator:
    """A point is in a cell if none of the cell's hat functions is below `-slack` there.

    On the sphere, points and cells are seen from its centre.
    """

    def __init__(self, points: np.ndarray, cells: np.ndarray, slack: float) -> None:
        self.slack, self.on_sphere = slack, simplices.on_sphere(points, cells)
        corners = (sphere.unit(points) if self.on_sphere else points)[cells]
        centres = corners.mean(axis=1)
        if self.on_sphere:
            centres, self.inverse = sphere.unit(centres), np.linalg.inv(corners)
        else:
            self.origin = corners[:, 0].copy()
            self.inverse = np.linalg.inv(corners[:, 1:] - corners[:, :1])
        reach = np.linalg.norm(corners - centres[:, None], axis=2).max(axis=1)
        reach *= 1 + (cells.shape[1] + 1) * slack
        # With one tree for all, the largest cell's reach would take in thousands of small ones.
        size = np.floor(np.log2(reach))
        members = [np.flatnonzero(size == own) for own in np.unique(size)]
        self.trees = [(own, KDTree(centres[own]), reach[own].max()) for own in members]

    def pairs(self, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each probe's number with each cell that it is in, and the hats (pair, vertex)."""
        finite = np.flatnonzero(np.isfinite(probes).all(axis=1))
        probes = sphere.unit(probes) if self.on_sphere else probes
        found = [(finite[:0], finite[:0], self._hats(probes[:0], finite[:0]))]
        for block in np.array_split(finite, len(finite) // _POINTS_AT_ONCE + 1):
            among = KDTree(probes[block], balanced_tree=False)
            for cells, tree, reach in self.trees:
                near = among.sparse_distance_matrix(tree, reach, output_type="ndarray")
                probe, cell = block[near["i"]], cells[near["j"]]
                hats = self._hats(probes[probe], cell)
                inside = hats.min(axis=1) >= -self.slack
                found.append((probe[inside], cell[inside], hats[inside]))
        probe, cell, hats = map(np.concatenate, zip(*found, strict=True))
        return probe, cell, hats

    def _hats(self, probes: np.ndarray, cells: np.ndarray) -> np.ndarray:
        if self.on_sphere:
            weights = np.einsum("pi,pij->pj", probes, self.inverse[cells])
            return np.asarray(weights / abs(weights.sum(axis=1, keepdims=True)).clip(1e-300))
        hats = np.einsum("pi,pij->pj", probes - self.origin[cells], self.inverse[cells])
        return np.column_stack([1 - hats.sum(axis=1), hats])
