"""Which starts a forecast has, and to which times it goes from each."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from data_prep.io.errors import require
from data_prep.records import Level
from fen_dist.forecasting import times as clock
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.forecasting.start import ForecastStart, choose_trajectory
from fen_dist.windows.splits import Windows


def starts_of_split(
    data: Any, split: str, name: int | str | None, steps: int
) -> tuple[str, list[int]]:
    """Return a trajectory's name, by default the split's last, and its windows' start frames."""
    require(
        split in ("val", "test"), f"forecast.starts={split} must be val, test or a list of starts."
    )
    require(
        isinstance(data, Level),
        f"Only a store has a {split} split. Leave out forecast.source, or list forecast.starts.",
    )
    numbers, frames = Windows.of_split(data, split, steps).starts.T
    among = (
        data.trajectories
        if name is not None
        else [data.trajectories[n] for n in np.unique(numbers)]
    )
    trajectory = choose_trajectory(among, name)
    starts = frames[numbers == data.trajectories.index(trajectory)].tolist()
    require(starts, f"The trajectory {trajectory.name} has no {split} window of {steps} steps.")
    return trajectory.name, starts


def forecast_times(
    saved: SavedModel, begins: Sequence[ForecastStart], steps: int | None, times: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return the times (start, time) that are wanted, and those that the model must pass through.

    All starts have the same lead times: where their frames are uneven, whole typical steps.
    """
    if times is not None:
        times = [times] if isinstance(times, str) or not np.iterable(times) else list(times)
    each = [_from_one_start(saved, begin, steps, times) for begin in begins]
    starts, step = np.array([[begin.time] for begin in begins]), saved.scaling.time_step
    leads = [own - start for (_, own), start in zip(each, starts, strict=True)]
    if all(
        x.shape == leads[0].shape and abs(x - leads[0]).max() <= clock.SAME_TIME * step
        for x in leads
    ):
        return np.array([wanted for wanted, _ in each]), np.array([solved for _, solved in each])
    require(
        times is None,
        "With forecast.starts, forecast.times must be times since the start, not dates.",
    )
    even = starts + step * np.arange(1, 1 + len(leads[0]))
    require(
        not saved.model.needs_even_steps,
        f"{saved.model.settings.name} needs even steps, but these starts have uneven ones.",
    )
    return even, even


def _from_one_start(
    saved: SavedModel, begin: ForecastStart, steps: int | None, times: Iterable[Any] | None
) -> tuple[np.ndarray, np.ndarray]:
    step, schema = saved.scaling.time_step, saved.schema

    def frames(count: int) -> np.ndarray:
        return clock.following(begin.trajectory.times, begin.start, count, step, schema)

    if times is None:
        wanted = frames(steps or saved.horizon)
        return wanted, wanted
    wanted = clock.requested(times, begin.time, step, schema)
    if not saved.model.needs_even_steps:
        return wanted, wanted
    grid = frames(min(int(1.2 * (wanted[-1] - begin.time) / step) + 1, clock.MOST_STEPS))
    slack = clock.SAME_TIME * step
    chosen = np.searchsorted(grid, wanted - slack).clip(max=len(grid) - 1)
    require(
        np.abs(grid[chosen] - wanted).max() <= slack,
        f"{saved.model.settings.name} steps from frame to frame, every {step:g}, and cannot "
        "forecast between frames. Ask for whole steps, or use a continuous model.",
    )
    return grid[chosen], grid[: chosen[-1] + 1]
