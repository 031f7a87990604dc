"""A forecast's distribution: the point forecast, plus its spread times a standardised error."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

SCORES = np.linspace(-3, 3, 49)
"""The normal scores at which a standardised error's quantiles are kept."""
BAND = 0.05, 0.95
"""The quantiles that are calibrated and scored."""
_FURTHEST = 9.0


@dataclass(frozen=True, eq=False)
class ErrorShape:
    """Maps a standardised error to its normal score and back. The tails go on straight."""

    quantiles: np.ndarray
    """(score, feature)"""

    def error(self, scores: np.ndarray) -> np.ndarray:
        """Return the errors (..., feature) that have these scores."""
        known, errors = self._knots()
        return np.stack([np.interp(scores[..., f], known, x) for f, x in enumerate(errors)], -1)

    def score(self, errors: np.ndarray, feature: int) -> np.ndarray:
        known, table = self._knots()
        return np.asarray(np.interp(errors, table[feature], known))

    def _knots(self) -> tuple[np.ndarray, np.ndarray]:
        table, last = self.quantiles, SCORES[-1]
        inner = np.searchsorted(SCORES, 1 - last)
        reach = (_FURTHEST - last) * (table[[0, -1]] - table[[inner, -1 - inner]])
        scores = np.concatenate([[-_FURTHEST], SCORES, [_FURTHEST]])
        errors = np.concatenate([table[:1] + reach[:1], table, table[-1:] + reach[1:]])
        return scores, errors.T + 1e-9 * scores  # Equal quantiles would have no inverse.


@dataclass(frozen=True, eq=False)
class Distribution:
    """In the data's units. Each array is (time, place, feature)."""

    centre: np.ndarray
    """The point forecast."""
    spread: np.ndarray
    """Its expected absolute error."""
    shape: ErrorShape
    bounds: np.ndarray
    """(2, feature). What would lie beyond a bound lies on it."""

    def at_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the values that have these normal scores (..., feature)."""
        return np.asarray((self.centre + self.spread * self.shape.error(scores)).clip(*self.bounds))

    def quantile(self, level: float) -> np.ndarray:
        return self.at_scores(np.full(self.centre.shape[-1], ndtri(level)))

    def above(self, feature: int, threshold: float) -> np.ndarray:
        """Return (time, place): the probability of a value above `threshold`."""
        centre, spread = self.centre[..., feature], self.spread[..., feature]
        low, high = self.bounds[:, feature]
        with np.errstate(divide="ignore", invalid="ignore"):
            chance = ndtr(-self.shape.score((threshold - centre) / spread, feature))
        certain = (spread == 0) | (threshold < low) | (threshold >= high)
        return np.where(certain & ~np.isnan(centre), centre > threshold, chance)
