"""A model's record of its training frames, by which it knows them again in any other store."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from data_prep.io.formats import Floats
from data_prep.records import Level, Trajectory

_SAMPLES = 8


@dataclass(frozen=True, eq=False)
class TrainedSpan:
    """One trajectory's training frames, and some of their values at its liveliest node."""

    name: str
    first: float
    last: float
    point: Floats
    times: Floats
    values: Floats
    """The first variable at `point` and `times`."""

    @classmethod
    def of(cls, trajectory: Trajectory) -> Self:
        frames, mesh = trajectory.splits["train"], trajectory.mesh
        node = int(np.nan_to_num(mesh.node_std[:, 0]).argmax())
        chosen = np.unique(np.linspace(frames[0], frames[-1], _SAMPLES).astype(int))
        values = np.array([trajectory.values[i : i + 1][0, node, 0] for i in chosen], np.float64)
        first, last = trajectory.times[[frames[0], frames[-1]]].tolist()
        known = ~np.isnan(values)
        times = trajectory.times[chosen[known]]
        return cls(trajectory.name, first, last, mesh.points[node], times, values[known])

    def overlaps_test_split(self, level: Level, index: int) -> bool:
        """Whether that trajectory holds the same data, and tests on some of these frames."""
        from data_prep.store import read_source_values, source_nodes_of

        trajectory = level.trajectories[index]
        tested = trajectory.times[trajectory.splits["test"]]
        if not ((tested >= self.first) & (tested <= self.last)).any():
            return False
        points = level.schema.project(source_nodes_of(level, index).domain.coordinates)
        node = np.nanargmin(np.square(points - self.point).sum(axis=1))
        _, frames, samples = np.intersect1d(trajectory.times, self.times, return_indices=True)
        found = [read_source_values(level, index, slice(i, i + 1))[0, node, 0] for i in frames]
        return bool(found) and np.allclose(found, self.values[samples], rtol=1e-6, atol=0)


def trained_spans(level: Level) -> list[TrainedSpan]:
    return [TrainedSpan.of(t) for t in level.trajectories if t.splits["train"]]


def first_tested(spans: list[TrainedSpan], level: Level) -> TrainedSpan | None:
    """Return a span that the test split overlaps. Among many trajectories, names must match."""
    numbers = {trajectory.name: index for index, trajectory in enumerate(level.trajectories)}
    for span in spans:
        index = numbers.get(span.name, 0 if len(numbers) == 1 else None)
        if index is not None and span.overlaps_test_split(level, index):
            return span
    return None
