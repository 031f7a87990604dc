"""Times as float64: days since 1970-01-01 in a CF calendar, or plain numbers if undated."""

import re
from typing import Any

import numpy as np

from data_prep.io.errors import UserError, require

EPOCH = "days since 1970-01-01"
DAY = 86_400
YEAR = {
    "standard": 365.2425,
    "proleptic_gregorian": 365.2425,
    "julian": 365.25,
    "noleap": 365.0,
    "all_leap": 366.0,
    "360_day": 360.0,
}
GREGORIAN = ("standard", "proleptic_gregorian")
_ALIASES = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
_SECONDS = "seconds since 1970-01-01"
_ISO = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::([\d.]+))?)?Z?)?)?)?")


def decode(values: np.ndarray, units: str, calendar: str) -> tuple[np.ndarray, str | None]:
    """Return our times and their calendar for a time coordinate, as numbers or as dates."""
    import cftime

    values = np.ravel(values)
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s") / DAY, "standard"
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s"), None
    if values.dtype.kind in "OSU":
        calendar = _canonical(getattr(values[0], "calendar", calendar))
        return np.array([parse_time(value, calendar) for value in values]), calendar
    numbers = values.astype(np.float64)
    unit, since, origin = units.lower().partition(" since ")
    if not since or not origin.strip()[:1].isdigit():
        return numbers, None
    calendar, unit = _canonical(calendar), unit.strip()
    start = cftime.num2date(0, f"days since {origin.upper()}", calendar)
    if unit.rstrip("s") in ("month", "year"):
        return _months_after(start, numbers * (12 if unit[0] == "y" else 1)), calendar
    if unit.startswith("nanosecond"):
        scale = 1e-9
    else:
        later = cftime.num2date(1, f"{unit} since {origin.upper()}", calendar)
        scale = (later - start).total_seconds()
    seconds = numbers * scale + float(cftime.date2num(start, _SECONDS, calendar))
    # Fractions of days and hours are inexact; the same instant must be equal in every unit.
    return (np.round(seconds, 3) if scale > 1 else seconds) / DAY, calendar


def parse_time(when: Any, calendar: str | None) -> float:
    """Return our time for one date or, without a calendar, one number."""
    if calendar is None:
        try:
            return float(when)
        except (TypeError, ValueError):
            raise UserError(f"The data has no dates, so '{when}' must be a number.") from None
    import cftime

    if getattr(when, "tzinfo", None) is not None:
        when = (when - when.utcoffset()).replace(tzinfo=None)
    text = when.decode() if isinstance(when, bytes) else str(when)
    match = _ISO.fullmatch(text.strip().replace("_", " "))
    if match is None:
        raise UserError(f"'{text}' is not a date. Write it like 2018-01-31 or 2018-01-31T12:00.")
    year, month, day, hour, minute, second = match.groups()
    try:
        date = cftime.datetime(
            int(year), int(month or 1), int(day or 1), int(hour or 0), int(minute or 0),
            calendar=calendar,
        )  # fmt: skip
    except ValueError:
        raise UserError(f"The {calendar} calendar has no date {text}.") from None
    return (float(cftime.date2num(date, _SECONDS, calendar)) + float(second or 0)) / DAY


def to_dates(times: np.ndarray, calendar: str | None) -> np.ndarray:
    """Return datetime64 where the calendar allows, else cftime dates; undated times stay."""
    times = np.asarray(times, dtype=np.float64)
    if calendar is None:
        return times
    microseconds = np.round(times * DAY * 1e5).astype(np.int64) * 10
    reform = -141_427  # 1582-10-15, before which the standard calendar is Julian
    if calendar == "proleptic_gregorian" or (calendar == "standard" and np.all(times >= reform)):
        return microseconds.astype("datetime64[us]")
    import cftime

    return np.asarray(cftime.num2date(microseconds, "microseconds since 1970-01-01", calendar))


def format_time(time: float, calendar: str | None) -> str:
    if calendar is None:
        return f"{time:.10g}"
    text = str(to_dates(np.array([time]), calendar)[0]).replace("T", " ")
    return text.removesuffix(".000000").removesuffix(" 00:00:00")


def day_of_year(times: np.ndarray, calendar: Any) -> np.ndarray:
    """Return each time's calendar day, from 0 to 364; 29 February counts as the 28th."""
    import cftime

    days, index = np.unique(np.floor(np.asarray(times, np.float64) + 1e-9), return_inverse=True)
    found = [
        date.dayofyr - 1 - (date.dayofyr > 59 and cftime.is_leap_year(date.year, calendar))
        for date in cftime.num2date(days, EPOCH, calendar)
    ]
    return np.array(found, np.int64)[index]


def _canonical(calendar: str) -> str:
    name = calendar.strip().lower() or "standard"
    name = _ALIASES.get(name, name)
    require(name in YEAR, f"The calendar '{calendar}' is not one of {', '.join(YEAR)}.")
    return name


def _months_after(start: Any, months: np.ndarray) -> np.ndarray:
    """Months differ in length, so interpolate between whole ones."""
    import cftime

    whole = np.arange(np.floor(months.min()), np.floor(months.max()) + 2).astype(int)
    dates = [
        start.replace(year=start.year + index // 12, month=index % 12 + 1, day=1)
        for index in whole + start.month - 1
    ]
    return np.interp(months, whole, cftime.date2num(dates, EPOCH, start.calendar)) + start.day - 1
