"""When a forecast counts as diverged."""

from collections.abc import Callable

from fen_dist.batch import Forecast, Inputs
from fen_dist.solver.integrate import SolverFailure

GROWTH = 1000.0
"""No value may exceed this many times the largest in the frames that the forecast began from, or
this many standard deviations if that is more."""


def attempt(forecaster: Callable[[Inputs], Forecast], inputs: Inputs) -> Forecast | None:
    """Return the forecast, or None if any of its windows diverged."""
    try:
        forecast = forecaster(inputs)
    except SolverFailure:
        return None
    windows = (x.abs().split(list(inputs.sizes), -1) for x in (inputs.frames, forecast.values))
    for before, after in zip(*windows, strict=True):
        if not after.max() <= GROWTH * before.max().clamp(min=1):
            return None
    return forecast
