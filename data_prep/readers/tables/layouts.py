"""Stations in tables: which sheets hold rows and which places, and the pieces that they make."""

import logging
import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from data_prep.io.errors import listing, reading, require
from data_prep.readers import names
from data_prep.readers.piece import Piece, Workers
from data_prep.readers.tables.columns import (
    coordinate_columns,
    named_column,
    spelling,
)
from data_prep.readers.tables.dates import time_columns
from data_prep.readers.tables.numbers import with_flags_apart
from data_prep.readers.tables.parameters import by_parameter, selected_rows
from data_prep.readers.tables.parts import Part, WholeFile, cut
from data_prep.readers.tables.sheets import Sheet
from data_prep.readers.tables.station_rows import StationRows, as_piece, station_rows
from data_prep.readers.tables.stations import (
    StationTable,
    matching_column,
)
from data_prep.settings import DataSettings

log = logging.getLogger(__name__)

MOST_BYTES_AT_ONCE = 30_000_000
"""More text than this is read in parts, whose rows wait on a disk."""
_PACKING = 8
"""About how much smaller a compressed table is."""


@dataclass(frozen=True, eq=False)
class _Found:
    """The rows of one trajectory and parameter, in one sheet or a part of it."""

    rows: StationRows
    member: str
    parameter: str | None
    selected: tuple[tuple[str, str], ...]
    sheet: Hashable
    """Equal for the parts of one sheet."""


@dataclass(frozen=True, eq=False)
class _Layout:
    """What all sheets of a source are read with."""

    settings: DataSettings
    table: StationTable | None
    by_stem: bool
    """Whether the files' names tell their fields apart."""

    def rows_of(self, sheets: list[Sheet]) -> tuple[list[_Found], set[str]]:
        """Return their rows, and the stations without coordinates."""
        settings, found, unplaced = self.settings, [], set[str]()
        for whole in sheets:
            with reading(whole.path):
                sheet, selected = selected_rows(whole, settings)
                for member, of_member in _members(sheet, settings):
                    for own, value in by_parameter(of_member, settings):
                        rows = len(own.rows) and station_rows(
                            own, self.table, settings, self.by_stem, unplaced
                        )
                        if rows:
                            parameter = spelling(value, own, settings) if value else None
                            name = (
                                own.path,
                                own.tab,
                                *own.columns,
                                *own.units.items(),
                                rows.calendar,
                            )
                            found.append(_Found(rows, member, parameter, selected, name))
        return found, unplaced


def scan(paths: list[str], settings: DataSettings, workers: Workers) -> list[Piece]:
    if sum(map(_text_bytes, paths)) <= MOST_BYTES_AT_ONCE:
        sheets = [sheet for path in paths for sheet in _read(path, WholeFile(path), settings)]
        layout, sheets = _layout(sheets, paths, settings)
        results = [layout.rows_of(sheets)]
    else:
        layout, results = _read_in_parts(paths, settings, workers)
    tables: dict[Hashable, list[_Found]] = {}
    for own in (own for found, _ in results for own in found):
        tables.setdefault((own.sheet, own.member, own.parameter), []).append(own)
    pieces = []
    for first, *others in tables.values():
        piece = as_piece([own.rows for own in (first, *others)], layout.settings)
        piece = _only(piece, first.parameter) if first.parameter else piece
        pieces.append(replace(piece, member=first.member, selected=first.selected))
    if unplaced := sorted(set().union(*(own for _, own in results))):
        log.warning(
            "Left out %d stations without coordinates: %s", len(unplaced), listing(unplaced)
        )
    require(pieces, "No station in data.source has both rows and coordinates. Check data.select.")
    return pieces


def _text_bytes(path: str) -> int:
    is_packed = re.search(r"(?i)\.(gz|bz2|xz|zst|parquet|pq)$", path)
    return Path(path).stat().st_size * (_PACKING if is_packed else 1)


def _read_in_parts(
    paths: list[str], settings: DataSettings, workers: Workers
) -> tuple[_Layout, list[tuple[list[_Found], set[str]]]]:
    sheets, parts = [], []
    for path in paths:
        log.debug("Cutting %s into parts", path)
        with reading(path):
            sample, own = cut(path, settings, workers.scratch)
        found = _read(path, sample, settings)
        if any(_holds_rows(sheet, settings) for sheet in found):
            parts += [(path, part) for part in own]
        else:
            found = _read(path, WholeFile(path), settings)
        sheets += found
    layout, _ = _layout(sheets, paths, settings)
    return layout, list(
        workers.map(partial(_read_part, layout, workers.scratch), parts, "Reading rows")
    )


def _read_part(
    layout: _Layout, scratch: Path, task: tuple[str, Part]
) -> tuple[list[_Found], set[str]]:
    sheets = [x for x in _read(*task, layout.settings) if _holds_rows(x, layout.settings)]
    found, unplaced = layout.rows_of(sheets)
    saved = (replace(own.rows, rows=own.rows.rows.saved(scratch)) for own in found)
    return [replace(own, rows=rows) for own, rows in zip(found, saved, strict=True)], unplaced


def _holds_rows(sheet: Sheet, settings: DataSettings) -> bool:
    """The others hold the stations' places."""
    is_named = Path(sheet.path).name == Path(settings.station_table or "").name
    return not is_named and bool(time_columns(sheet, settings))


def _layout(
    found: list[Sheet], paths: list[str], settings: DataSettings
) -> tuple[_Layout, list[Sheet]]:
    """Return it with the sheets that hold rows."""
    sheets, table = [], None
    for sheet in found:
        require(len(sheet.rows), f"{sheet.path} has a header but no rows.")
        if _holds_rows(sheet, settings):
            sheets.append(sheet)
            continue
        require(
            Path(sheet.path).name == Path(settings.station_table or "").name
            or (
                (len(paths) > 1 or sheet.tab) and not table and coordinate_columns(sheet, settings)
            ),
            f"{sheet.path} has no time column. Name it, or several that give the time "
            f"together, with data.time; the columns are {listing(sheet.columns, 30)}.",
        )
        table = StationTable(sheet, settings)
    require(sheets, f"{paths[0]} has no time column. Name it with data.time.")
    if table is not None and settings.station_column is None:
        settings = replace(settings, station_column=matching_column(sheets, table, settings))
    stems = {re.sub(r"[\W_\d]*$", "", sheet.name) for sheet in sheets}
    return _Layout(settings, table, len(stems) > 1), sheets


def _read(path: str, part: Part, settings: DataSettings) -> list[Sheet]:
    with reading(path):
        sheets = [with_flags_apart(sheet, settings) for sheet in part.read(settings)]
    return (
        sheets if len({sheet.tab for sheet in sheets}) > 1 else [replace(x, tab="") for x in sheets]
    )


def _only(piece: Piece, parameter: str) -> Piece:
    """Where rows name their parameter, the other columns describe the measurement."""
    fields = {
        name: replace(field, default=True, left_out="")
        if name == parameter
        else replace(field, default=False)
        for name, field in piece.fields.items()
    }
    return replace(piece, fields=fields)


def _members(sheet: Sheet, settings: DataSettings) -> list[tuple[str, Sheet]]:
    given = None if settings.trajectories == "auto" else settings.trajectories
    column = named_column(sheet, given, names.TRAJECTORY)
    if column is None:
        return [("", sheet)]
    groups = sheet.rows.drop(columns=column).groupby(sheet.rows[column].astype(str))
    return [(str(label), replace(sheet, rows=rows)) for label, rows in groups]
