"""One window's forecast beside its truth, in the data's units: what the pictures show."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from data_prep.records import Mesh, Schema
from fen_dist.evaluation.scoring import attempt
from fen_dist.forecasting.dynamics import Dynamics
from fen_dist.models.base import Model
from fen_dist.uncertainty.calibrated import Uncertainty
from fen_dist.uncertainty.distribution import BAND, Distribution
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows


@dataclass(frozen=True, eq=False)
class ExampleForecast:
    label: str
    schema: Schema
    mesh: Mesh
    times: np.ndarray
    """(frame,), from the start frame."""
    truth: np.ndarray
    """(frame, node, feature)"""
    forecast: np.ndarray
    """(frame, node, feature); NaN after the start if it diverged."""
    band: np.ndarray | None
    """(2, frame, node, feature): the 5% and the 95% quantile."""
    past_times: np.ndarray
    past: np.ndarray
    """(frame, node, feature): as many frames before the start as follow it."""
    dynamics: Dynamics | None
    stations: tuple[str, ...] | None = None
    """If the nodes are stations, their names."""

    @classmethod
    @torch.no_grad()
    def of(
        cls,
        model: Model,
        loader: Loader,
        windows: Windows,
        uncertainty: Uncertainty | None = None,
        *,
        dynamics: bool = True,
    ) -> Self:
        """Forecast the middle one of `windows`, which is chosen without regard to its error."""
        (number, start), schema = windows.middle, windows.level.schema
        trajectory = windows.level.trajectories[number]
        frames = slice(start, start + 1 + windows.horizon)
        times = trajectory.times[frames]
        inputs = loader.inputs([loader.start(trajectory, start, times[1:])])
        values = inputs.state.new_full((len(times), *inputs.state.shape), torch.nan)
        values[0] = inputs.state
        if (forecast := attempt(model.eval(), inputs)) is not None:
            values[1:] = forecast.values
        scaling, band, before = loader.scaling, None, slice(max(0, start - windows.horizon), start)
        centre = scaling.restore(inputs.by_window(values)[0], times).clip(*scaling.bounds)
        if uncertainty and forecast:
            (spread,) = inputs.by_window(uncertainty.spread(inputs, forecast.values))
            spread = scaling.restore_spread(np.pad(spread, ((1, 0), (0, 0), (0, 0))), times)
            distribution = Distribution(centre, spread, uncertainty.shape, scaling.bounds)
            band = np.array([distribution.quantile(level) for level in BAND])
        where = f" in trajectory {trajectory.name}" if len(windows.level.trajectories) > 1 else ""
        return cls(
            label=f"from {schema.format_time(times[0])}{where}",
            schema=schema,
            mesh=trajectory.mesh,
            times=times,
            truth=trajectory.values[frames],
            forecast=centre,
            band=band,
            past_times=trajectory.times[before],
            past=trajectory.values[before],
            dynamics=Dynamics.of(model, inputs, loader.scaling, schema, trajectory.mesh)
            if dynamics
            else None,
        )
