"""Where a forecast begins: a trajectory on a mesh, and its start frame."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from data_prep.io.errors import UserError, listing, require
from data_prep.records import Frames, Level, Schema, Trajectory
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.forecasting.source import Source
from fen_dist.forecasting.times import SAME_TIME, find_frame

if TYPE_CHECKING:
    from data_prep.convert.raw import SourceTrajectory

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ForecastStart:
    trajectory: Trajectory
    start: int
    source: Source

    @classmethod
    def in_store(cls, saved: SavedModel, level: Level, name: int | str | None, when: Any) -> Self:
        from data_prep.store import StoredSources

        saved.check_fits(level.schema, level.store)
        trajectory = choose_trajectory(level.trajectories, name)
        source = Source.in_store(StoredSources(level), level.trajectories.index(trajectory))
        values, fixed = trajectory.values, trajectory.mesh.fixed
        return cls(
            trajectory, start_frame(when, trajectory.times, values, fixed, level.schema), source
        )

    def moved(self, when: Any, schema: Schema) -> Self:
        """Return another start in the same trajectory."""
        own = self.trajectory
        return replace(self, start=start_frame(when, own.times, own.values, own.mesh.fixed, schema))

    @property
    def time(self) -> float:
        return float(self.trajectory.times[self.start])

    def warn_if_early(self, saved: SavedModel) -> None:
        """A surrogate of many simulations is meant to start from their first frame."""
        is_surrogate = len({span.name for span in saved.trained_on}) > 1
        context = saved.model.context
        if self.start + 1 < context and not is_surrogate:
            log.warning(
                "The model reads up to %d frames but has only %d. Earlier frames would give a "
                "better forecast.",
                *(context, self.start + 1),
            )

    def check_known(self, times: np.ndarray, saved: SavedModel) -> None:
        """Refuse a forecast to `times` that would have to guess forcing or prescribed values."""
        schema, trajectory = saved.schema, self.trajectory
        needed: list[tuple[str, Frames, int, Any]] = [
            (name, trajectory.forcing, column, slice(None))
            for column, name in enumerate(schema.forcing)
        ]
        if saved.model.settings.prescribed:
            needed += [
                (f"{name} at the fixed nodes", trajectory.values, column, fixed)
                for column, name in enumerate(schema.variables)
                if (fixed := trajectory.mesh.fixed[:, column]).any()
            ]
        last = int(
            np.searchsorted(trajectory.times, times[-1] - SAME_TIME * saved.scaling.time_step)
        )
        missing = [
            name
            for name, frames, column, nodes in needed
            if any(np.isnan(frames[i : i + 1][:, nodes, column]).all() for i in (self.start, last))
        ]
        require(
            not missing,
            f"The model needs {', '.join(missing)} from {schema.format_time(self.time)} to "
            f"{schema.format_time(times[-1])}, and the data does not cover that. Add files with "
            "those values to forecast.source, or choose an earlier forecast.start or fewer steps.",
        )


T = TypeVar("T", Trajectory, "SourceTrajectory")


def choose_trajectory(trajectories: Sequence[T], name: int | str | None) -> T:
    names = [trajectory.name for trajectory in trajectories]
    if name is None:
        if len(names) > 1:
            log.info("Of %d trajectories, this is the last: %s.", len(names), names[-1])
        return trajectories[-1]
    if str(name) in names:
        return trajectories[names.index(str(name))]
    if isinstance(name, int) and -len(names) <= name < len(names):
        return trajectories[name]
    raise UserError(f"forecast.trajectory={name} is not among the {len(names)}: {listing(names)}.")


def start_frame(
    when: Any, times: np.ndarray, values: Frames, fixed: np.ndarray, schema: Schema
) -> int:
    """The frame that `when` names, by default the last in which each variable has a free value."""

    def lacking(frame: int) -> list[str]:
        seen = (~np.isnan(values[frame : frame + 1][0]) & ~fixed).any(axis=0) | fixed.all(axis=0)
        return [name for name, known in zip(schema.variables, seen, strict=True) if not known]

    if when is None:
        for frame in reversed(range(len(times))):
            if not lacking(frame):
                return frame
        raise UserError(
            f"No frame has values of all of {', '.join(schema.variables)}. Check the files, or "
            "choose a frame that has some with forecast.start."
        )
    frame = find_frame(when, times, schema)
    missing, date = lacking(frame), schema.format_time(times[frame])
    require(
        len(missing) < len(schema.variables),
        f"The frame at {date} has no values. Choose another forecast.start.",
    )
    if missing:
        log.warning("The frame at %s lacks %s; earlier values stand in.", date, ", ".join(missing))
    return frame
