"""Means and spreads that stay exact for constant fields and accurate beside a large offset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_VALUES_AT_ONCE = 65_536


@dataclass(frozen=True)
class Moments:
    """The count, mean and sum of squared deviations of values that are not NaN."""

    count: np.ndarray
    mean: np.ndarray
    """Zero where the count is."""
    squares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        """Reduce the last axis, a few rows at a time, which then stay in the cache."""
        rows = values.reshape(-1, values.shape[-1])
        result = np.zeros((3, len(rows)))
        # Rows that are interleaved in memory are only fast if many are taken together.
        step = max(1 if rows.flags.c_contiguous else 256, _VALUES_AT_ONCE // rows.shape[1])
        for first in range(0, len(rows), step):
            part, own = rows[first : first + step], result[:, first : first + step]
            # Measured from one of the values, the sums lose no digits to a large mean.
            origin, missing = np.nan_to_num(np.fmax.reduce(part, axis=1)), np.isnan(part)
            offsets, own[0] = np.subtract(part, origin[:, None], dtype=np.float64), part.shape[1]
            if missing.any():
                np.copyto(offsets, 0, where=missing)
                own[0] -= missing.sum(axis=1, dtype=np.int32)
            shift = offsets.sum(axis=1) / np.maximum(own[0], 1)
            squares = np.einsum("ij,ij->i", offsets, offsets) - own[0] * shift**2
            own[1:] = origin + shift, squares.clip(0)
        return cls(*result.reshape(3, *values.shape[:-1]))

    @classmethod
    def join(cls, parts: Sequence["Moments"]) -> "Moments":
        """Concatenate along the first axis."""
        return cls(*np.concatenate([part.packed for part in parts], axis=1))

    @property
    def packed(self) -> np.ndarray:
        return np.stack([self.count, self.mean, self.squares])

    def __getitem__(self, index: slice | np.ndarray) -> "Moments":
        return Moments(self.count[index], self.mean[index], self.squares[index])

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*np.stack([self.packed, other.packed], axis=1)).pooled()

    def pooled(self) -> "Moments":
        """Combine the groups along the first axis."""
        count = self.count.sum(axis=0)
        origin = np.max(self.mean, axis=0, where=self.count > 0, initial=-np.inf)
        origin = np.where(count > 0, origin, 0)
        mean = origin + (self.count * (self.mean - origin)).sum(axis=0) / np.maximum(count, 1)
        squares = self.squares.sum(axis=0) + (self.count * (self.mean - mean) ** 2).sum(axis=0)
        return Moments(count, mean, squares)

    def mean_and_std(self) -> tuple[np.ndarray, np.ndarray]:
        """Return both, NaN where there are no values."""
        std = np.sqrt(self.squares / np.maximum(self.count, 1))
        return np.where(self.count > 0, self.mean, np.nan), np.where(self.count > 0, std, np.nan)
