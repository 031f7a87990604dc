"""Which windows a split holds."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from data_prep.io.errors import require
from data_prep.records import Level, Trajectory
from fen_dist.windows.patches import Patches, spread_places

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
    patches: Patches | None = None
    """If set, each window lies on one patch of its mesh, and `starts` has a third column: a
    number that picks the patch."""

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

    @property
    def middle(self) -> tuple[int, int]:
        """The trajectory's number and the start frame of the window that stands for all."""
        number, start = self.starts[len(self) // 2, :2]
        return int(number), int(start)

    def spaced(self, most: int | None) -> Self:
        """At most `most` of them, evenly spread."""
        if most is None or most >= len(self):
            return self
        return self[np.linspace(0, len(self) - 1, most).round().astype(int)]

    def in_patches(self, patches: Patches, numbers: np.ndarray) -> Self:
        """Put each window on the patch that its number picks. Near numbers pick far patches."""
        return replace(self, starts=np.column_stack([self.starts[:, :2], numbers]), patches=patches)

    def patch_sample(self, patches: Patches, count: int) -> Self:
        """So many windows on patches, evenly spread over the time and the mesh."""
        chosen = np.linspace(0, len(self) - 1, count).round().astype(int)
        return self[chosen].in_patches(patches, np.arange(count))

    def trajectory(self, index: int) -> Trajectory:
        """That of one window, on its patch if it has one."""
        whole = self.level.trajectories[self.starts[index, 0]]
        if self.patches is None:
            return whole
        return self.patches.cut(whole, float(spread_places(self.starts[index, 2])))

    @property
    def cells(self) -> np.ndarray:
        """(window,): the size of each window's mesh or, roughly, of its patch."""
        numbers, windows = np.unique(self.starts[:, 0], return_inverse=True)
        meshes = [self.level.trajectories[number].mesh for number in numbers]
        most = self.patches.size if self.patches else np.inf
        sizes = [len(mesh.cells) * min(1, most / len(mesh.points)) for mesh in meshes]
        return np.array(sizes, np.int64)[windows]

    @property
    def spans(self) -> np.ndarray:
        """For each trajectory that has a window: the frames from its first start to its last."""
        numbers, frames = self.starts[:, :2].T
        return np.array([np.ptp(frames[numbers == number]) + 1 for number in np.unique(numbers)])

    @property
    def reasons(self) -> str:
        return ", ".join(f"{count} {reason}" for reason, count in self.skipped.items())

    def label(self, index: int) -> str:
        number, frame = self.starts[index, :2]
        trajectory = self.level.trajectories[number]
        where = f" of {trajectory.name}" if len(self.level.trajectories) > 1 else ""
        return (
            f"the window starting {self.level.schema.format_time(trajectory.times[frame])}{where}"
        )
