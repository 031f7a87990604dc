"""Fill each frame's gaps once. Filling them for every window would add half to a step's time."""

import sys
import weakref

import numpy as np

from data_prep.records import Trajectory
from fen_dist.windows.fill import LOOKBACK, fill_frames
from fen_dist.windows.scaled_mesh import ScaledMesh

MOST_BYTES = 64_000_000


class FilledFrames:
    """Remembers filled frames, for one scaling. When it is full, it starts afresh.

    It is no `cachetools` cache, since the loader must run where only torch, NumPy and SciPy are.
    """

    def __init__(self) -> None:
        self._frames: dict[tuple[weakref.ref[Trajectory], int], np.ndarray] = {}
        self._bytes = 0

    def fill(
        self, frames: np.ndarray, trajectory: Trajectory, first: int, mesh: ScaledMesh, wanted: int
    ) -> None:
        """Fill `frames`, the trajectory's from `first` on, in place from the row `wanted`."""
        gaps = wanted + np.flatnonzero(np.isnan(frames[wanted:]).any(axis=(1, 2)))
        keys = {row: (weakref.ref(trajectory), first + row) for row in gaps.tolist()}
        known = {row: x for row, key in keys.items() if (x := self._frames.get(key)) is not None}
        if new := [row for row in keys if row not in known]:
            low = max(0, new[0] - LOOKBACK)
            filled = fill_frames(frames[low : new[-1] + 1], mesh.node_mean, mesh.neighbours)
            for row in new:
                known[row] = filled[row - low]
                self._remember(keys[row], known[row])
        for row, frame in known.items():
            frames[row] = frame

    def _remember(self, key: tuple[weakref.ref[Trajectory], int], frame: np.ndarray) -> None:
        if self._bytes > MOST_BYTES:
            self._frames, self._bytes = {}, 0
        self._frames[key] = frame = frame.copy()
        self._bytes += sys.getsizeof(frame)
