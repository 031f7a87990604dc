"""Numbers and angles as people write them. What is ambiguous is refused, not guessed.

Columns are Arrow arrays here: a pandas string operation costs ten times as much to begin.
"""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from data_prep.io.errors import UserError, require
from data_prep.readers import names
from data_prep.readers.tables.sheets import Sheet
from data_prep.settings import DataSettings, Marks

NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[iI]nf)"
_MISSING = ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "--", "?")
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_SPACED = "(\\d)[ '\u00a0\u202f\u2019](\\d{3})"
_ANGLE = re.compile(
    r"""([+-]?)([\d.]+)\s*[°º]?\s*(?:([\d.]+)\s*['\u2032]\s*(?:([\d.]+)\s*["\u2033']*)?)?\s*([NSEW]?)"""
)


class NotNumbersError(UserError):
    """A column holds text; `partly` says whether it holds numbers too."""

    partly = False


def read_numbers(sheet: Sheet, column: str, settings: DataSettings) -> np.ndarray:
    """Return a column as float64, NaN where missing."""
    cells = sheet.rows[column]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(np.float64, na_value=np.nan)
    written = text = _text(cells, marks_of(column, settings))
    if _any(pc.match_substring_regex(text, r"[^-+.,\deE]")):
        text = pc.replace_substring(text, "\u2212", "-")
        for _ in range(2):  # Neighbouring groups of digits overlap.
            text = pc.replace_substring_regex(text, _SPACED, r"\1\2")
    mark = settings.decimal or _decimal_mark(sheet, column, text)
    other = ",.".replace(mark, "")
    if _any(pc.match_substring(text, other)):
        grouped = _matches(text, rf"[+-]?[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+(?:[{mark}]\d*)?")
        # The other mark may only group digits. Anywhere else it must spoil the number.
        text = pc.if_else(grouped, *(pc.replace_substring(text, other, x) for x in ("", "?")))
    text = pc.replace_substring(text, ",", ".") if mark == "," else text
    try:
        return np.asarray(pc.utf8_ltrim(text, "+").cast(pa.float64()), np.float64)
    except pa.ArrowInvalid:
        valid = _matches(text, NUMBER)
        row = pc.index(valid, False).as_py()
        error = NotNumbersError(
            f"{sheet.where(column, cells.index[row])}, which is not a number. "
            f"If it marks a missing value, set data.missing=['{written[row]}']."
        )
        error.partly = _any(valid)
        raise error from None


def read_coordinates(sheet: Sheet, column: str, settings: DataSettings) -> np.ndarray:
    """Return a column of numbers, or of angles such as 48°51'18N."""
    may_be_quoted = settings.decimal and sheet.separator == ","
    if may_be_quoted and not sheet.rows[column].astype(str).str.contains(",").any():
        settings = replace(settings, decimal=None)  # Only values may have been quoted.
    try:
        return read_numbers(sheet, column, settings)
    except NotNumbersError:
        codes, text = distinct(sheet.rows[column], settings)
        values = np.full(len(text), np.nan)
        for index, cell in text[text != ""].items():
            match = _ANGLE.fullmatch(cell.upper().replace(",", "."))
            if match is None:
                raise
            sign, degrees, minutes, seconds, side = match.groups()
            size = float(degrees) + float(minutes or 0) / 60 + float(seconds or 0) / 3600
            values[index] = -size if sign == "-" or side in ("S", "W") else size
        return values[codes]


def distinct(cells: pd.Series, settings: DataSettings) -> tuple[np.ndarray, pd.Series]:
    """Return each cell's index among the distinct texts, in which missing values are empty."""
    codes, texts = pd.factorize(cells, use_na_sentinel=False)
    return codes, pd.Series(_text(texts, settings.marks("")).fill_null(""), dtype="string")


def _text(cells: pd.Series | pd.Index, missing: Marks) -> pa.Array:
    """Null where a value is missing."""
    text = pc.utf8_trim_whitespace(pa.array(cells.astype("string"), pa.large_string()))
    marks = pa.array([*_MISSING, *(str(mark).casefold() for mark in missing)], text.type)
    return pc.if_else(pc.is_in(pc.utf8_lower(text), marks), None, text)


def marks_of(column: str, settings: DataSettings) -> Marks:
    named = settings.missing if isinstance(settings.missing, dict) else ()
    return settings.marks(next((key for key in named if names.find([key], [column])), ""))


def with_flags_apart(sheet: Sheet, settings: DataSettings) -> Sheet:
    """Split cells such as `+0056,1`, a value and its flag, into the columns NAME and NAME_flag."""
    if settings.decimal == "," or sheet.separator == ";":
        return sheet
    head, paired = sheet.rows[:2000].select_dtypes(["string", "object"]), {}
    for column, cells in head.items():
        text = pc.unique(_text(cells, settings.marks("")).drop_null())
        if len(text) and pc.all(_matches(text, r"[+-]?\d+,[0-9A-Za-z]")).as_py():
            paired[str(column)] = text
    if not any(
        _any(_matches(text, r"[+-]0\d+,.|\d+,[A-Za-z]|00\d+,.")) for text in paired.values()
    ):
        for column, text in paired.items() if settings.decimal is None else ():
            # Decimals vary from value to value, and a flag hardly does.
            digit, count = Counter(cell[-1] for cell in text.to_pylist()).most_common(1)[0]
            require(
                digit == "0" or count < max(8, 0.7 * len(text)),
                f"In {sheet.path}, {column} holds cells such as '{text[0]}', nearly all ending in "
                f",{digit}. Set data.decimal=. if that is a flag, or data.decimal=',' if it is a "
                "decimal.",
            )
        if settings.decimal is None:
            return sheet
    rows = sheet.rows.copy()
    for column in paired:
        parts = rows[column].str.partition(",")
        rows[column], rows[f"{column}_flag"] = parts[0], parts[2]
    return replace(sheet, rows=rows)


def _matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def _any(mask: pa.Array) -> bool:
    return bool(pc.any(mask).as_py())


def _decimal_mark(sheet: Sheet, column: str, text: pa.Array) -> str:
    if sheet.separator == "," and not _any(pc.match_substring(text, ",")):
        return "."
    marked = text.filter(_matches(text, rf"[+-]?\d*[.,][\d.,]*{_EXPONENT}"))
    expects_points = sheet.separator != ";" and not _any(pc.match_substring(marked, ","))
    if not len(marked) or (
        expects_points and (sheet.separator == "," or {","} not in _evidence_by_column(sheet))
    ):
        return "."
    found = _evidence(marked) or set().union(*_evidence_by_column(sheet))
    if len(found) != 1:
        raise UserError(
            f"In {sheet.path}, the column {column} (such as '{marked[0]}') does not show "
            "whether its decimal mark is a point or a comma. Set data.decimal=. or "
            "data.decimal=',', and use one mark throughout."
        )
    return found.pop()


def _evidence(text: pa.Array) -> set[str]:
    """Return the marks that can only be decimal ones."""
    grouped = _matches(text, r"[+-]?[1-9]\d{0,2}(?:(?:\.\d{3})+|(?:,\d{3})+)")
    text = text.filter(pc.invert(grouped))
    return {m for m in ".," if _any(_matches(text, rf"[+-]?[\d.,]*[{m}]\d*{_EXPONENT}"))}


@lru_cache(maxsize=1)
def _evidence_by_column(sheet: Sheet) -> list[set[str]]:
    """Each column of a wide table may ask for this."""
    return [_evidence(_text(cells, [])) for _, cells in sheet.rows[:2000].items()]
