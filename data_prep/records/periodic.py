"""Domains that close on themselves. A `period` has a length for each axis, and 0 where none."""

from itertools import product

import numpy as np

Period = tuple[float, ...]
"""Empty for a domain that has no period at all."""


def shortest(offsets: np.ndarray, period: Period) -> np.ndarray:
    """Return the offsets (..., dim) to the nearest copies of the points that they lead to."""
    if not period:
        return offsets
    lengths = np.array(period)
    return np.asarray(offsets - lengths * np.round(offsets / np.where(lengths, lengths, np.inf)))


def corners(points: np.ndarray, cells: np.ndarray, period: Period) -> np.ndarray:
    """Return (cell, vertex, dim). A cell that crosses a seam lies beside its first vertex."""
    found = points[cells]
    offsets = found - found[:, :1]
    return np.asarray(found + (shortest(offsets, period) - offsets) if period else found)


def crosses_seam(points: np.ndarray, cells: np.ndarray, period: Period) -> np.ndarray:
    """Return (cell, dim): whether the cell reaches around the domain along that axis."""
    return np.asarray((corners(points, cells, period) != points[cells]).any(axis=1))


def shifts(period: Period) -> np.ndarray:
    """Return (copy, dim): the way to the domain itself, and then to each copy that it touches."""
    return np.array(list(product(*([0, -x, x] if x else [0] for x in period))), np.float64)
