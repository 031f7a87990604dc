"""Solve from several starts of one trajectory, as many at once as a solve holds."""

import logging
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from fen_dist.evaluation.scoring import attempt
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.forecasting.start import ForecastStart
from fen_dist.solver.runge_kutta import SolverFailure
from fen_dist.windows.loader import LoadedWindow, Loader
from fen_dist.windows.order import CELLS_IN_A_SOLVE, micro_batches

log = logging.getLogger(__name__)

Solved = tuple[np.ndarray, np.ndarray | None]
"""The values (time, node, feature) and, if the model knows them, their expected absolute errors."""


def solve(
    saved: SavedModel, begins: Sequence[ForecastStart], times: np.ndarray
) -> Iterator[Solved]:
    """Yield each start's forecast to its `times` (start, time), in the data's units."""
    loader, trajectory = saved.loader(), begins[0].trajectory
    cells = np.full(len(begins), len(trajectory.mesh.cells))
    for batch in micro_batches(cells, CELLS_IN_A_SOLVE[loader.device.type]):
        log.debug("Forecasting: %d%% of %d starts", 100 * batch[0] // len(begins), len(begins))
        windows = [(loader.start(trajectory, begins[i].start, times[i]), times[i]) for i in batch]
        # Near the record's end fewer frames of forcing follow, and a batch needs equally many.
        for _, alike in groupby(windows, lambda window: len(window[0].on_host["known_times"])):
            yield from _together(saved, loader, list(alike))


def _together(
    saved: SavedModel, loader: Loader, windows: list[tuple[LoadedWindow, np.ndarray]]
) -> Iterator[Solved]:
    inputs, scaling = loader.inputs([window for window, _ in windows]), saved.scaling
    forecast = attempt(saved.model.eval(), inputs)
    if forecast is None and len(windows) > 1:
        for window in windows:
            yield from _together(saved, loader, [window])
        return
    if forecast is None:
        first, last = map(saved.schema.format_time, (inputs.start[0], windows[0][1][-1]))
        raise SolverFailure(
            f"The forecast from {first} to {last} diverged. The model was trained on "
            f"{saved.horizon} steps: ask for fewer, or train with a longer train.horizon."
            + saved.model.settings.inflow_advice
        )
    values, uncertainty = inputs.by_window(forecast.values), saved.uncertainty
    spreads = inputs.by_window(uncertainty.spread(inputs, forecast.values)) if uncertainty else None
    for i, (_, times) in enumerate(windows):
        spread = scaling.restore_spread(spreads[i], times) if spreads else None
        yield scaling.restore(values[i], times), spread
