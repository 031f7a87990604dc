"""Read a CSV or Parquet file into columns, finding the separator and the header."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from statistics import mode

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from data_prep.io.errors import UserError, require
from data_prep.readers import names
from data_prep.settings import DataSettings

_SEPARATORS = (",", ";", "\t", "|", " ")
_HEAD_LINES = 200
_NUMBER_OR_DATE = re.compile(r"^[-+.,\d]*\d$|\d{4}|°\s*\d")


@dataclass(frozen=True, eq=False)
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
        # The header is read as a row, so that no line is lost from the count.
        columns = _split("".join(head[line:]) + file.read() + "\n\n", separator, len(header))

    first, filled = columns[0], [np.asarray(pc.binary_length(x)) > 0 for x in columns]
    require(
        not any(cells[-1] for cells in filled),  # The empty line that was added is inside it.
        f"{path}, line {len(first) + line} opens a quote that is never closed.",
    )
    repeats_header = np.all([np.asarray(pc.equal(x, x[0])) for x in columns[: len(header)]], axis=0)
    # Titles, notes and marks such as EOF fill one cell at most.
    is_note = np.sum(filled, axis=0) <= 1
    is_note[is_note] = np.asarray(
        pc.invert(pc.match_substring_regex(first.filter(is_note), r"^\d"))
    )
    kept = ~(repeats_header | is_note | np.asarray(pc.starts_with(first, "#")))
    if not any(_NUMBER_OR_DATE.search(x[kept.argmax()].as_py()) for x in columns):
        kept[kept.argmax()] = False  # it gives the units
    for extra in filled[len(header) :]:
        if (extra & kept).any():
            row = (extra & kept).argmax()
            raise UserError(
                f"{path}, line {row + line + 1} has more cells than the header. Quote cells that "
                f"hold '{separator}', or save the table with another separator."
            )
    twice = sorted(name for name, count in Counter(header).items() if name and count > 1)
    require(not twice, f"{path} has more than one column called {', '.join(twice)}.")
    named = pa.table({name: x for name, x in zip(header, columns, strict=False) if name})
    rows = named.filter(kept).to_pandas().set_axis(np.flatnonzero(kept) + line + 1)
    return Sheet(path, rows, separator)


def _split(text: str, separator: str, least: int) -> list[pa.ChunkedArray]:
    """Return at least `least` columns of stripped cells, with a row for every line."""
    if separator == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    elif ' "' in text:
        text = re.sub(rf'(?<={re.escape(separator)}) +"', '"', text)
    sample = text[:100_000].split("\n")[:_HEAD_LINES]
    usual = mode(len(_cells(line, separator)) for line in sample if line)
    ragged: dict[int, list[str]] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        """Arrow reads only rows of one width."""
        ragged[row.number - 1] = _cells(row.text, separator)
        return "skip"

    keys = [str(number) for number in range(usual)]
    table = arrow_csv.read_csv(
        pa.BufferReader(text.encode()),
        arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=2**26),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
    )
    width = max([least, usual, *map(len, ragged.values())])
    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    columns += [pa.chunked_array([pa.repeat(pa.scalar("", pa.large_string()), len(table))])] * (
        width - usual
    )
    if not ragged:
        return columns
    places = np.delete(np.arange(len(table) + len(ragged)), list(ragged))
    order = np.argsort(np.concatenate([places, list(ragged)]), kind="stable")
    others = zip(*(cells + [""] * (width - len(cells)) for cells in ragged.values()), strict=True)
    return [
        pa.chunked_array([*column.chunks, pa.array(more, column.type)]).take(order)
        for column, more in zip(columns, others, strict=True)
    ]


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t"), [])
    return [cell.strip() for cell in cells]


def _find_header(head: list[str], path: str, settings: DataSettings) -> tuple[int, str, list[str]]:
    """The header is the line with the most names that we know, under whichever separator."""
    given = [settings.time, settings.station_column, *(settings.coordinates or [])]
    usual = [*names.TIME, "year", *names.LONGITUDE, *names.LATITUDE, *names.X, *names.Y]
    known = {names.key(n) for n in (*usual, *names.STATION, *given) if n}
    best: tuple[tuple[int, int], int, str, list[str]] | None = None
    for separator in (x for x in _SEPARATORS if any(x in text for text in head[:50])):
        if best is not None and separator == " ":
            break  # Spaces separate cells only where nothing else does.
        table = [_cells(text, separator) for text in head]
        widths = sorted(len(cells) for cells in table if any(cells))
        for line, cells in enumerate(table[:50]):
            cells = [cells[0].lstrip("# "), *cells[1:]] if cells else []
            while cells and not cells[-1]:
                cells.pop()
            if len(cells) < 2 or 2 * len(cells) <= widths[len(widths) // 2]:
                continue
            hits = sum(
                names.key(cell) in known for cell in cells if not _NUMBER_OR_DATE.match(cell)
            )
            score = (hits, len(cells))
            if hits and (best is None or score > best[0]):
                best = (score, line, separator, cells)
    if best is None:
        first = next((text.strip()[:200] for text in head if text.strip()), "")
        raise UserError(
            f"{path} has no header with a time or coordinates; it begins '{first}'. "
            "Name those columns with data.time and data.coordinates."
        )
    return best[1:]
