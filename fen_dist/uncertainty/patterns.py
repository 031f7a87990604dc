"""Scenarios whose errors hang together in space, in time and between variables as past ones did."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree


def nearby_weights(known: np.ndarray, wanted: np.ndarray) -> sparse.csr_array:
    """Return (wanted, known): inverse-square weights of the nearest of the `known` points."""
    count = min(len(known), known.shape[1] + 1)
    distances, nearest = KDTree(known).query(np.nan_to_num(wanted), np.arange(count) + 1)
    weights = 1 / (distances + 1e-9) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(0, weights.size + 1, count)
    return sparse.csr_array((weights.ravel(), nearest.ravel(), starts), (len(wanted), len(known)))


@dataclass(frozen=True, eq=False)
class ErrorPatterns:
    """Past forecasts' errors, as normal scores. A random mixture of them has their correlations."""

    points: np.ndarray
    """(point, space), in scaled coordinates."""
    leads: np.ndarray
    """(step,), in typical frame steps."""
    scores: np.ndarray
    """(window, step, point, feature)"""

    def draw(
        self, members: int, leads: np.ndarray, weights: sparse.csr_array, rng: np.random.Generator
    ) -> np.ndarray:
        """Return (member, lead, place, feature), each standard normal.

        `weights` leads from the points to the places. Past the last step the patterns stay, and
        their mixture is forgotten as fast as they were then.
        """
        windows, _, _, features = self.scores.shape
        result = np.empty((members, len(leads), weights.shape[0], features))
        mixture, before = rng.standard_normal((members, windows)), self.leads[-1]
        memory = self._memory()
        for step, lead in enumerate(leads):
            if lead > before:
                kept, before = memory ** (lead - before), lead
                mixture = kept * mixture + np.sqrt(1 - kept**2) * rng.standard_normal(mixture.shape)
            place = np.interp(lead, self.leads, np.arange(len(self.leads)))
            ends = self.scores[:, [int(place), int(np.ceil(place))]].astype(np.float32)
            patterns = ends[:, 0] + place % 1 * (ends[:, 1] - ends[:, 0])
            for feature in range(features):
                own = weights @ patterns[..., feature].T + 1e-6  # Where all are zero, all agree.
                result[:, step, :, feature] = mixture @ own.T / np.linalg.norm(own, axis=1)
        return result

    def _memory(self) -> float:
        """The correlation over one typical step, at the last."""
        if len(self.leads) < 2:
            return 0.0
        before, last = (self.scores[:, step].astype(np.float64) for step in (-2, -1))
        sizes = float(np.linalg.norm(before) * np.linalg.norm(last))
        correlation = np.vdot(before, last) / max(sizes, 1e-9)
        return float(np.clip(correlation, 0, 1) ** (1 / (self.leads[-1] - self.leads[-2])))
