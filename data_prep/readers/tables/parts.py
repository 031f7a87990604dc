"""Cut a long table into parts that can be read apart, and that are all read alike.

Whether 03/04 is in March, or 1,250 is a thousand, may show only in some rows. So each part is read
together with the same sample of rows from all over the table, which are dropped afterwards.
"""

import csv
import io
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Protocol, TextIO

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from data_prep.io.file_kinds import WORKBOOK
from data_prep.readers.tables import sheets
from data_prep.readers.tables.sheets import Sheet
from data_prep.settings import DataSettings

PART_CHARACTERS, PART_ROWS = 12_000_000, 300_000
_SAMPLES_A_PART, _MOST_SAMPLES = 64, 1500
_LONGEST_CELL = 100
"""In lines. Past it, a quote that is still open is taken for a stray one."""


class Part(Protocol):
    def read(self, settings: DataSettings) -> list[Sheet]: ...


@dataclass(frozen=True)
class WholeFile:
    path: str

    def read(self, settings: DataSettings) -> list[Sheet]:
        return sheets.read_sheets(self.path, settings)


@dataclass(frozen=True)
class _TextPart:
    path: str
    head: str
    """The table's first records, with its header."""
    head_records: int
    samples: dict[int, str]
    """Lines, by their number."""
    file: Path | None = None
    lines: range = range(0)
    """Those in `file`."""

    def read(self, settings: DataSettings) -> list[Sheet]:
        samples = {
            number: text for number, text in self.samples.items() if number not in self.lines
        }
        text = self.file.read_text("utf-8") if self.file else ""
        before = np.array([*range(self.head_records + 1), *samples])

        def numbered(lines: np.ndarray) -> np.ndarray:
            own = lines - len(before) + self.lines.start
            return np.where(lines < len(before), before.take(lines, mode="clip"), own)

        file = io.StringIO("".join([self.head, *samples.values(), text]))
        is_first = self.lines.start == self.head_records + 1
        own_lines = range(0 if is_first else self.lines.start, self.lines.stop)
        found = sheets.read_text(file, self.path, settings, numbered)
        return [replace(sheet, own_lines=own_lines) for sheet in found]


@dataclass(frozen=True, eq=False)
class _ParquetPart:
    path: str
    samples: pa.Table
    sampled: np.ndarray
    """Their rows' numbers, from one."""
    file: Path | None = None
    lines: range = range(0)

    def read(self, settings: DataSettings) -> list[Sheet]:
        outside = (self.sampled < self.lines.start) | (self.sampled >= self.lines.stop)
        own = [pa.ipc.open_file(self.file).read_all()] if self.file else []
        table = pa.concat_tables([self.samples.filter(outside), *own])
        sheet = sheets.parquet_sheet(self.path, table.to_pandas())
        numbers = np.append(self.sampled[outside], np.arange(self.lines.start, self.lines.stop))
        return [replace(sheet, rows=sheet.rows.set_axis(numbers), own_lines=self.lines)]


def cut(path: str, settings: DataSettings, scratch: Path) -> tuple[Part, list[Part]]:
    """Return a small part that shows the table's layout, and the parts that hold its rows."""
    if re.search(f"(?i){WORKBOOK}$", path):
        return WholeFile(path), [WholeFile(path)]
    if sheets.is_parquet(path):
        return _cut_parquet(path, scratch)
    with sheets.open_text(path, settings) as file:
        return _cut_text(file, path, settings, scratch)


def _cut_text(
    file: TextIO, path: str, settings: DataSettings, scratch: Path
) -> tuple[Part, list[Part]]:
    head = _whole_records(file, "".join(islice(file, sheets.HEAD_LINES)))
    top = list(io.StringIO(head))
    line, separator, header = sheets.find_header(top, path, settings)
    records = sum(1 for _ in csv.reader(io.StringIO(head), delimiter=separator))
    # A header that is repeated as it was changes nothing, unless units follow it.
    has_units = not re.search(r"\d\d", "".join(top[line + 1 : line + 2]))
    repeat = None if has_units else top[line]
    layout = _TextPart(path, head, records, {})
    if _has_a_header("".join(top[line + 1 :]), separator, header, repeat):
        return WholeFile(path), [WholeFile(path)]
    files, samples, number = {}, {}, records + 1
    while blocks := list(islice(_blocks(file), _SAMPLES_A_PART)):
        first, name = number, scratch / f"{uuid.uuid4().hex}.txt"
        for block in blocks:
            if _has_a_header(block, separator, header, repeat):
                return layout, [WholeFile(path)]
            sample = block[: block.find("\n") + 1]
            if sample[:1] not in ("", "#") and not sample.count('"') % 2:
                samples[number] = sample
            number += block.count("\n") + (not block.endswith("\n"))
        name.write_text("".join(blocks), "utf-8")
        files[name] = range(first, number)
    if len(files) < 2:
        return layout, [WholeFile(path)]
    some = list(samples.items())[:: len(samples) // _MOST_SAMPLES + 1]
    layout = replace(layout, samples=dict(some))
    return layout, [replace(layout, file=name, lines=lines) for name, lines in files.items()]


def _blocks(file: TextIO) -> Iterator[str]:
    while text := file.read(PART_CHARACTERS // _SAMPLES_A_PART):
        yield _whole_records(file, text + file.readline())


def _whole_records(file: TextIO, text: str) -> str:
    """Read on to the end of a quoted cell that spans lines."""
    quotes, more = text.count('"'), list[str]()
    while quotes % 2 and len(more) < _LONGEST_CELL:
        more.append(file.readline())
        quotes += more[-1].count('"')
    return "".join([text, *more])


def _has_a_header(text: str, separator: str, header: list[str], repeat: str | None) -> bool:
    """Whether a header other than `repeat` is among the lines. It holds for all rows below it."""
    key = sheets.header_key(header)
    lines = (x for x in io.StringIO(text if key in text else "") if key in x and x != repeat)
    return any(
        key in (cells := sheets.split_line(line, separator)) and len(set(cells) & set(header)) > 1
        for line in lines
    )


def _cut_parquet(path: str, scratch: Path) -> tuple[Part, list[Part]]:
    table = parquet.ParquetFile(path)
    count = table.metadata.num_rows
    if not count:
        return WholeFile(path), [WholeFile(path)]
    sampled = np.unique(np.linspace(0, count - 1, _MOST_SAMPLES).astype(np.int64))
    files, samples, first = {}, [], 0
    for batch in table.iter_batches(PART_ROWS):
        name, last = scratch / f"{uuid.uuid4().hex}.arrow", first + len(batch)
        with pa.ipc.new_file(name, batch.schema) as writer:
            writer.write(batch)
        samples.append(batch.take(sampled[(sampled >= first) & (sampled < last)] - first))
        files[name], first = range(first + 1, last + 1), last
    layout = _ParquetPart(path, pa.Table.from_batches(samples), sampled + 1)
    return layout, [replace(layout, file=name, lines=lines) for name, lines in files.items()]
