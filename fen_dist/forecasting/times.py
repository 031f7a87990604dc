"""The times of a forecast: its start, the frames that follow it, or those that were asked for."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from data_prep.calendars import DAY, EPOCH
from data_prep.errors import UserError, require
from data_prep.records import Schema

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
    rhythms = _rhythms(times[-1], step, schema.calendar)
    past = times[-4:]
    misses = [np.abs(x(np.arange(1 - len(past), 1)) - past).sum().round(6) for x in rhythms]
    return np.append(recorded, rhythms[np.argmin(misses)](np.arange(steps - len(recorded)) + 1))


def requested(asked: Iterable[Any], start: float, step: float, schema: Schema) -> np.ndarray:
    """Turn dates, and numbers or durations since `start`, into rising times."""

    def time(when: Any) -> float:
        if isinstance(when, timedelta | np.timedelta64):
            seconds = float(np.timedelta64(when) / np.timedelta64(1, "s"))
            return start + seconds / (DAY if schema.calendar else 1)
        if isinstance(when, Real) or not schema.calendar:
            return start + Schema((), ()).parse_time(when)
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


def _rhythms(
    last: float, step: float, calendar: str | None
) -> list[Callable[[np.ndarray], np.ndarray]]:
    """The ways in which frames may go on from `last`, the likeliest first: step to time."""

    def even(steps: np.ndarray) -> np.ndarray:
        return last + step * steps

    months = round(step / 30.44)
    if not calendar or not months or abs(step - 30.44 * months) > 2 + 0.45 * months:
        return [even]
    import cftime

    date = cftime.num2date(last, EPOCH, calendar)

    def first_days(offsets: np.ndarray) -> np.ndarray:
        years, numbers = np.divmod(12 * date.year + date.month - 1 + offsets, 12)
        pairs = zip(years.tolist(), numbers.tolist(), strict=True)
        days = [cftime.datetime(year, month + 1, 1, calendar=calendar) for year, month in pairs]
        return np.asarray(cftime.date2num(days, EPOCH, calendar), np.float64)

    def anchored(share: float) -> Callable[[np.ndarray], np.ndarray]:
        """Keep the distance from the month's start (0), middle (0.5) or end (1)."""

        def anchors(steps: np.ndarray) -> np.ndarray:
            return (1 - share) * first_days(months * steps) + share * first_days(months * steps + 1)

        return lambda steps: last + anchors(steps) - anchors(np.zeros(1, int))

    begin, end = first_days(np.arange(2))
    shares = (
        [1, 0, 0.5] if end - last <= 1 else [0.5, 0, 1] if 2 * last == begin + end else [0, 0.5, 1]
    )
    monthly = [anchored(share) for share in shares]
    return [even, *monthly] if step in (28, 30) else [*monthly, even]
