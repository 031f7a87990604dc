"""Raw data as a level to score on. Its test split is what the model was not fitted to."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from data_prep.convert.raw import SourceTrajectory
from data_prep.io.errors import require
from data_prep.records import Frames, Level
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.forecasting.new_data import start_in_raw
from fen_dist.forecasting.source import Source
from fen_dist.forecasting.start import ForecastStart

log = logging.getLogger(__name__)

_FRAMES_AT_ONCE = 64


def unseen_level(
    saved: SavedModel, raws: Sequence[SourceTrajectory], nodes: float | None
) -> tuple[Level, list[Source]]:
    """Its training split, for the references, is the other frames; or all, if those are too few."""
    begins, trajectories = [start_in_raw(saved, raw, None, nodes) for raw in raws], []
    for begin in begins:
        own, seen = begin.trajectory, _frames_seen(saved, begin)
        values, count = _in_memory(own.values), len(own.times)
        splits = {"train": range(seen), "val": range(0), "test": range(seen, count)}
        observed = (~np.isnan(values)).sum(axis=(1, 2))
        forcing = _in_memory(own.forcing)
        trajectories.append(
            replace(own, splits=splits, values=values, forcing=forcing, observed=observed)
        )
    require(
        any(own.splits["test"] for own in trajectories),
        "The model was trained or validated on all of these times, so its scores would be too "
        "good. Pass later data, or no data to score a split of the run's own store.",
    )
    if seen := sum(len(own.splits["train"]) for own in trajectories):
        log.info("Left out %d frames that the model was trained or validated on.", seen)
    if max(len(own.splits["train"]) for own in trajectories) < 10 * saved.horizon:
        for own in trajectories:
            own.splits["train"] = range(len(own.times))
    level = Level("", "", "", saved.schema, saved.scaling, trajectories)
    return level, [begin.source for begin in begins]


def _frames_seen(saved: SavedModel, begin: ForecastStart) -> int:
    """Dates alone tell that of one dated record. Among simulations, the values must agree too."""
    times, spans = begin.trajectory.times, saved.trained_on
    one_record = saved.schema.calendar and len({span.name for span in spans}) == 1
    ends = [
        span.end for span in spans if one_record or span.is_in(times, begin.source, saved.schema)
    ]
    overlaps = any(span.first <= times[-1] for span in spans)
    return int(np.searchsorted(times, max(ends), "right")) if ends and overlaps else 0


def _in_memory(frames: Frames) -> np.ndarray:
    firsts = range(0, frames.shape[0], _FRAMES_AT_ONCE)
    return np.concatenate([frames[first : first + _FRAMES_AT_ONCE] for first in firsts])
