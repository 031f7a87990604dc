"""Which windows a split holds."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from data_prep.io.errors import require
from data_prep.records import Level

LONGEST_GAP = 20
"""No window bridges more than this many typical steps between two frames."""


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows of a level. A window's start frame and all its targets lie in one split."""

    level: Level
    horizon: int
    starts: np.ndarray
    """(window, 2): the trajectory's number and the start frame."""
    skipped: Counter[str]
    """How many were left out, by reason."""

    @classmethod
    def of_split(cls, level: Level, split: str, horizon: int) -> Self:
        """Every usable window of `split`; refused if there is none."""
        windows = cls.find(level, split, horizon)
        longest = max(len(t.splits[split]) for t in level.trajectories)
        require(
            longest > horizon,
            f"A window of {horizon} steps needs {horizon + 1} frames, but the {split} split has "
            f"only {longest}. Choose a shorter horizon or another data.split.",
        )
        require(len(windows), f"The {split} split has no usable window: {windows.reasons}.")
        return windows

    @classmethod
    def find(cls, level: Level, split: str, horizon: int) -> Self:
        starts, skipped = [np.empty((0, 2), np.int64)], Counter[str]()
        for number, trajectory in enumerate(level.trajectories):
            frames = np.array(trajectory.splits[split], np.int64)
            if len(frames) <= horizon:
                continue
            seen = sliding_window_view(trajectory.observed[frames] > 0, horizon + 1)
            steps = sliding_window_view(np.diff(trajectory.times[frames]), horizon)
            usable = np.ones(len(seen), bool)
            for reason, unusable in {
                "start on an empty frame": ~seen[:, 0],
                "have no observed target": ~seen[:, 1:].any(axis=1),
                f"bridge a gap of over {LONGEST_GAP} steps": steps.max(axis=1)
                > LONGEST_GAP * level.statistics.time_step,
            }.items():
                skipped[reason] += int((usable & unusable).sum())
                usable &= ~unusable
            first = frames[: len(usable)][usable]
            starts.append(np.column_stack([np.full(len(first), number), first]))
        return cls(level, horizon, np.concatenate(starts), +skipped)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: slice | np.ndarray | list[int]) -> Self:
        return replace(self, starts=self.starts[index])

    def spaced(self, most: int | None) -> Self:
        """At most `most` of them, evenly spread."""
        if most is None or most >= len(self):
            return self
        return self[np.linspace(0, len(self) - 1, most).round().astype(int)]

    @property
    def cells(self) -> np.ndarray:
        """(window,): the size of each window's mesh."""
        trajectories = self.level.trajectories
        return np.array([len(trajectories[n].mesh.cells) for n in self.starts[:, 0]], np.int64)

    @property
    def reasons(self) -> str:
        return ", ".join(f"{count} {reason}" for reason, count in self.skipped.items())

    def label(self, index: int) -> str:
        number, frame = self.starts[index]
        trajectory = self.level.trajectories[number]
        where = f" of {trajectory.name}" if len(self.level.trajectories) > 1 else ""
        return (
            f"the window starting {self.level.schema.format_time(trajectory.times[frame])}{where}"
        )
