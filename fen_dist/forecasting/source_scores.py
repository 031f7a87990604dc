"""Scores away from the mesh: at all of the source's nodes, and at the held-out stations."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from data_prep.records import Trajectory
from fen_dist.evaluation.errors import error_terms, node_sums, totals
from fen_dist.evaluation.scoring import Outcome
from fen_dist.forecasting.places import Carrier
from fen_dist.forecasting.source import Source
from fen_dist.forecasting.start import ForecastStart
from fen_dist.scaling import Scaling
from fen_dist.windows.splits import Windows

MOST_VALUES = 50_000_000
"""Only as many evenly spread windows are scored as have this many targets, but at least four."""
_EVERYWHERE = "source_mae", "source_persistence_mae"
_HELD_OUT = "mae", "interpolated_persistence_mae", "mae_with_readings", "persistence_mae"


class SourceScores:
    """`source_of` returns the source of the trajectory with some number."""

    def __init__(
        self, windows: Windows, source_of: Callable[[int], Source], scaling: Scaling
    ) -> None:
        self.windows, self.scaling, self.schema = windows, scaling, windows.level.schema
        self.source_of = lru_cache(1)(source_of)
        self.first = self.source_of(int(windows.starts[0, 0]))
        targets = self.first.domain.size * len(scaling.mean) * windows.horizon
        count = min(len(windows), max(4, MOST_VALUES // targets))
        self.chosen = set(np.linspace(0, len(windows) - 1, count).round().astype(int).tolist())
        self.sums = np.zeros((len(_EVERYWHERE + _HELD_OUT), 4, len(scaling.mean)))
        self._carrier: tuple[Trajectory, Carrier] | None = None

    def add(self, outcome: Outcome) -> None:
        if outcome.number not in self.chosen:
            return
        trajectory, start = outcome.trajectory, outcome.start
        source = self.source_of(int(self.windows.starts[outcome.number, 0]))
        begin = ForecastStart(trajectory, start, source)
        if not self._carrier or self._carrier[0].mesh is not trajectory.mesh:
            self._carrier = trajectory, Carrier(begin, source.domain, self.schema)
        carrier = self._carrier[1]

        frames = source.values(slice(start, start + 1 + len(outcome.times))).astype(np.float64)
        steps = np.append(0, outcome.times - outcome.start_time) / self.scaling.time_step
        on_mesh = np.concatenate([outcome.state[None], outcome.forecasts["model"]])
        carried = carrier(begin, steps, on_mesh, None).values.clip(*self.scaling.bounds)
        forecast, same = carried[1:], np.where(np.isnan(frames[:1]), carried[:1], frames[:1])
        errors = [forecast - frames[1:], same - frames[1:]]
        if source.held_out is not None and source.held_out.any():
            blind = carrier.interpolated(on_mesh)
            own = blind[1:], blind[:1], forecast, same
            errors += [x[:, source.held_out] - frames[1:, source.held_out] for x in own]
        areas = source.domain.areas if self.schema.weighs(source.domain) else None
        for sums, error in zip(self.sums, errors, strict=False):
            weights = np.ones(error.shape[1]) if areas is None else areas / areas.mean()
            sums += [node_sums(terms, weights).sum(axis=0) for terms in error_terms(error)]

    def summary(self) -> dict[str, Any]:
        errors = totals(self.sums.swapaxes(0, 1))
        found = dict(zip(_EVERYWHERE, errors, strict=False)) | {"source_windows": len(self.chosen)}
        if self.first.held_out is None or not self.first.held_out.any():
            return found
        labels = self.first.domain.labels or range(self.first.domain.size)
        stations = [str(labels[node]) for node in np.flatnonzero(self.first.held_out)]
        held_out = dict(zip(_HELD_OUT, errors[len(_EVERYWHERE) :], strict=True))
        return found | {"held_out": {"stations": stations, **held_out}}
