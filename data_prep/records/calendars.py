"""Times as float64: days since 1970-01-01 in a CF calendar, or plain numbers if undated."""

import re
from typing import Any

import numpy as np

from data_prep.io.errors import UserError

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
SECONDS = "seconds since 1970-01-01"
ISO_DATE = re.compile(
    r"(-?\d{1,4}(?=-)|\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ]+(\d\d?)(?::(\d\d?)(?::([\d.]+))?)?)?)?)?"
)
# Those of RFC 822, and others that mean the same everywhere.
_ZONES = {
    "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1,
    "MESZ": 2, "EET": 2, "EEST": 3, "JST": 9, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7,
    "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10,
}  # fmt: skip
_ZONE = re.compile(
    rf"(?i)(?:(?<![a-z])({'|'.join(_ZONES)})|(?<=:\d\d)|(?<=\.\d)|(?<=\.\d{{3}})|(?<= ))"
    r" *(?:([+-])(\d\d?):?(\d\d)?)?$"
)


def split_zone(text: str) -> tuple[str, float]:
    """Return a date without the time zone at its end, and that zone's seconds ahead of UTC.

    `UTC+1` is an hour ahead. pandas and POSIX take it for an hour behind.
    """
    match = _ZONE.search(text := text.strip())
    if match is None:
        return text, 0
    name, sign, hours, minutes = match.groups()
    offset = (int(hours or 0) + int(minutes or 0) / 60) * (-1 if sign == "-" else 1)
    return text[: match.start()].strip(), 3600 * (_ZONES[(name or "Z").upper()] + offset)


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
    plain, offset = split_zone(text.replace("_", " "))
    if (match := ISO_DATE.fullmatch(plain)) is None:
        raise UserError(f"'{text}' is not a date. Write it like 2018-01-31 or 2018-01-31T12:00.")
    year, month, day, hour, minute, second = match.groups()
    try:
        date = cftime.datetime(
            int(year), int(month or 1), int(day or 1), int(hour or 0), int(minute or 0),
            calendar=calendar,
        )  # fmt: skip
    except ValueError:
        raise UserError(f"The {calendar} calendar has no date {text}.") from None
    return (float(cftime.date2num(date, SECONDS, calendar)) + float(second or 0) - offset) / DAY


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
