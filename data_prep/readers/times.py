"""Read a time coordinate: CF units in any calendar, dates as text, or dates as digits."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import cftime
import numpy as np
import pandas as pd

from data_prep.io.errors import UserError, require
from data_prep.records import DAY, EPOCH, conversion, parse_time
from data_prep.records.calendars import ISO_DATE, SECONDS, YEAR, split_zone
from data_prep.records.units import is_unit

_ALIASES = {
    **dict.fromkeys(("", "gregorian", "mixed", "utc", "tai"), "standard"),
    **dict.fromkeys(("iso8601", "proleptic"), "proleptic_gregorian"),
    **dict.fromkeys(("365", "noleaps"), "noleap"),
    "366": "all_leap",
    "360": "360_day",
    **{name.replace("_", ""): name for name in YEAR},
}
_DIGITS = {6: "%Y%m", 7: "%Y%j", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def decode_times(values: np.ndarray, units: str, calendar: str) -> tuple[np.ndarray, str | None]:
    """Return our times and their calendar for a time coordinate, as numbers or as dates."""
    values = np.ravel(values)
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s") / DAY, "standard"
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s"), None
    if values.dtype.kind in "OSU":
        calendar = _canonical(getattr(values[0], "calendar", calendar))
        return np.array([_parse_written(value, calendar) for value in values]), calendar
    numbers = values.astype(np.float64)
    if calendar.lower() == "none":
        return numbers, None
    unit, since, origin = re.sub(r"\s*[!#].*", "", units).lower().partition(" since ")
    if not since or not re.search(r"\d{4}|\d-\d", origin):
        return _from_digits(numbers, units, calendar)
    calendar, unit = _canonical(calendar), unit.strip()
    start = _parse_written(origin.strip().upper(), calendar)
    if unit.rstrip("s") in ("month", "year"):
        return _months_after(start, numbers * (12 if unit[0] == "y" else 1), calendar), calendar
    if (change := conversion(unit, "s")) is None:
        raise UserError(f"The time unit '{units}' counts '{unit}', which is no length of time.")
    seconds = numbers * change[0] + round(start * DAY, 3)
    # Fractions of days and hours are inexact; the same instant must be equal in every unit.
    return (np.round(seconds, 3) if change[0] > 1 else seconds) / DAY, calendar


def from_format(numbers: np.ndarray, spelling: str, calendar: str) -> np.ndarray | None:
    """Return the times that numbers such as 20200131.25 spell, or None if one spells no date.

    A fraction is one of the last part of the `strftime` spelling.
    """
    whole, index = np.unique(np.floor(numbers), return_inverse=True)
    width = len(datetime(2000, 1, 1).strftime(spelling))
    try:
        texts = [f"{number:0{width}.0f}" for number in whole]
        dates = [_strptime(text, spelling, calendar) for text in texts]
    except ValueError:
        return None
    seconds = np.asarray(cftime.date2num(dates, SECONDS, calendar), np.float64)[index]
    last = {"Y": YEAR[calendar] * DAY, "m": YEAR[calendar] * DAY / 12, "H": 3600, "M": 60, "S": 1}
    seconds += numbers % 1 * last.get(spelling[-1], DAY)
    return np.round(seconds, 3 if spelling[-1] == "S" else 0) / DAY


def _strptime(text: str, spelling: str, calendar: str) -> Any:
    """Python's own knows no 30 February."""
    parts, rest = {"m": 1, "d": 1, "j": 1, "H": 0, "M": 0, "S": 0}, text
    for code in spelling.split("%")[1:]:
        size = {"Y": 4, "j": 3}.get(code, 2)
        parts[code], rest = int(rest[:size]), rest[size:]
    if rest or "Y" not in parts or not 1 <= parts["j"] <= 366:
        raise ValueError(text)
    day = cftime.datetime(parts["Y"], parts["m"], parts["d"], calendar=calendar)
    if parts["H"] > 24 or max(parts["M"], parts["S"]) > 59:
        raise ValueError(text)
    return day + timedelta(parts["j"] - 1, parts["S"], minutes=parts["M"], hours=parts["H"])


def _from_digits(numbers: np.ndarray, units: str, calendar: str) -> tuple[np.ndarray, str | None]:
    """Read dates written as digits, if the units say so or all the numbers spell one."""
    stated = re.search(r"%Y[%mdjHMS]*", units)
    spelling = stated[0].removesuffix("%") if stated else None
    if letters := re.search(r"(?i)yyyy[mdhs]+", units.replace("-", "")):
        spelling = _DIGITS.get(len(letters[0]))
    declared = spelling is not None
    if not declared and not is_unit(units) and numbers.min() > 0:
        count = len(f"{np.floor(numbers.max()):.0f}")
        years = numbers // 10 ** (count - 4)
        # Few numbers of six or seven digits are more likely a solver's steps.
        if years.min() >= 1800 and years.max() < 2200 and (count > 7 or len(numbers) > 3):
            spelling = _DIGITS.get(count)
    times = from_format(numbers, spelling, calendar := _canonical(calendar)) if spelling else None
    require(times is not None or not declared, f"Not all times are dates written as '{units}'.")
    return (numbers, None) if times is None else (times, calendar)


def _parse_written(when: Any, calendar: str) -> float:
    """Like `parse_time`, but in any spelling that pandas knows, as xarray reads an epoch."""
    if not isinstance(when, str | bytes):
        return parse_time(when, calendar)
    text = (when.decode() if isinstance(when, bytes) else when).replace("_", " ")
    text, offset = split_zone(re.sub(r"(:\d\d(?:\.\d*)?) (\d\d?:\d\d)$", r"\1 +\2", text.strip()))
    if not ISO_DATE.fullmatch(text):
        with suppress(ValueError):
            text = pd.Timestamp(text).isoformat()
    return (round(parse_time(text, calendar) * DAY, 3) - offset) / DAY


def _canonical(calendar: str) -> str:
    name = _ALIASES.get(re.sub(r"[\W_]|days?$", "", calendar.lower()))
    if name is None:
        raise UserError(f"The calendar '{calendar}' is not one of {', '.join(YEAR)}.")
    return name


def _months_after(origin: float, months: np.ndarray, calendar: Any) -> np.ndarray:
    """Months differ in length, so interpolate between whole ones."""
    start = cftime.num2date(origin, EPOCH, calendar)
    whole = np.arange(np.floor(months.min()), np.floor(months.max()) + 2).astype(int)
    dates = [
        start.replace(year=start.year + index // 12, month=index % 12 + 1, day=1)
        for index in whole + start.month - 1
    ]
    return np.interp(months, whole, cftime.date2num(dates, EPOCH, start.calendar)) + start.day - 1


def rounded(times: np.ndarray, step: str | float | None, calendar: str | None) -> np.ndarray:
    """Move times to the nearest multiple of `data.round_time`."""
    if step is None:
        return times
    if calendar is None:
        require(
            not isinstance(step, str),
            f"The data has no dates, so data.round_time={step} must be a number.",
        )
        return np.floor(times / float(step) + 0.5) * float(step)
    change = conversion(step, "s") if isinstance(step, str) else (step * DAY, 0)
    if change is None:
        raise UserError(f"data.round_time={step} is no length of time, such as 1h, 10min or 1day.")
    return np.floor(np.round(times * DAY, 3) / change[0] + 0.5) * change[0] / DAY
