"""Stand-ins for missing observations, from the same frame's neighbours and from the past."""

import numpy as np
from scipy import sparse

LOOKBACK = 4
"""How many frames back a value is looked for, where no connected node was observed."""


def spread(values: np.ndarray, neighbours: sparse.csr_array) -> np.ndarray:
    """Fill the NaNs of (node, column) ring by ring, each with the mean of its known neighbours.

    Values travel along the mesh only, never over land; a part with no value at all stays NaN.
    """
    known = ~np.isnan(values)
    filled = np.where(known, values, 0.0)
    rows = np.flatnonzero(~known[:, known.any(axis=0)].all(axis=1))
    while len(rows):
        around = neighbours[rows]
        count = around @ known.astype(np.float64)
        ring = (count > 0) & ~known[rows]
        if not ring.any():
            break
        filled[rows] = np.where(ring, around @ filled / np.maximum(count, 1), filled[rows])
        known[rows] |= ring
        rows = rows[~known[rows].all(axis=1)]
    return np.where(known, filled, np.nan)


def fill_frames(
    frames: np.ndarray, node_mean: np.ndarray, neighbours: sparse.csr_array
) -> np.ndarray:
    """Fill the NaNs of (time, node, feature). No frame's result depends on a later frame.

    What spreads is the departure from `node_mean`, so a station keeps its own usual level.
    """
    departures = (frames - node_mean).transpose(1, 0, 2)
    own = spread(departures.reshape(len(node_mean), -1), neighbours).reshape(departures.shape)
    filled = own.copy()
    for lag in range(1, min(LOOKBACK + 1, len(frames))):
        filled[:, lag:] = np.where(np.isnan(filled[:, lag:]), own[:, :-lag], filled[:, lag:])
    return np.where(np.isnan(frames), node_mean + np.nan_to_num(filled).transpose(1, 0, 2), frames)


def interpolate(times: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return (time, ...) at the times `at`: linear across NaNs, and constant past either end."""
    frames = np.arange(len(times)).reshape(-1, *[1] * (values.ndim - 1))
    missing = np.isnan(values)
    last = np.maximum.accumulate(np.where(missing, -1, frames))
    following = np.minimum.accumulate(np.where(missing, len(times), frames)[::-1])[::-1]
    before = last[np.clip(np.searchsorted(times, at, "right") - 1, 0, None)]
    after = following[np.clip(np.searchsorted(times, at), None, len(times) - 1)]
    before, after = (
        np.where(before < 0, after, before),
        np.where(after == len(times), before, after),
    )
    before, after = before.clip(0, len(times) - 1), after.clip(0, len(times) - 1)
    span = times[after] - times[before]
    share = (at.reshape(-1, *frames.shape[1:]) - times[before]) / np.where(span > 0, span, np.inf)
    earlier, later = (np.take_along_axis(values, index, 0) for index in (before, after))
    result: np.ndarray = earlier + share * (later - earlier)
    return result
