"""Stand-ins for missing observations, from the same frame's neighbours and from the past."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

LOOKBACK = 4
"""How many frames back a node's own last value is looked for."""


def spread(values: np.ndarray, neighbours: sparse.csr_array) -> np.ndarray:
    """Fill the NaNs of (node, ...) ring by ring, each with the mean of its known neighbours.

    Values travel along the mesh only, never over land; a part with no value at all stays NaN.
    """
    shape, values = values.shape, values.reshape(len(values), -1)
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
    return np.where(known, filled, np.nan).reshape(shape)


def fill_frames(
    frames: np.ndarray, node_mean: np.ndarray, neighbours: sparse.csr_array
) -> np.ndarray:
    """Fill the NaNs of (time, node, feature). A frame's result depends on itself and on the
    `LOOKBACK` frames before it, and on no other, to the last bit.

    What spreads is the departure from `node_mean`, so a station keeps its own usual level.
    """
    known = (frames - node_mean).transpose(1, 0, 2)
    around = spread(known, neighbours)
    filled = around.copy()
    for lag in _lags(known):
        filled[:, lag:] = np.where(np.isnan(filled[:, lag:]), around[:, :-lag], filled[:, lag:])
    filled = _with_own_past(filled, known, neighbours)
    return np.where(np.isnan(frames), node_mean + np.nan_to_num(filled).transpose(1, 0, 2), frames)


def _lags(values: np.ndarray) -> range:
    return range(1, min(LOOKBACK + 1, values.shape[1]))


def _with_own_past(
    guess: np.ndarray, known: np.ndarray, neighbours: sparse.csr_array
) -> np.ndarray:
    """Move `guess` (node, time, feature) towards a node's last value plus its neighbours' change
    since: the further, the longer patterns last."""
    changes = np.diff(known, axis=1, prepend=np.nan)
    steps = np.nan_to_num(spread(changes, neighbours))
    carried = [known]
    for lag in _lags(known):
        carried.append(carried[-1][:, :-1] + steps[:, lag:])
    lasting, result = _pattern_correlation(known, changes), guess.copy()
    for lag in reversed(_lags(known)):
        own = carried[lag]
        blend = guess[:, lag:] + lasting[lag:] ** lag * (own - guess[:, lag:])
        result[:, lag:] = np.where(np.isnan(own), result[:, lag:], blend)
    return result


def _pattern_correlation(values: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """(node, time, feature) in; (time, feature) out: between successive frames."""

    def variance(x: np.ndarray, frames: int) -> np.ndarray:
        count = np.count_nonzero(~np.isnan(x), axis=0)
        squares = np.nansum(np.square(x - np.nansum(x, axis=0) / count.clip(1)), axis=0)
        sums = np.pad([squares, (count - 1).clip(0)], ((0, 0), (frames - 1, 0), (0, 0)))
        squares, freedom = sliding_window_view(sums, frames, axis=1).sum(axis=-1)
        return np.asarray(squares / freedom.clip(1))

    change, pattern = variance(changes, LOOKBACK), variance(values, LOOKBACK + 1)
    return np.asarray(1 - change / (2 * pattern).clip(1e-30)).clip(0)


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
