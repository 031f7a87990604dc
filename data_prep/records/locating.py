"""Find the cells in which points lie. Unlike the other records, this needs SciPy."""

import numpy as np
from scipy.spatial import KDTree

_POINTS_AT_ONCE = 20_000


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
