"""Means and spreads that stay exact for constant fields and accurate beside a large offset."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Moments:
    """The count, mean and sum of squared deviations of values that are not NaN."""

    count: np.ndarray
    mean: np.ndarray
    """Zero where the count is."""
    squares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        """Reduce the first axis."""
        known = ~np.isnan(values)
        filled = np.where(known, values, 0).astype(np.float64)
        return cls(known, filled, np.zeros((1,) * values.ndim)).pooled()

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> "Moments":
        """Reduce the last axis, one row at a time: long rows then stay in the cache.

        The buffers are reused because Dask's workers give freed memory back to the system at once.
        """
        result = np.zeros((3, *rows.shape[:-1]))
        missing, offsets = np.empty(rows.shape[-1], dtype=bool), np.empty(rows.shape[-1])
        for index in np.ndindex(rows.shape[:-1]):
            row = rows[index]
            count = len(row) - np.count_nonzero(np.isnan(row, out=missing))
            if count:
                # Measured from one of the values, the sums lose no digits to a large mean.
                origin = np.float64(row[missing.argmin()])
                np.copyto(np.subtract(row, origin, out=offsets), 0, where=missing)
                shift = offsets.sum() / count
                squares = np.einsum("i,i", offsets, offsets) - count * shift**2
                result[:, *index] = count, origin + shift, max(squares, 0)
        return cls(*result)

    @classmethod
    def join(cls, parts: list["Moments"]) -> "Moments":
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
