"""Dates as people write them. What is ambiguous is refused, not guessed."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from data_prep.io.errors import UserError, require
from data_prep.readers import names
from data_prep.readers.tables.columns import name_and_unit
from data_prep.readers.tables.numbers import NUMBER, distinct, read_numbers
from data_prep.readers.tables.sheets import Sheet
from data_prep.readers.times import decode_times
from data_prep.records import DAY
from data_prep.records.calendars import split_zone
from data_prep.settings import DataSettings

_DAY_MONTH_YEAR = r"^(\d\d?)([./-])(\d\d?)[./-](\d{4}|\d\d)\b,?(.*)$"


def time_columns(sheet: Sheet, settings: DataSettings) -> list[str]:
    """Return the columns that spell the time together: one, a date and a clock, or its parts."""
    given = [names.find([name], sheet.columns) for name in settings.time_names]
    if len(given) > 1 or None in given:
        return [] if None in given else [str(name) for name in given]
    # "Datum" is a date in German, and a reference surface in geodesy.
    usual = [name for name in sheet.columns if names.find(names.TIME[:-1], [name])]
    dated = [
        name
        for name in usual
        if any(re.search(r"^\W*\d|\d{4}", cell) for cell in _first_cells(sheet, name))
    ]
    main = given[0] if given else names.find(names.TIME[:-1], dated)
    undated = main is None or (
        not given and names.find(names.CLOCK, [main]) and not _has_dates(sheet, main)
    )
    if undated and (parts := _date_parts(sheet)):
        return parts + ([main] if main and len(parts) <= 3 else [])
    alone = [names.find([name], sheet.columns) for name in ("year", "day", "hour", "t")]
    main = main or next(filter(None, [*alone, *usual[:1]]), None)
    if main is None:
        return []
    suffix = re.fullmatch(r"(?:date|datum)(.*)", names.key(main))
    others = [name for name in sheet.columns if name != main]
    clock = suffix and names.find([name + suffix[1] for name in names.CLOCK], others)
    has_clock = (
        sheet.rows[main].astype(str).str.contains(r"(?:[1-9]\d?|0[1-9]):\d|:[1-9]|:0[1-9]").any()
        if clock
        else False
    )
    return [main, clock] if clock and not has_clock else [main]


def _has_dates(sheet: Sheet, column: str) -> bool:
    cells = _first_cells(sheet, column)
    return not all(re.fullmatch(r"\d\d?:\d\d(?::\d\d)?|\d{1,4}", cell) for cell in cells)


def _first_cells(sheet: Sheet, column: str) -> list[str]:
    return [str(cell) for cell in sheet.rows[column].array[:50].tolist()]


def _date_parts(sheet: Sheet) -> list[str]:
    """A part with a short name, which may mean something else, must follow the part before it."""
    found, columns = [names.find(names.DATE_PARTS[0], sheet.columns)], sheet.columns
    day = names.find(names.DAY_OF_YEAR, columns)
    later = list(names.DATE_PARTS[1:])
    if day and not names.find(["month", "mo"], columns):
        found, later = [*found, day], later[2:]
    for usual in later:
        following = columns[columns.index(found[-1]) + 1 :][:1] if found[-1] else []
        found.append(found[-1] and (names.find(usual[:1], columns) or names.find(usual, following)))
    return [name for name in found if name] if all(found[:2]) else []


def read_times(sheet: Sheet, settings: DataSettings) -> tuple[np.ndarray, str | None]:
    """Return each row's time in UTC, and the calendar."""
    first, *others = time_columns(sheet, settings)
    zone = names.find(names.ZONE, others or sheet.columns) or names.find(names.ZONE, sheet.columns)
    others = [name for name in others if name != zone]
    sample = str(sheet.rows[first].iloc[0])
    spelling, own_zone = settings.date_format or "", split_zone(sample)[0] != sample
    is_year = re.fullmatch(r"\d{1,4}(\.0)?", sample)
    if not others:
        times, calendar = _one_column(sheet, first, settings)
    elif "%H" in spelling or (spelling and is_year):
        text = [sheet.rows[name].astype(str) for name in (first, *others)]
        if re.search(r"%H:%M", spelling) and len(others) == 1:
            text[1] = text[1].mask(text[1].str.isdigit(), text[1].str.zfill(2) + ":00")
        joined = text[0].str.cat(text[1:], sep=" ").to_frame(first)
        times, calendar = _one_column(replace(sheet, rows=joined), first, settings)
    else:
        count = 0 if not is_year else 1 if names.find(names.DAY_OF_YEAR, others[:1]) else 2
        times, calendar = (
            _from_parts(sheet, [first, *others[:count]], settings)
            if count
            else _one_column(sheet, first, settings)
        )
        require(calendar, f"{sheet.where(first, sheet.rows.index[0])}, which is not a date.")
        seconds = np.round(times * DAY, 3) + _clock(sheet, others[count:], settings)
        times = seconds / DAY
    # A day without a clock is the same day in any zone.
    if (
        calendar
        and not own_zone
        and not re.search("utc|gmt", names.key(first))
        and (times % 1).any()
    ):
        times = (
            np.round(times * DAY, 3) - _zone_offsets(sheet, [first, *others], zone, times)
        ) / DAY
    return times, calendar


def _from_parts(
    sheet: Sheet, columns: list[str], settings: DataSettings
) -> tuple[np.ndarray, str | None]:
    """The year, and the month and day or else the day of the year."""
    year, second, *day = (
        read_numbers(sheet, name, replace(settings, missing=[])) for name in columns
    )
    require(
        not (year < 100).all(),
        f"In {sheet.path}, {columns[0]} holds years of two digits. Give the spelling of all the "
        "time columns, with spaces between them, such as data.date_format='%y %m %d %H'.",
    )
    by_day = bool(names.find(names.DAY_OF_YEAR, columns[1:2]))
    parts = {"year": year, "month": 1 if by_day else second, "day": day[0] if day else 1}
    dates = pd.to_datetime(pd.DataFrame(parts), errors="coerce")
    if (bad := dates.isna().to_numpy() | np.isnan(second)).any():
        line = sheet.rows.index[bad][0]
        raise UserError(
            f"{sheet.where(columns[1], line)}, which makes no date. List the columns in data.time "
            "from the year down."
        )
    times, calendar = decode_times(dates.to_numpy(), "", "")
    return times + (second - 1 if by_day else 0), calendar


def _clock(sheet: Sheet, columns: list[str], settings: DataSettings) -> np.ndarray | float:
    """Return seconds since midnight, from hours, minutes and seconds, or from 06:30 or 0630."""
    seconds: np.ndarray | float = 0.0
    for column, unit in zip(columns, (3600, 60, 1), strict=False):
        codes, text = distinct(sheet.rows[column], replace(settings, missing=[]))
        own = pd.to_numeric(text, errors="coerce").astype(np.float64)
        if unit == 3600 and (own.max() > 24 or text.str.fullmatch(r"\d{4}").all()):
            own = own // 100 + own % 100 / 60
        if own.isna().any():
            written = _written_out("1970-01-01 " + text.str.replace(r"^24:", "00:", regex=True))
            own = (
                written - pd.Timestamp(0, tz="UTC")
            ).dt.total_seconds() / unit + 24 * text.str.startswith("24:")
        if (bad := own.isna().to_numpy()[codes] | (text == "").to_numpy(bool)[codes]).any():
            raise UserError(
                f"{sheet.where(column, sheet.rows.index[bad][0])}, which is no time of day."
            )
        seconds = seconds + np.round(unit * own.to_numpy(np.float64), 3)[codes]
    return seconds


def _zone_offsets(
    sheet: Sheet, columns: list[str], zone: str | None, times: np.ndarray
) -> np.ndarray | float:
    """Return the seconds by which local times are ahead, as a column or the header says."""
    if zone is None:
        stated = (sheet.units.get(name) or name.rstrip(")] ") for name in columns)
        return next(
            filter(None, (split_zone(re.sub(r"[(\[_]", " ", text))[1] for text in stated)), 0
        )
    offsets = np.zeros(len(times))
    for name, rows in sheet.rows.groupby(sheet.rows[zone].astype(str)).indices.items():
        rest, offsets[rows] = split_zone(re.sub(r"^(?=\d)", "+", name).join(["0:00 ", ""]))
        if rest == "0:00":
            continue
        local = pd.to_datetime(np.round(times[rows] * DAY), unit="s")
        try:
            offsets[rows] = (local - local.tz_localize(name).tz_convert(None)).total_seconds()
        except (KeyError, ValueError) as error:
            raise UserError(
                f"{sheet.where(zone, sheet.rows.index[rows[0]])}, in which not every time is known "
                f"({error}). Give offsets such as +01:00, or times in UTC."
            ) from None
    return offsets


def _one_column(sheet: Sheet, column: str, settings: DataSettings) -> tuple[np.ndarray, str | None]:
    cells, unit = sheet.rows[column], name_and_unit(column, sheet)[1]
    settings = replace(settings, missing=[])  # 99 may mark a missing value, and be a time too.
    if pd.api.types.is_datetime64_any_dtype(cells):
        codes, dates = np.arange(len(cells)), pd.to_datetime(cells, utc=True)
    else:
        codes, text = distinct(cells, settings)
        dates = _dates(sheet, column, text, settings)
        if dates is None:
            values = read_numbers(sheet, column, settings)
            if len(bad := cells.index[~np.isfinite(values)]):
                raise UserError(f"{sheet.where(column, bad[0])}, but every row needs a time.")
            times, calendar = decode_times(values, unit or settings.units.get("time", ""), "")
            return (times, calendar) if calendar else _counted_dates(column, values)
    if len(lines := cells.index[dates.isna().to_numpy()[codes]]):
        raise UserError(
            f"{sheet.where(column, lines[0])}, which is not a date. Correct it, or give the "
            "spelling, such as data.date_format='%d/%m/%Y %H:%M'."
        )
    return decode_times(dates.dt.tz_localize(None).to_numpy()[codes], "", "")


def _dates(sheet: Sheet, column: str, text: pd.Series, settings: DataSettings) -> pd.Series | None:
    """Return the dates, NaT where a cell is none; None if the column holds plain numbers."""
    if settings.date_format is not None:
        return pd.to_datetime(text, format=settings.date_format, utc=True, errors="coerce")
    if text.str.match(r"\d{4}-\d\d-").all():
        return _written_out(text)
    filled = text[text != ""]
    if filled.str.replace(",", ".").str.fullmatch(NUMBER).all():
        return None

    parts = text[text.str.match(_DAY_MONTH_YEAR)].str.extract(_DAY_MONTH_YEAR)
    if len(parts):
        first, second = parts[0].astype(int), parts[2].astype(int)
        day_first = (first > 12).any() or (parts[1] == ".").all()
        month_first = (second > 12).any()
        unclear = day_first == month_first and (first != second).any()
        if unclear or (parts[3].str.len() == 2).any():
            example = text[(first != second).idxmax()]
            raise UserError(
                f"In {sheet.path}, dates such as '{example}' do not show which part is the day, "
                "the month and the year. Give the spelling, such as data.date_format=%d/%m/%Y "
                "or data.date_format=%m/%d/%y."
            )
        day, month = (parts[0], parts[2]) if day_first else (parts[2], parts[0])
        text = text.copy()
        text[parts.index] = parts[3] + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]
    # Without a year, pandas would take today's.
    return _written_out(text.where(text.str.contains(r"\d{4}|\d-[A-Za-z]{3}-\d\d"), ""))


def _written_out(text: pd.Series) -> pd.Series:
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if not dates.isna().any():
        return dates
    plain, offsets = zip(*map(split_zone, text), strict=True)
    # A zone that is still there is unknown, and pandas would ignore it.
    known = [
        x if not re.search(r"\d:\d\d\s*(?![AaPp]\.?[Mm]\b)[A-Za-z]{2,}\S*$", x) else ""
        for x in plain
    ]
    dates = pd.to_datetime(pd.Series(known, text.index), format="mixed", utc=True, errors="coerce")
    return dates - pd.to_timedelta(np.array(offsets), "s")


def _counted_dates(column: str, values: np.ndarray) -> tuple[np.ndarray, str | None]:
    """A column that calls itself a date may count spreadsheet days, or Unix time."""
    if names.find(("date", "datetime", "timestamp", "datum", "unix_time", "epoch"), [column]):
        for low, high, units in (
            (1e4, 8e4, "days since 1899-12-30"),
            (1e8, 5e9, "seconds since 1970-01-01"),
            (1e11, 5e12, "milliseconds since 1970-01-01"),
            (1e14, 5e15, "microseconds since 1970-01-01"),
            (1e17, 5e18, "nanoseconds since 1970-01-01"),
        ):
            if low < values.min() and values.max() < high:
                seconds = np.round(values * DAY) / DAY
                return decode_times(seconds if low == 1e4 else values, units, "")
    return values, None
