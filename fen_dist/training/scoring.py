"""Forecast errors over a set of windows, shared out among the ranks."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch

from fen_dist.batch import Forecast, Inputs
from fen_dist.metrics import Errors
from fen_dist.solver.integrate import SolverFailure
from fen_dist.training.ranks import Ranks
from fen_dist.training.step import CELLS_IN_A_SOLVE
from fen_dist.windows.loader import Loader
from fen_dist.windows.order import micro_batches
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)

Forecaster = Callable[[Inputs], Forecast]


@dataclass(frozen=True)
class Score:
    errors: Errors
    """Over all windows. One that diverged counts with the error of persistence."""
    nfe: float
    """Mean evaluations of du/dt for a window that did not diverge."""
    windows: int
    diverged: int


@torch.no_grad()
def score(
    forecasters: Mapping[str, Forecaster], windows: Windows, loader: Loader, ranks: Ranks
) -> dict[str, Score]:
    """Score each forecaster on each window once, in fp32. Every rank must call it."""
    trajectories = windows.level.trajectories
    shape = windows.horizon, len(trajectories), len(windows.level.schema.variables)
    errors = {name: Errors(*shape) for name in forecasters}
    counts = {name: np.zeros(2) for name in forecasters}

    mine = windows[ranks.rank :: ranks.size]
    heard = time.monotonic()
    for solve in micro_batches(mine.cells, CELLS_IN_A_SOLVE[ranks.device.type]):
        starts = mine.starts[solve]
        examples = [loader.window(trajectories[n], frame, mine.horizon) for n, frame in starts]
        inputs, targets = loader.batch(examples)
        for name, forecaster in forecasters.items():
            forecasts = [_attempt(forecaster, inputs)]
            if forecasts[0] is None and len(solve) > 1:
                forecasts = [_attempt(forecaster, loader.inputs([x])) for x in examples]
            states = inputs.state.split(
                list(inputs.sizes) if len(forecasts) > 1 else sum(inputs.sizes), -1
            )
            values = [
                state.expand(mine.horizon, -1, -1) if forecast is None else forecast.values
                for forecast, state in zip(forecasts, states, strict=True)
            ]
            errors[name].add(torch.cat(values, dim=-1), inputs, targets, starts[:, 0].tolist())
            for forecast in forecasts:
                each = (0, 1) if forecast is None else (forecast.evaluations, 0)
                counts[name] += np.multiply(each, len(solve) // len(forecasts))
        if ranks.leads and time.monotonic() - heard > 8:
            log.info(
                "Scoring: %d%% of %d windows", 100 * (solve[-1] + 1) // len(mine), len(windows)
            )
            heard = time.monotonic()

    scores = {}
    for name in forecasters:
        errors[name].sums[:] = ranks.sum(errors[name].sums)
        evaluations, diverged = ranks.sum(counts[name])
        nfe = float(evaluations / max(len(windows) - diverged, 1))
        scores[name] = Score(errors[name], nfe, len(windows), int(diverged))
    return scores


def _attempt(forecaster: Forecaster, inputs: Inputs) -> Forecast | None:
    try:
        forecast = forecaster(inputs)
    except SolverFailure:
        return None
    return forecast if forecast.values.isfinite().all() else None
