"""A model's record of its training frames, by which it knows them again in any other store."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from data_prep.io.formats import Floats
from data_prep.records import Level, Schema, Trajectory
from fen_dist.forecasting.source import Source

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
    end: float
    """The time of its last validation frame, or else `last`."""

    @classmethod
    def of(cls, trajectory: Trajectory) -> Self:
        frames, mesh = trajectory.splits["train"], trajectory.mesh
        node = int(np.nan_to_num(mesh.node_std[:, 0]).argmax())
        chosen = np.unique(np.linspace(frames[0], frames[-1], _SAMPLES).astype(int))
        values = np.array([trajectory.values[i : i + 1][0, node, 0] for i in chosen], np.float64)
        first, last = trajectory.times[[frames[0], frames[-1]]].tolist()
        known = ~np.isnan(values)
        times = trajectory.times[chosen[known]]
        end = float(trajectory.times[trajectory.splits["val"].stop - 1])
        return cls(trajectory.name, first, last, mesh.points[node], times, values[known], end)

    def is_in(self, times: np.ndarray, source: Source, schema: Schema) -> bool:
        """Whether the data with these frame `times` has the same values, at one time at least."""
        points = schema.project(source.domain.coordinates)
        node = np.nanargmin(np.square(points - self.point).sum(axis=1))
        _, frames, samples = np.intersect1d(times, self.times, return_indices=True)
        found = [source.values(slice(i, i + 1))[0, node, 0] for i in frames]
        return bool(found) and np.allclose(found, self.values[samples], rtol=1e-6, atol=0)


def trained_spans(level: Level) -> list[TrainedSpan]:
    return [TrainedSpan.of(t) for t in level.trajectories if t.splits["train"]]


def first_tested(spans: list[TrainedSpan], level: Level) -> TrainedSpan | None:
    """Return a span that the test split overlaps. Among many trajectories, names must match."""
    from data_prep.store import StoredSources

    numbers = {trajectory.name: index for index, trajectory in enumerate(level.trajectories)}
    sources = StoredSources(level)
    for span in spans:
        if (index := numbers.get(span.name, 0 if len(numbers) == 1 else None)) is None:
            continue
        times = level.trajectories[index].times
        tested = times[level.trajectories[index].splits["test"]]
        overlaps = ((tested >= span.first) & (tested <= span.last)).any()
        if overlaps and span.is_in(times, Source.in_store(sources, index), level.schema):
            return span
    return None
