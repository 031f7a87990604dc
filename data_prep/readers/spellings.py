"""Numbers, angles and dates as people write them. What is ambiguous is refused, not guessed."""

import re

import numpy as np
import pandas as pd

from data_prep import calendars
from data_prep.errors import UserError
from data_prep.readers import names
from data_prep.readers.sheets import Sheet
from data_prep.settings import DataSettings

_MISSING = ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "--", "?")
_NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[iI]nf)"
_ANGLE = re.compile(
    r"""([+-]?)([\d.]+)\s*[°º]?\s*(?:([\d.]+)\s*['\u2032]\s*(?:([\d.]+)\s*["\u2033']*)?)?\s*([NSEW]?)"""
)
_DAY_MONTH_YEAR = r"^(\d\d?)([./-])(\d\d?)[./-](\d{4}|\d\d)\b,?(.*)$"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class NotNumbersError(UserError):
    """A column holds text; `partly` says whether it holds numbers too."""

    partly = False


def numbers(sheet: Sheet, column: str, settings: DataSettings) -> np.ndarray:
    """Return a column as float64, NaN where missing."""
    cells = sheet.rows[column]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(np.float64, na_value=np.nan)
    codes, text = _distinct(cells, settings)
    text = text.str.replace("\u2212", "-")
    text = text.str.replace("(\\d)[ '\u00a0\u202f\u2019](\\d{3})", r"\1\2", regex=True)
    text = text.str.replace("(\\d)[ '\u00a0\u202f\u2019](\\d{3})", r"\1\2", regex=True)
    mark = _decimal_mark(sheet, column, text, settings)
    other = ",.".replace(mark, "")
    grouped = text.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+(?:[{mark}]\d*)?")
    text = text.mask(grouped, text.str.replace(other, ""))
    valid = text.str.replace(mark, ".").str.fullmatch(_NUMBER) & ~text.str.contains(
        other, regex=False
    )
    for code in np.flatnonzero(~valid & (text != ""))[:1]:
        error = NotNumbersError(
            f"{sheet.where(column, cells.index[np.argmax(codes == code)])}, which is not a number. "
            f"If it marks a missing value, set data.missing=['{text[code]}']."
        )
        error.partly = bool(valid.any())
        raise error
    return np.array(text.str.replace(mark, ".").where(valid, "nan").tolist(), np.float64)[codes]


def coordinates(sheet: Sheet, column: str, settings: DataSettings) -> np.ndarray:
    """Return a column of numbers, or of angles such as 48°51'18N."""
    try:
        return numbers(sheet, column, settings)
    except NotNumbersError:
        codes, text = _distinct(sheet.rows[column], settings)
        values = np.full(len(text), np.nan)
        for index, cell in text[text != ""].items():
            match = _ANGLE.fullmatch(cell.upper().replace(",", "."))
            if match is None:
                raise
            sign, degrees, minutes, seconds, side = match.groups()
            size = float(degrees) + float(minutes or 0) / 60 + float(seconds or 0) / 3600
            values[index] = -size if sign == "-" or side in ("S", "W") else size
        return values[codes]


def times(sheet: Sheet, column: str, settings: DataSettings) -> tuple[np.ndarray, str | None]:
    """Return a column of dates or plain numbers as our times, and their calendar."""
    cells = sheet.rows[column]
    if pd.api.types.is_datetime64_any_dtype(cells):
        codes, dates = np.arange(len(cells)), pd.to_datetime(cells, utc=True)
    else:
        codes, text = _distinct(cells, settings)
        dates = _dates(sheet, column, text, settings)
        if dates is None:
            values = numbers(sheet, column, settings)
            for line in cells.index[~np.isfinite(values)][:1]:
                raise UserError(f"{sheet.where(column, line)}, but every row needs a time.")
            return _counted_dates(column, values)
    for line in cells.index[dates.isna().to_numpy()[codes]][:1]:
        raise UserError(
            f"{sheet.where(column, line)}, which is not a date. Correct it, or give the spelling, "
            "such as data.date_format='%d/%m/%Y %H:%M'."
        )
    return calendars.decode(dates.dt.tz_localize(None).to_numpy()[codes], "", "")


def _distinct(cells: pd.Series, settings: DataSettings) -> tuple[np.ndarray, pd.Series]:
    """Return each cell's index among the distinct texts, in which missing values are empty."""
    codes, distinct = pd.factorize(cells.astype("string").fillna(""))
    text = pd.Series(distinct).str.strip()
    marks = [*_MISSING, *(str(mark).casefold() for mark in settings.missing)]
    return codes, text.mask(text.str.lower().isin(marks), "")


def _evidence(text: pd.Series) -> set[str]:
    """Return the marks that can only be decimal ones."""
    last = text.str.extract(r"^[+-]?[\d.,]*([.,])\d*(?:[eE][+-]?\d+)?$")[0]
    grouping = text.str.fullmatch(r"[+-]?[1-9]\d{0,2}(?:(?:\.\d{3})+|(?:,\d{3})+)")
    return set(last[~grouping].dropna())


def _decimal_mark(sheet: Sheet, column: str, text: pd.Series, settings: DataSettings) -> str:
    marked = text[text.str.fullmatch(r"[+-]?\d*[.,][\d.,]*(?:[eE][+-]?\d+)?")]
    if settings.decimal is not None or marked.empty:
        return settings.decimal or "."
    if sheet.separator != ";" and not marked.str.contains(",").any():
        others = (_evidence(_sample(sheet, other)) for other in sheet.columns)
        if sheet.separator == "," or {","} not in others:
            return "."
    found = _evidence(marked)
    found = found or set().union(*(_evidence(_sample(sheet, other)) for other in sheet.columns))
    if len(found) != 1:
        raise UserError(
            f"In {sheet.path}, the column {column} (such as '{marked.iloc[0]}') does not show "
            "whether its decimal mark is a point or a comma. Set data.decimal=. or "
            "data.decimal=',', and use one mark throughout."
        )
    return found.pop()


def _sample(sheet: Sheet, column: str) -> pd.Series:
    return sheet.rows[column].head(2000).astype("string").fillna("")


def _dates(sheet: Sheet, column: str, text: pd.Series, settings: DataSettings) -> pd.Series | None:
    """Return the dates, NaT where a cell is none; None if the column holds plain numbers."""
    if settings.date_format is not None:
        return pd.to_datetime(text, format=settings.date_format, utc=True, errors="coerce")
    filled = text[text != ""]
    if filled.str.replace(",", ".").str.fullmatch(_NUMBER).all():
        spelling = _COMPACT.get(filled.str.len().max()) if filled.str.len().nunique() == 1 else None
        if spelling is None or not filled.str.fullmatch(r"(?:1[89]|2[01])\d+").all():
            return None
        dates = pd.to_datetime(text, format=spelling, utc=True, errors="coerce")
        return dates if dates.notna().mean() > 0.9 else None

    parts = text.str.extract(_DAY_MONTH_YEAR).dropna()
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
    text = text.where(text.str.contains(r"\d{4}|\d-[A-Za-z]{3}-\d\d"), "")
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
