"""Forecasts from a saved model, as xarray objects."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import torch
import xarray as xr

from data_prep.io.errors import UserError, require
from data_prep.records import Domain, Level, Schema
from data_prep.settings import check_nodes
from fen_dist.evaluation.scoring import attempt
from fen_dist.forecasting import times as clock
from fen_dist.forecasting.datasets import dynamics_dataset, forecast_dataset, given_places
from fen_dist.forecasting.dynamics import Dynamics
from fen_dist.forecasting.exports import export
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.forecasting.places import at_places
from fen_dist.forecasting.settings import check_span
from fen_dist.forecasting.start import ForecastStart, choose_trajectory
from fen_dist.models.base import Model
from fen_dist.solver.runge_kutta import SolverFailure

log = logging.getLogger(__name__)

MOST_VALUES = 500_000_000


@dataclass(frozen=True, eq=False)
class Forecaster:
    """A trained model, as `fen_dist.load` returns it. `model` is its `torch.nn.Module`."""

    saved: SavedModel

    @property
    def model(self) -> Model:
        return self.saved.model

    @property
    def schema(self) -> Schema:
        return self.saved.schema

    @torch.no_grad()
    def forecast(
        self,
        data: Any,
        *,
        start: Any = None,
        steps: int | None = None,
        times: Iterable[Any] | None = None,
        at: Any = "mesh",
        nodes: int | float | None = None,
        trajectory: int | str | None = None,
    ) -> xr.Dataset:
        """Return a forecast from `data`, in its own names, units and calendar.

        Args:
            data: An xarray object or raw files laid out like the training data, or a level.
            start: The start frame's number, date or time. By default, the last frame with values.
            steps: How many frames to forecast. By default, the training horizon.
            times: In place of `steps`: dates, or times since the start (days, for dated data).
            at: `"mesh"`, `"source"` (the data's own nodes), points (point, space), or a CSV file.
            nodes: Solve on a new mesh of this many, or this share, of the data's nodes.
            trajectory: Its name or number. By default, the last.

        Raises:
            UserError: The input is at fault.
            SolverFailure: The forecast diverged.

        Example:
            forecaster.forecast(xr.open_dataset("today.nc"), times=[0.5, 1, 2], at="source")
        """
        check_span(steps, times)
        with self._start(data, trajectory, start, nodes) as begin:
            mesh = begin.trajectory.mesh
            on_mesh = isinstance(at, str) and at == "mesh"
            places = begin.nodes(self.schema) if on_mesh else self._places(begin, at)
            wanted, solved = self._times(begin, steps, times)
            rows = max(len(wanted) * places.size, len(solved) * len(mesh.points))
            require(
                (count := rows * len(self.schema.variables)) <= MOST_VALUES,
                f"The forecast would hold {count:,} values; the limit is {MOST_VALUES:,}. Ask for "
                "fewer steps or places.",
            )
            values = self._solve(begin, solved)[np.searchsorted(solved, wanted)]
            if not on_mesh:
                leads = (wanted - begin.time) / self.saved.scaling.time_step
                values = at_places(values, leads, begin, places, self.schema)
        values = values.clip(*self.saved.scaling.bounds)
        return forecast_dataset(values, wanted, begin.time, places, self.schema)

    __call__ = forecast

    def dynamics(
        self,
        data: Any,
        *,
        start: Any = None,
        nodes: int | float | None = None,
        trajectory: int | str | None = None,
    ) -> xr.Dataset:
        """Return the learned velocity, its divergence and each term of du/dt, at the start frame.

        The arguments are those of `forecast`.
        """
        saved, loader = self.saved, self.saved.loader()
        with self._start(data, trajectory, start, nodes) as begin:
            now, mesh = np.array([begin.time]), begin.trajectory.mesh
            begin.check_known(now, saved)
            inputs = loader.inputs([loader.start(begin.trajectory, begin.start, now)])
        dynamics = Dynamics.of(self.model, inputs, saved.scaling, self.schema, mesh)
        if dynamics is None:
            raise UserError(f"{self.model.settings.name} is not made of PDE terms; a FEN is.")
        return dynamics_dataset(dynamics, self.schema, mesh, begin.time)

    write = staticmethod(export)

    @contextmanager
    def _start(
        self, data: Any, name: int | str | None, start: Any, nodes: float | None
    ) -> Iterator[ForecastStart]:
        check_nodes("forecast.nodes", nodes)
        if isinstance(data, Level):
            require(nodes is None, "A level has its own mesh. Open another level, or omit nodes.")
            yield ForecastStart.in_store(self.saved, data, name, start)
            return
        from data_prep.convert.raw import open_raw
        from fen_dist.forecasting.new_data import start_in_raw

        if isinstance(data, xr.DataArray):
            data = data.to_dataset(name=data.name or self.schema.variables[0])
        elif isinstance(data, str | PathLike):
            data = str(data)
        elif not isinstance(data, xr.Dataset):
            data = [str(path) for path in data]
        with open_raw(data, self.schema) as trajectories:
            yield start_in_raw(self.saved, choose_trajectory(trajectories, name), start, nodes)

    def _places(self, begin: ForecastStart, at: Any) -> Domain:
        at_source = isinstance(at, str) and at == "source"
        return begin.source if at_source else given_places(at, self.schema)

    def _times(
        self, begin: ForecastStart, steps: int | None, times: Iterable[Any] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The times that are wanted, and those that the model must pass through."""
        step = self.saved.scaling.time_step

        def frames(count: int) -> np.ndarray:
            return clock.following(begin.trajectory.times, begin.start, count, step, self.schema)

        if times is None:
            wanted = frames(steps or self.saved.horizon)
            return wanted, wanted
        one = isinstance(times, str) or not np.iterable(times)
        wanted = clock.requested([times] if one else times, begin.time, step, self.schema)
        if not self.model.needs_even_steps:
            return wanted, wanted
        grid = frames(min(int(1.2 * (wanted[-1] - begin.time) / step) + 1, clock.MOST_STEPS))
        slack = clock.SAME_TIME * step
        chosen = np.searchsorted(grid, wanted - slack).clip(max=len(grid) - 1)
        require(
            np.abs(grid[chosen] - wanted).max() <= slack,
            f"{self.model.settings.name} steps from frame to frame, every {step:g}, and cannot "
            "forecast between frames. Ask for whole steps, or use a continuous model.",
        )
        return grid[chosen], grid[: chosen[-1] + 1]

    def _solve(self, begin: ForecastStart, times: np.ndarray) -> np.ndarray:
        """(time, node, feature), in the data's units."""
        begin.check_known(times, self.saved)
        span = [self.schema.format_time(time) for time in (begin.time, times[-1])]
        log.info("Forecasting from %s to %s on %d nodes.", *span, len(begin.trajectory.mesh.points))
        loader = self.saved.loader()
        inputs = loader.inputs([loader.start(begin.trajectory, begin.start, times)])
        forecast = attempt(self.model.eval(), inputs)
        if forecast is None:
            raise SolverFailure(
                f"The forecast from {span[0]} to {span[1]} diverged. The model was trained on "
                f"{self.saved.horizon} steps: ask for fewer, or train with a longer train.horizon."
                + self.model.settings.inflow_advice
            )
        return self.saved.scaling.restore(forecast.values.mT.cpu().numpy(), times)
