"""Some training frames, for what a few of them tell as well as all."""

from collections.abc import Sequence

import numpy as np

from data_prep.records import Trajectory

MOST_FRAMES, MOST_VALUES = 1000, 5_000_000


def training_sample(trajectories: Sequence[Trajectory]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return times and frames (node, feature). An even stride could meet only one hour of a day."""
    frames = [(t, i) for t in trajectories for i in t.splits["train"]]
    count = np.clip(MOST_VALUES // np.prod(frames[0][0].values.shape[1:]), 2, MOST_FRAMES)
    chosen = [frames[k] for k in np.sort(np.random.default_rng(0).permutation(len(frames))[:count])]
    return np.array([t.times[i] for t, i in chosen]), [t.values[i : i + 1][0] for t, i in chosen]
