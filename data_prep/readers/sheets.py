"""Read a CSV or Parquet file into columns, finding the separator and the header."""

import csv
import re
from dataclasses import dataclass
from itertools import islice

import fsspec
import pandas as pd

from data_prep.errors import UserError, require
from data_prep.readers import names
from data_prep.settings import DataSettings

_SEPARATORS = (",", ";", "\t", "|", " ")
_HEAD_LINES = 200


@dataclass(frozen=True)
class Sheet:
    path: str
    rows: pd.DataFrame
    """Stripped text for a CSV, in which "" is empty. The index is the line's number."""
    separator: str = ","

    @property
    def columns(self) -> list[str]:
        return list(self.rows.columns)

    def where(self, column: str, line: int) -> str:
        return f"{self.path}, line {line}: {column} is '{self.rows[column].loc[line]}'"


def read_sheet(path: str, settings: DataSettings) -> Sheet:
    if re.search(r"(?i)\.(parquet|pq)$", path):
        rows = pd.read_parquet(path)
        rows = rows.reset_index(drop=not any(rows.index.names)).rename(columns=str)
        return Sheet(path, rows.set_axis(rows.index + 1))
    try:
        return _read_text(path, settings)
    except UnicodeError:
        raise UserError(
            f"{path} is not {settings.encoding.removesuffix('-sig')} text. Save it as UTF-8, or "
            "name its encoding, such as data.encoding=cp1252 or data.encoding=utf-16."
        ) from None


def _read_text(path: str, settings: DataSettings) -> Sheet:
    opened = fsspec.core.OpenFile(
        fsspec.filesystem("file"), path, "rt", compression="infer", encoding=settings.encoding
    )
    with opened as file:
        head = list(islice(file, _HEAD_LINES))
        line, separator, header = _find_header(head, path, settings)
        width = max(len(_cells(text, separator)) for text in head[line:])
        file.seek(0)
        for _ in range(line):
            file.readline()
        # The header is read as a row, so that no line is lost from the count.
        rows = pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=separator != "\t",
        )
    rows = rows.set_axis(rows.index + line + 1).apply(lambda column: column.str.strip())
    repeats_header = (rows == rows.iloc[0]).all(axis=1)
    # Titles, notes and marks such as EOF fill one cell at most.
    is_note = ((rows != "").sum(axis=1) <= 1) & ~rows[0].str.match(r"\d")
    rows = rows[~(repeats_header | is_note | rows[0].str.startswith("#"))]
    if len(rows) and not rows.iloc[0].str.contains(r"^[-+.,\d]*\d$|\d{4}|°\s*\d").any():
        rows = rows.iloc[1:]  # with no number and no date, it gives the units
    for index in range(len(header), width):
        for number in rows.index[rows[index] != ""][:1]:
            raise UserError(
                f"{path}, line {number} has more cells than the header. Quote cells that hold "
                f"'{separator}', or save the table with another separator."
            )
    named = {index: name for index, name in enumerate(header) if name}
    twice = sorted({name for name in named.values() if header.count(name) > 1})
    require(not twice, f"{path} has more than one column called {', '.join(twice)}.")
    return Sheet(path, rows[list(named)].rename(columns=named), separator)


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t"), [])
    return [cell.strip() for cell in cells]


def _find_header(head: list[str], path: str, settings: DataSettings) -> tuple[int, str, list[str]]:
    """The header is the line with the most names that we know, under whichever separator."""
    given = [settings.time, settings.station_column, *(settings.coordinates or [])]
    usual = [*names.TIME, "year", *names.LONGITUDE, *names.LATITUDE, *names.X, *names.Y]
    known = {names.plain(n).replace("_", "") for n in (*usual, *names.STATION, *given) if n}
    best: tuple[tuple[bool, int, int], int, str, list[str]] | None = None
    for separator in _SEPARATORS:
        table = [_cells(text, separator) for text in head]
        widths = sorted(len(cells) for cells in table if any(cells))
        for line, cells in enumerate(table[:50]):
            cells = [cells[0].lstrip("# "), *cells[1:]] if cells else []
            while cells and not cells[-1]:
                cells.pop()
            if len(cells) < 2 or 2 * len(cells) <= widths[len(widths) // 2]:
                continue
            hits = sum(names.plain(cell).replace("_", "") in known for cell in cells)
            score = (separator != " ", hits, len(cells))
            if hits and (best is None or score > best[0]):
                best = (score, line, separator, cells)
    if best is None:
        first = next((text.strip()[:200] for text in head if text.strip()), "")
        raise UserError(
            f"{path} has no header with a time or coordinates; it begins '{first}'. "
            "Name those columns with data.time and data.coordinates."
        )
    return best[1:]
