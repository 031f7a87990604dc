"""The references that forecasters use, from the calendar. They work in the data's units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from data_prep.records import Level, Mesh, Trajectory
from fen_dist.evaluation.scoring import Outcome
from fen_dist.windows.loader import Loader
from fen_dist.windows.sample import training_sample

HARMONICS = 3
PRIOR_FRAMES = 5.0
"""A node's seasonal curve is drawn towards that of all nodes, as if by so many frames."""
_NODES_AT_ONCE = 20_000


def calendar_cycles(level: Level, fewest: int = 1) -> dict[str, float]:
    """Return the cycles that the frames resolve, and that training sees `fewest` times or more."""
    if not level.schema.year:
        return {}
    times = np.concatenate([t.times[t.splits["train"]] for t in level.trajectories])
    step = level.statistics.time_step
    periods = {"day": 1.0, "year": level.schema.year}
    return {k: x for k, x in periods.items() if 1.99 * step < x <= (np.ptp(times) + step) / fewest}


class SeasonalFit:
    """A constant and harmonics of the calendar's cycles, fitted to each node's training frames.

    `quantity` turns a mesh's frames (frame, node, feature) into (frame, node, column), with NaN
    where they are missing. A mesh that has no training frames gets the curve of one that has.
    """

    def __init__(self, level: Level, quantity: Callable[[Mesh, np.ndarray], np.ndarray]) -> None:
        self.level, self.quantity = level, quantity
        self.frequencies = [
            k / period
            for period in calendar_cycles(level).values()
            for k in range(1, HARMONICS + 1)
            if 1.99 * k * level.statistics.time_step < period
        ]
        self.trained: dict[Mesh, list[Trajectory]] = {}
        for trajectory in level.trajectories:
            if trajectory.splits["train"]:
                self.trained.setdefault(trajectory.mesh, []).append(trajectory)
        self._coefficients = lru_cache(4)(self._fit)

    def __call__(self, mesh: Mesh, times: np.ndarray, *, constant: bool = True) -> np.ndarray:
        """Return what broadcasts to (time, node, column)."""
        if mesh in self.trained:
            coefficients = self._coefficients(mesh)
        else:
            coefficients = self._coefficients(next(iter(self.trained))).mean(axis=0, keepdims=True)
        terms = self._terms(times)
        terms[:, 0] = constant
        return np.tensordot(terms, coefficients, (1, 2))

    def _terms(self, times: np.ndarray) -> np.ndarray:
        angles = 2 * np.pi * np.outer(times, self.frequencies)
        return np.column_stack([np.ones(len(times)), np.sin(angles), np.cos(angles)])

    def _fit(self, mesh: Mesh) -> np.ndarray:
        """Return (node, column, term)."""
        times, frames = training_sample(self.trained[mesh])
        terms, values = self._terms(times), self.quantity(mesh, np.stack(frames))
        products, prior = terms[:, :, None] * terms[:, None], PRIOR_FRAMES * np.eye(terms.shape[1])
        known, moments = ~np.isnan(values), np.tensordot(np.nan_to_num(values), terms, (0, 0))
        gram = np.tensordot(known.sum(axis=1), products, (0, 0))
        pooled = np.linalg.solve(gram + 1e-3 * prior, moments.sum(axis=0)[..., None])
        for first in range(0, len(moments), _NODES_AT_ONCE):
            nodes = slice(first, first + _NODES_AT_ONCE)
            gram = np.tensordot(known[:, nodes], products, (0, 0))
            drawn = moments[nodes, ..., None] + prior @ pooled
            moments[nodes] = np.linalg.solve(gram + prior, drawn)[..., 0]
        return moments


class Climatology:
    """Each node's training mean, with its mean daily and yearly cycle if training covers them."""

    def __init__(self, level: Level, loader: Loader) -> None:
        self.loader = loader
        self.cycles = SeasonalFit(level, lambda mesh, frames: frames - self._mean(mesh))

    def __call__(self, outcome: Outcome) -> np.ndarray:
        mesh = outcome.trajectory.mesh
        if not self.cycles.frequencies:
            return np.broadcast_to(self._mean(mesh), outcome.truth.shape)
        return np.asarray(self._mean(mesh) + self.cycles(mesh, outcome.times, constant=False))

    def _mean(self, mesh: Mesh) -> np.ndarray:
        scaling = self.loader.scaling
        return np.asarray(self.loader.scaled(mesh).node_mean * scaling.std + scaling.mean)


@dataclass(frozen=True)
class LastCycle:
    """The same time in the last cycle; where that is missing, the start frame."""

    period: float
    """In the data's time unit."""

    def __call__(self, outcome: Outcome) -> np.ndarray:
        earlier = _frames_at(outcome, outcome.times - self.period * self._cycles_back(outcome))
        return np.where(np.isnan(earlier), outcome.state, earlier)

    def change(self, outcome: Outcome) -> np.ndarray:
        """Return the start frame plus the change that the last cycle made over the same hours."""
        cycles = self._cycles_back(outcome)[:, None, None]
        first = _frames_at(outcome, [outcome.start_time - self.period])
        change = _frames_at(outcome, outcome.times - self.period * cycles.ravel()) - first
        whole = (cycles - 1) * np.nan_to_num(outcome.state - first)
        return np.asarray(outcome.state + np.nan_to_num(change) + whole)

    def _cycles_back(self, outcome: Outcome) -> np.ndarray:
        return np.asarray(np.ceil((outcome.times - outcome.start_time) / self.period - 1e-6))


def _frames_at(outcome: Outcome, times: np.ndarray | Sequence[float]) -> np.ndarray:
    """Return the nearest frames up to the start; NaN where none lies within the first lead time."""
    known, wanted = outcome.trajectory.times[: outcome.start + 1], np.asarray(times)
    after = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    before = (after - 1).clip(0)
    nearest = np.where(wanted - known[before] < known[after] - wanted, before, after)
    frames = outcome.trajectory.values[nearest.min() : nearest.max() + 1][nearest - nearest.min()]
    close = abs(known[nearest] - wanted) < 0.75 * (outcome.times[0] - outcome.start_time)
    return np.where(close[:, None, None], frames, np.nan)
