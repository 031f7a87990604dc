"""Forecast errors over a set of windows, shared out among the ranks."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fen_dist.batch import Forecast, Inputs
from fen_dist.evaluation.errors import ErrorSums
from fen_dist.evaluation.references import Persistence
from fen_dist.ranks import Ranks
from fen_dist.scaling import Scaling
from fen_dist.solver.replay import replaying
from fen_dist.solver.runge_kutta import SolverFailure
from fen_dist.windows.loader import LoadedWindow, Loader
from fen_dist.windows.order import CELLS_IN_A_SOLVE, micro_batches
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)

GROWTH = 4.0
"""A forecast has diverged if a variable lies this many times further from its mean than the data
does: in the window's inputs, or within three spreads of any node's training mean."""
ForecastFunction = Callable[[Inputs], Forecast]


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
    forecasters: Mapping[str, ForecastFunction], windows: Windows, loader: Loader, ranks: Ranks
) -> dict[str, Score]:
    """Score each forecaster on each window once, in fp32. Every rank must call it."""
    trajectories = windows.level.trajectories
    shape = windows.horizon, len(windows), len(windows.level.schema.variables)
    errors = {name: ErrorSums(*shape) for name in forecasters}
    counts = {name: np.zeros(2) for name in forecasters}

    numbers = np.arange(ranks.rank, len(windows), ranks.size)
    mine = windows[numbers]
    for solve in micro_batches(mine.cells, CELLS_IN_A_SOLVE[ranks.device.type]):
        starts = mine.starts[solve]
        examples = [loader.window(trajectories[n], frame, mine.horizon) for n, frame in starts]
        inputs, targets = loader.batch(examples)
        for name, forecaster in forecasters.items():
            values, count = _forecast_all(forecaster, inputs, examples, loader)
            values = _within_bounds(values, inputs, loader.scaling)
            errors[name].add(values, inputs, targets, numbers[solve].tolist())
            counts[name] += count
        log.debug("Scoring: %d%% of %d windows", 100 * (solve[-1] + 1) // len(mine), len(windows))

    scores = {}
    for name in forecasters:
        errors[name].sums[:] = ranks.sum(errors[name].sums)
        evaluations, diverged = ranks.sum(counts[name])
        nfe = float(evaluations / max(len(windows) - diverged, 1))
        scores[name] = Score(errors[name], nfe, len(windows), int(diverged))
    return scores


def _within_bounds(values: Tensor, inputs: Inputs, scaling: Scaling) -> Tensor:
    """Clip standardised values, as a forecast that is written would be."""
    if not scaling.limits:
        return values
    times = inputs.start + inputs.time_step * inputs.lead_times.T
    bounds = np.broadcast_to(scaling.bounds, (times.size, *scaling.bounds.shape))
    bounds = scaling.standardise(bounds, times.ravel()).reshape(*times.shape, 2, -1)
    low, high = inputs.to_device(bounds).permute(2, 0, 3, 1)[..., inputs.window]
    return values.clamp(low, high)


def _forecast_all(
    forecaster: ForecastFunction, inputs: Inputs, examples: Sequence[LoadedWindow], loader: Loader
) -> tuple[Tensor, np.ndarray]:
    """Return the values, and the windows' sums of evaluations and of divergences."""
    if (forecast := attempt(forecaster, inputs)) is not None:
        return forecast.values, np.array([forecast.evaluations * len(examples), 0])
    if len(examples) == 1:
        return Persistence(loader.scaling)(inputs).values, np.array([0, 1])
    alone = [_forecast_all(forecaster, loader.inputs([x]), [x], loader) for x in examples]
    values, counts = zip(*alone, strict=True)
    return torch.cat(values, dim=-1), np.sum(counts, axis=0)


def attempt(forecaster: ForecastFunction, inputs: Inputs) -> Forecast | None:
    """Return the forecast, or None if any of its windows diverged."""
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
    data, own = (inputs.largest(x.abs().amax(dim=0)) for x in (torch.cat(given), forecast.values))
    return forecast if (own <= GROWTH * data).all() else None
