"""Dates as people write them. What is ambiguous is refused, not guessed."""

import numpy as np
import pandas as pd

from data_prep.io.errors import UserError
from data_prep.readers import names
from data_prep.readers.tables.numbers import NUMBER, distinct, read_numbers
from data_prep.readers.tables.sheets import Sheet
from data_prep.records import calendars
from data_prep.settings import DataSettings

_DAY_MONTH_YEAR = r"^(\d\d?)([./-])(\d\d?)[./-](\d{4}|\d\d)\b,?(.*)$"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def times(sheet: Sheet, column: str, settings: DataSettings) -> tuple[np.ndarray, str | None]:
    """Return a column of dates or plain numbers as our times, and their calendar."""
    cells = sheet.rows[column]
    if pd.api.types.is_datetime64_any_dtype(cells):
        codes, dates = np.arange(len(cells)), pd.to_datetime(cells, utc=True)
    else:
        codes, text = distinct(cells, settings)
        dates = _dates(sheet, column, text, settings)
        if dates is None:
            values = read_numbers(sheet, column, settings)
            if len(bad := cells.index[~np.isfinite(values)]):
                raise UserError(f"{sheet.where(column, bad[0])}, but every row needs a time.")
            return _counted_dates(column, values)
    if len(lines := cells.index[dates.isna().to_numpy()[codes]]):
        raise UserError(
            f"{sheet.where(column, lines[0])}, which is not a date. Correct it, or give the "
            "spelling, such as data.date_format='%d/%m/%Y %H:%M'."
        )
    return calendars.decode(dates.dt.tz_localize(None).to_numpy()[codes], "", "")


def _dates(sheet: Sheet, column: str, text: pd.Series, settings: DataSettings) -> pd.Series | None:
    """Return the dates, NaT where a cell is none; None if the column holds plain numbers."""
    if settings.date_format is not None:
        return pd.to_datetime(text, format=settings.date_format, utc=True, errors="coerce")
    if text.str.match(r"\d{4}-\d\d-").all():
        return _written_out(text)
    filled = text[text != ""]
    if filled.str.replace(",", ".").str.fullmatch(NUMBER).all():
        spelling = _COMPACT.get(filled.str.len().max()) if filled.str.len().nunique() == 1 else None
        if spelling is None or not filled.str.fullmatch(r"(?:1[89]|2[01])\d+").all():
            return None
        dates = pd.to_datetime(text, format=spelling, utc=True, errors="coerce")
        return dates if dates.notna().mean() > 0.9 else None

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
    if dates.isna().any():
        dates = pd.to_datetime(text, format="mixed", utc=True, errors="coerce")
    return dates


def _counted_dates(column: str, values: np.ndarray) -> tuple[np.ndarray, str | None]:
    """A column that calls itself a date may count spreadsheet days, or Unix time."""
    if names.find(("date", "datetime", "timestamp", "datum"), [column]):
        for low, high, units in (
            (1e4, 8e4, "days since 1899-12-30"),
            (1e8, 5e9, "seconds since 1970-01-01"),
            (1e11, 5e12, "milliseconds since 1970-01-01"),
        ):
            if low < values.min() and values.max() < high:
                rounded = np.round(values * calendars.DAY) / calendars.DAY
                return calendars.decode(rounded if low == 1e4 else values, units, "")
    return values, None
