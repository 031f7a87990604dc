"""Forecast errors over a set of windows, shared out among the ranks."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from data_prep.io.errors import require
from data_prep.records import Trajectory
from fen_dist.batch import Forecast, Inputs, Targets
from fen_dist.evaluation.errors import ErrorSums
from fen_dist.evaluation.memory import LARGE_MESH_NODES, release_freed_memory
from fen_dist.evaluation.references import Persistence
from fen_dist.ranks import Ranks
from fen_dist.scaling import Scaling
from fen_dist.solver.replay import replaying
from fen_dist.solver.runge_kutta import SolverFailure
from fen_dist.uncertainty.calibrated import Uncertainty
from fen_dist.uncertainty.distribution import Distribution
from fen_dist.windows.loader import LoadedWindow, Loader
from fen_dist.windows.order import CELLS_IN_A_SOLVE, micro_batches
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)

GROWTH = 4.0
"""A forecast has diverged if a variable lies this many times further from its mean than the data
does: in the window's inputs, or within three spreads of any node's training mean."""
ForecastFunction = Callable[[Inputs], Forecast]


@dataclass(frozen=True, eq=False)
class SolvedBatch:
    numbers: np.ndarray
    """(window,): the places among all windows."""
    inputs: Inputs
    targets: Targets
    values: dict[str, Tensor]
    """Each forecaster's (step, feature, node). A window that diverged has those of persistence."""
    counts: dict[str, np.ndarray]
    """Each forecaster's evaluations of du/dt and divergences, summed over the windows."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """One window's forecasts and its truth, each (step, node, feature), in the data's units."""

    number: int
    trajectory: Trajectory
    start: int
    state: np.ndarray
    """(node, feature): the start frame, with its gaps filled."""
    truth: np.ndarray
    """NaN where it is missing or prescribed."""
    forecasts: dict[str, np.ndarray]
    distribution: Distribution | None
    """That of the forecast named "model"."""

    @property
    def weights(self) -> np.ndarray:
        return self.trajectory.mesh.weights

    @property
    def start_time(self) -> float:
        return float(self.trajectory.times[self.start])

    @property
    def times(self) -> np.ndarray:
        return self.trajectory.times[self.start + 1 : self.start + 1 + len(self.truth)]


Rule = Callable[[Outcome], np.ndarray]
"""A forecast that reads the trajectory itself, up to the start frame."""


@dataclass(frozen=True)
class Score:
    errors: ErrorSums
    """Over all windows. One that diverged counts with the error of persistence."""
    nfe: float
    """Mean evaluations of du/dt for a window that did not diverge."""
    windows: int
    diverged: int


@torch.no_grad()
def score(
    forecasters: Mapping[str, ForecastFunction],
    windows: Windows,
    loader: Loader,
    ranks: Ranks,
    *,
    rules: Mapping[str, Rule] | None = None,
    uncertainty: Uncertainty | None = None,
    observers: Sequence[Callable[[Outcome], None]] = (),
) -> dict[str, Score]:
    """Score each forecaster and rule on each window once, in fp32. Every rank must call it."""
    rules, shape = rules or {}, (windows.horizon, len(windows), len(loader.scaling.mean))
    errors = {name: ErrorSums(*shape) for name in (*forecasters, *rules)}
    counts = {name: np.zeros(2) for name in errors}
    for batch in solved_batches(forecasters, windows, loader, ranks):
        for name, count in batch.counts.items():
            counts[name] += count
        for outcome in _outcomes(batch, windows, loader.scaling, uncertainty):
            for name, rule in rules.items():
                outcome.forecasts[name] = rule(outcome).clip(*loader.scaling.bounds)
            for name, values in outcome.forecasts.items():
                errors[name].add(outcome.number, values - outcome.truth, outcome.weights)
            for observer in observers:
                observer(outcome)
        del batch, outcome  # On a large mesh, the next solve needs their memory.
    scores = {}
    for name, own in errors.items():
        own.sums[:] = ranks.sum(own.sums)
        evaluations, diverged = ranks.sum(counts[name])
        nfe = float(evaluations / max(len(windows) - diverged, 1))
        scores[name] = Score(own, nfe, len(windows), int(diverged))
    return scores


def solved_batches(
    forecasters: Mapping[str, ForecastFunction], windows: Windows, loader: Loader, ranks: Ranks
) -> Iterator[SolvedBatch]:
    """Forecast this rank's windows: of every `ranks.size`, the one with its number."""
    numbers = np.arange(ranks.rank, len(windows), ranks.size)
    mine = windows[numbers]
    for solve in micro_batches(mine.cells, CELLS_IN_A_SOLVE[ranks.device.type]):
        examples = loader.read(mine[solve])
        batch = SolvedBatch(numbers[solve], *loader.batch(examples), {}, {})
        for name, forecaster in forecasters.items():
            found = _forecast_all(forecaster, batch.inputs, examples, loader)
            batch.values[name], batch.counts[name] = found
        del examples
        yield batch
        del batch, found
        log.debug("Scoring: %d%% of %d windows", 100 * (solve[-1] + 1) // len(mine), len(windows))


def _outcomes(
    batch: SolvedBatch, windows: Windows, scaling: Scaling, uncertainty: Uncertainty | None
) -> Iterator[Outcome]:
    inputs, targets = batch.inputs, batch.targets
    states, truths = (
        inputs.by_window(inputs.state[None]),
        inputs.by_window(targets.values.where(targets.observed, torch.nan)),
    )
    forecasts = {name: inputs.by_window(values) for name, values in batch.values.items()}
    spreads = uncertainty and inputs.by_window(uncertainty.spread(inputs, batch.values["model"]))
    for i, number in enumerate(batch.numbers):
        trajectory, start = windows.trajectory(number), windows.starts[number, 1]
        now, times = np.split(trajectory.times[start : start + 1 + windows.horizon], [1])
        own = {k: scaling.restore(x[i], times).clip(*scaling.bounds) for k, x in forecasts.items()}
        distribution = None
        if uncertainty and spreads:
            spread = scaling.restore_spread(spreads[i], times)
            distribution = Distribution(own["model"], spread, uncertainty.shape, scaling.bounds)
        state, truth = scaling.restore(states[i], now)[0], scaling.restore(truths[i], times)
        yield Outcome(number, trajectory, start, state, truth, own, distribution)


def _forecast_all(
    forecaster: ForecastFunction, inputs: Inputs, examples: Sequence[LoadedWindow], loader: Loader
) -> tuple[Tensor, np.ndarray]:
    """Return the values, and the windows' sums of evaluations and of divergences.

    Windows that diverge together, or do not fit in the GPU's memory together, are solved alone.
    """
    try:
        forecast = attempt(forecaster, inputs)
    except torch.OutOfMemoryError:
        require(
            len(examples) > 1,
            f"A forecast on {inputs.mesh.n_nodes:,} nodes does not fit in the GPU's memory. Free "
            "the GPU of other programs, or use fewer data.nodes or the CPU.",
        )
        forecast = None
    if forecast is not None:
        return forecast.values, np.array([forecast.evaluations * len(examples), 0])
    if len(examples) == 1:
        return Persistence(loader.scaling)(inputs).values, np.array([0, 1])
    alone = [_forecast_all(forecaster, loader.inputs([x]), [x], loader) for x in examples]
    values, counts = zip(*alone, strict=True)
    return torch.cat(values, dim=-1), np.sum(counts, axis=0)


def attempt(forecaster: ForecastFunction, inputs: Inputs) -> Forecast | None:
    """Return the forecast, or None if any of its windows diverged."""
    if inputs.state.is_cpu and inputs.mesh.n_nodes > LARGE_MESH_NODES:
        release_freed_memory()
    try:
        with replaying(inputs.state.device):
            forecast = forecaster(inputs)
    except SolverFailure:
        return None
    usual = (inputs.node_mean.abs() + 3 * inputs.node_std).clamp(min=3)
    given = [
        inputs.frames,
        usual[None],
        *([] if inputs.prescribed is None else [inputs.prescribed]),
    ]
    reach = torch.stack([x.amax(dim=0).maximum(-x.amin(dim=0)) for x in (*given, forecast.values)])
    data, own = inputs.largest(reach[:-1].amax(dim=0)), inputs.largest(reach[-1])
    return forecast if (own <= GROWTH * data).all() else None
