"""Read a CSV, Parquet or workbook file into columns, finding the separator and the headers."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path
from statistics import mode
from typing import TextIO

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from data_prep.io.errors import UserError, listing, require
from data_prep.io.file_kinds import WORKBOOK
from data_prep.readers import names
from data_prep.settings import DataSettings

log = logging.getLogger(__name__)

_SEPARATORS = (",", ";", "\t", "|", " ")
HEAD_LINES = 200
_NUMBER_OR_DATE = re.compile(r"^[-+.,\d]*\d$|\d{4}|°\s*\d")


class NoHeaderError(UserError):
    """No line names a time or coordinates."""


@dataclass(frozen=True, eq=False)
class Sheet:
    path: str
    rows: pd.DataFrame
    """Stripped text for a CSV, in which "" is empty. The index is the line's number."""
    separator: str = ","
    units: dict[str, str] = field(default_factory=dict)
    """By column, from a row of units."""
    tab: str = ""
    """A worksheet's name, in a workbook that has several."""
    own_lines: range | None = None
    """In a part of a long table. Its other rows are there only to show how the table is written."""

    @property
    def name(self) -> str:
        """It may be that of a station or of a field."""
        return self.tab or Path(self.path).name.partition(".")[0]

    @property
    def columns(self) -> list[str]:
        return list(self.rows.columns)

    def where(self, column: str, line: int) -> str:
        tab = f", sheet {self.tab}" if self.tab else ""
        return f"{self.path}{tab}, line {line}: {column} is '{self.rows[column].loc[line]}'"


def read_sheets(path: str, settings: DataSettings) -> list[Sheet]:
    """Return a sheet for each worksheet, and for each different header in a file."""
    if re.search(f"(?i){WORKBOOK}$", path):
        return _read_workbook(path, settings)
    if is_parquet(path):
        return [parquet_sheet(path, pd.read_parquet(path))]
    with open_text(path, settings) as file:
        return read_text(file, path, settings)


def is_parquet(path: str) -> bool:
    return bool(re.search(r"(?i)\.(parquet|pq)$", path))


def parquet_sheet(path: str, rows: pd.DataFrame) -> Sheet:
    rows = rows.reset_index(drop=not any(rows.index.names)).rename(columns=str)
    return Sheet(path, rows.set_axis(rows.index + 1))


@contextmanager
def open_text(path: str, settings: DataSettings) -> Iterator[TextIO]:
    local = fsspec.filesystem("file")
    try:
        with fsspec.core.OpenFile(local, path, "rt", "infer", settings.encoding) as file:
            yield file
    except UnicodeError:
        raise UserError(
            f"{path} is not {settings.encoding.removesuffix('-sig')} text. Save it as UTF-8, or "
            "name its encoding, such as data.encoding=cp1252 or data.encoding=utf-16."
        ) from None


def _read_workbook(path: str, settings: DataSettings) -> list[Sheet]:
    """Each worksheet is read as its CSV would be, so titles and units are found alike."""
    tabs = pd.read_excel(path, None, header=None, dtype=object, engine="calamine", na_filter=False)
    sheets, notes = [], {}
    for tab, cells in tabs.items():
        text = cells.map(lambda cell: str(cell).removesuffix(" 00:00:00")).to_csv(
            sep="\t", header=False, index=False
        )
        try:
            found = read_text(io.StringIO(text), path, settings)
        except NoHeaderError as error:
            notes[tab] = error
            continue
        sheets += [replace(sheet, separator=",", tab=str(tab)) for sheet in found]
    if not sheets:
        raise next(iter(notes.values()))
    if filled := [tab for tab in notes if tabs[tab].size]:
        log.warning(
            "Left out %d sheets of %s that hold no table: %s", len(filled), path, listing(filled)
        )
    return sheets


def read_text(
    file: TextIO,
    path: str,
    settings: DataSettings,
    numbered: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> list[Sheet]:
    """`numbered` gives the number in `path` of each line of `file`, both counted from one."""
    head = list(islice(file, HEAD_LINES))
    line, separator, header = find_header(head, path, settings)
    # The header is read as a row, so that no line is lost from the count.
    columns = _split("".join(head[line:]) + file.read() + "\n\n", separator, len(header))
    first, filled = columns[0], np.array([np.asarray(pc.binary_length(x)) > 0 for x in columns])
    lines = numbered(np.arange(len(first)) + line + 1)
    require(
        not filled[:, -1].any(),  # The empty line that was added is inside it.
        f"{path}, line {lines[-1]} opens a quote that is never closed.",
    )
    # Titles, notes and marks such as EOF fill one cell at most.
    is_note = filled.sum(axis=0) <= 1
    is_note[is_note] = ~np.asarray(pc.match_substring_regex(first.filter(is_note), r"^\d"))
    kept, sections = ~is_note, dict[tuple[tuple[str, ...], tuple[str, ...]], list[range]]()
    starts = _header_rows(columns, header)
    for start, stop in pairwise([*starts, len(first)]):
        own = _without_trailing(
            [cell.lstrip("# ") if not n else cell for n, cell in enumerate(_row(columns, start))]
        )
        units, count = _units_rows(columns, range(start + 1, stop))
        kept[start : start + 1 + count] = False
        sections.setdefault((tuple(own), tuple(units)), []).append(range(start, stop))
    kept &= ~_comments(first, kept, filled.sum(axis=0) == len(header), path)

    sheets = []
    for (labels, stated), ranges in sections.items():
        rows = np.concatenate([np.flatnonzero(kept[x.start : x.stop]) + x.start for x in ranges])
        if (longer := filled[len(labels) :, rows].any(axis=0)).any():
            raise UserError(
                f"{path}, line {lines[rows[longer][0]]} has more cells than the header. Quote "
                f"cells that hold '{separator}', or save the table with another separator."
            )
        twice = sorted(name for name, count in Counter(labels).items() if name and count > 1)
        require(not twice, f"{path} has more than one column called {listing(twice)}.")
        named = pa.table({name: x for name, x in zip(labels, columns, strict=False) if name})
        table = named.take(rows).to_pandas().set_axis(lines[rows])
        sheets.append(Sheet(path, table, separator, dict(zip(labels, stated, strict=False))))
    return [sheet for sheet in sheets if len(sheet.rows)] or sheets[:1]


def _row(columns: list[pa.ChunkedArray], row: int) -> list[str]:
    return [column[row].as_py() for column in columns]


def _without_trailing(cells: list[str]) -> list[str]:
    return cells[: max((n + 1 for n, cell in enumerate(cells) if cell), default=0)]


def header_key(header: list[str]) -> str:
    usual = [*names.TIME, *names.DATE_PARTS[1], *names.LATITUDE, *names.X, *names.STATION]
    return names.find(usual, header[1:]) or names.find(usual, header) or header[-1]


def _header_rows(columns: list[pa.ChunkedArray], header: list[str]) -> list[int]:
    """A later header has the first one's name for the time or a place, and another of its names."""
    key = header_key(header)
    rows = np.flatnonzero(np.any([np.asarray(pc.equal(x, key)) for x in columns], axis=0)).tolist()
    return sorted({0, *(row for row in rows if len(set(_row(columns, row)) & set(header)) > 1)})


def _units_rows(columns: list[pa.ChunkedArray], rows: range) -> tuple[list[str], int]:
    """Return the units under a header, and how many rows come before the first with a number."""
    units: list[str] = []
    for count, row in enumerate(rows):
        cells = _row(columns, row)
        words = [cell for cell in cells if " since " not in cell and cell not in ("1", "0.001")]
        # A comment may hold a date, and a row of data nothing but ones.
        is_comment = cells[0].startswith("#") and not all(cells[1:2])
        if not is_comment and (
            any(map(_NUMBER_OR_DATE.search, words)) or (any(cells) and not any(words))
        ):
            return units, count
        widths = all(re.fullmatch(r"(\d+[sdn])?", cell) for cell in cells)  # as in USGS's RDB
        if not units and any(cells[1:]) and not widths:
            units = [
                cell.strip("#[]() ") if cell[:1] in "#[(" and cell != "(0 - 1)" else cell
                for cell in cells
            ]
    return units, len(rows)


def _comments(first: pa.ChunkedArray, kept: np.ndarray, full: np.ndarray, path: str) -> np.ndarray:
    """Return the rows that # puts out of use. In a column of names, `#1` begins a name."""
    marked = np.asarray(pc.starts_with(first, "#")) & kept
    if not marked.any():
        return marked
    others = first.filter(kept & ~marked)
    if not pc.any(pc.match_substring_regex(others, r"^[-+]?[\d.]+($|[-/ ,T])")).as_py():
        marked &= ~np.asarray(pc.match_substring_regex(first, r"^#\d+($|[^-/.\d])"))
    if count := int((marked & full).sum()):
        log.warning("Left out %d rows of %s that begin with #", count, path)
    return marked


def _split(text: str, separator: str, least: int) -> list[pa.ChunkedArray]:
    """Return at least `least` columns of stripped cells, with a row for every line."""
    if separator == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    elif ' "' in text:
        text = re.sub(rf'(?<={re.escape(separator)}) +"', '"', text)
    sample = text[:100_000].split("\n")[:HEAD_LINES]
    usual = mode(len(split_line(line, separator)) for line in sample if line)
    ragged: dict[int, list[str]] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        """Arrow reads only rows of one width."""
        ragged[row.number - 1] = split_line(row.text, separator)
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


def split_line(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != "\t"), [])
    return [cell.strip() for cell in cells]


def find_header(head: list[str], path: str, settings: DataSettings) -> tuple[int, str, list[str]]:
    """The header is the line with the most names that we know, under whichever separator."""
    given = [*settings.time_names, settings.station_column, *(settings.coordinates or [])]
    usual = [
        *names.TIME,
        *names.DATE_PARTS[0],
        *names.LONGITUDE,
        *names.LATITUDE,
        *names.X,
        *names.Y,
    ]
    known = {names.key(n) for n in (*usual, *names.STATION, *given) if n}
    best: tuple[tuple[int, int], int, str, list[str]] | None = None
    for separator in (x for x in _SEPARATORS if any(x in text for text in head[:50])):
        if best is not None and separator == " ":
            break  # Spaces separate cells only where nothing else does.
        table = [split_line(text, separator) for text in head]
        widths = sorted(len(cells) for cells in table if any(cells))
        for line, cells in enumerate(table[:50]):
            cells = _without_trailing([cells[0].lstrip("# "), *cells[1:]] if cells else [])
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
        raise NoHeaderError(
            f"{path} has no header with a time or coordinates; it begins '{first}'. "
            "Name those columns with data.time and data.coordinates."
        )
    return best[1:]
