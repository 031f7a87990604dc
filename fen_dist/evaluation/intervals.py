"""How far a ratio of two sums over windows may lie from its value over an endless period."""

import numpy as np
from scipy.special import stdtrit

from fen_dist.windows.splits import Windows

LEVEL = 0.9
FEWEST_BLOCKS, MOST_BLOCKS = 4, 8


def ratio_margin(above: np.ndarray, below: np.ndarray, windows: Windows) -> float | None:
    """Return the half width of a 90% interval of log(sum(above) / sum(below)), by the jackknife.

    Both hold a number for each window. Windows overlap, so whole blocks of them are left out; with
    too few blocks there is no interval.
    """
    blocks = _blocks(windows)
    left = [own.sum() - np.bincount(blocks, own) for own in (above, below)]
    if (count := len(left[0])) < FEWEST_BLOCKS or np.min(left) <= 0:
        return None
    # Neighbouring blocks share frames too. This is the part of the variance that they then show.
    length = windows.spans.sum() / count
    shown = 1 - min(windows.horizon / length, 1) / 3
    error = np.sqrt((count - 1) * np.var(np.log(left[0] / left[1])) / shown)
    return float(stdtrit(count - 1, (1 + LEVEL) / 2) * error)


def _blocks(windows: Windows) -> np.ndarray:
    """Number the windows by block: a stretch of one trajectory, at least a horizon long."""
    trajectories, starts = windows.starts[:, :2].T
    numbers = np.unique(trajectories)
    most, blocks = -(-MOST_BLOCKS // len(numbers)), np.empty(len(windows), np.int64)
    for number, span in zip(numbers, windows.spans, strict=True):
        own = trajectories == number
        count = np.clip(span // windows.horizon, 1, most)
        blocks[own] = number * most + (starts[own] - starts[own].min()) * count // span
    return np.unique(blocks, return_inverse=True)[1]
