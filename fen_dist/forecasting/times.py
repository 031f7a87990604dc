"""The times of a forecast: its start, the frames that follow it, or those that were asked for."""

from collections.abc import Iterable
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import cftime
import numpy as np
import xarray as xr

from data_prep.io.errors import UserError, require
from data_prep.records import DAY, EPOCH, Schema, parse_time

MOST_STEPS = 100_000
SAME_TIME = 1e-4
"""In frame steps."""


def find_frame(when: Any, times: np.ndarray, schema: Schema) -> int:
    """Return the frame with this number, date or time. A date alone finds that day's only frame."""
    span = f"from {schema.format_time(times[0])} to {schema.format_time(times[-1])}"
    if isinstance(when, Integral):
        require(
            -len(times) <= int(when) < len(times),
            f"forecast.start={when} is no frame's number: there are {len(times)} frames, {span}.",
        )
        return int(when) % len(times)
    time = schema.parse_time(when)
    nearest = int(np.abs(times - time).argmin())
    if abs(times[nearest] - time) <= SAME_TIME * np.diff(times).min(initial=1):
        return nearest
    that_day = np.flatnonzero(np.floor(times) == time)
    require(
        schema.calendar and len(that_day) == 1,
        f"There is no frame at forecast.start={when}. The nearest is at "
        f"{schema.format_time(times[nearest])}; they run {span}.",
    )
    return int(that_day[0])


def following(times: np.ndarray, start: int, steps: int, step: float, schema: Schema) -> np.ndarray:
    """The times of the `steps` frames after `start`; past the last frame, its rhythm goes on."""
    require(steps <= MOST_STEPS, f"{steps:,} steps are more than the limit of {MOST_STEPS:,}.")
    recorded = times[start + 1 : start + 1 + steps]
    if len(recorded) == steps:
        return recorded
    past = times[-4:]
    numbers = np.arange(1 - len(past), 1 + steps - len(recorded))
    rhythms = _continuations(times[-1], numbers, step, schema.calendar)
    best = min(rhythms, key=lambda rhythm: np.abs(rhythm[: len(past)] - past).sum().round(6))
    return np.append(recorded, best[len(past) :])


def requested(asked: Iterable[Any], start: float, step: float, schema: Schema) -> np.ndarray:
    """Turn dates, and numbers or durations since `start`, into rising times."""

    def time(when: Any) -> float:
        if isinstance(when, timedelta | np.timedelta64):
            seconds = float(np.timedelta64(when) / np.timedelta64(1, "s"))
            return start + seconds / (DAY if schema.calendar else 1)
        if isinstance(when, Real) or not schema.calendar:
            return start + parse_time(when, None)
        return schema.parse_time(when)

    times = np.unique([time(when) for when in asked])
    require(len(times), "forecast.times is empty. Give at least one time.")
    require(
        times[0] > start and np.isfinite(times).all(),
        f"forecast.times must all lie after the start frame, {schema.format_time(start)}. "
        "Numbers count from it.",
    )
    if times[-1] - start > MOST_STEPS * step:
        raise UserError(
            f"forecast.times reaches {(times[-1] - start) / step:,.0f} steps ahead; the limit is "
            f"{MOST_STEPS:,}. Numbers count from the start frame."
        )
    return times


def _continuations(
    last: float, steps: np.ndarray, step: float, calendar: str | None
) -> list[np.ndarray]:
    """Return the times at `steps` frames from `last` in each rhythm, the likeliest first."""
    even, months = last + step * steps, round(step / 30.44)
    if not calendar or not months or abs(step - 30.44 * months) > 2 + 0.45 * months:
        return [even]
    month = cftime.num2date(last, EPOCH, calendar).strftime("%Y-%m")
    options: dict[str, Any] = {"freq": "MS", "calendar": calendar, "use_cftime": True}
    before = xr.date_range(end=month, periods=1 - months * steps[0], **options)
    firsts = xr.date_range(before[0], periods=months * (len(steps) - 1) + 2, **options)
    days = cftime.date2num(list(firsts), EPOCH, calendar)
    # Monthly frames keep their distance from the month's start, its middle or its end.
    starts, ends, now = days[:-1:months], days[1::months], -steps[0]
    anchors = [starts, (starts + ends) / 2, ends]
    anchors.sort(key=lambda anchor: abs(last - anchor[now]) > 1)
    monthly = [last + anchor - anchor[now] for anchor in anchors]
    return [even, *monthly] if step in (28, 30) else [*monthly, even]
