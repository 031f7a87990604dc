"""Stations in tables: long ones, or wide ones with a table of coordinates."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.io.errors import listing, reading, require
from data_prep.readers import names
from data_prep.readers.missing import masked
from data_prep.readers.observations import Observations
from data_prep.readers.piece import Field, Piece
from data_prep.readers.tables.columns import (
    coordinate_columns,
    flag_columns,
    name_and_unit,
    named_column,
    read_fields,
    spelling,
)
from data_prep.readers.tables.dates import read_times, time_columns
from data_prep.readers.tables.numbers import read_coordinates, read_numbers, with_flags_apart
from data_prep.readers.tables.parameters import by_parameter, selected_rows
from data_prep.readers.tables.sheets import Sheet, read_sheets
from data_prep.readers.tables.stations import (
    StationTable,
    matching_column,
    read_places,
    station_keys,
)
from data_prep.records import SAME, Domain, conversion
from data_prep.records.units import converted
from data_prep.settings import DataSettings

log = logging.getLogger(__name__)


def scan(paths: list[str], settings: DataSettings) -> list[Piece]:
    sheets, table = [], None
    for sheet in (sheet for path in paths for sheet in _read(path, settings)):
        require(len(sheet.rows), f"{sheet.path} has a header but no rows.")
        if Path(sheet.path).name == Path(settings.station_table or "").name:
            table = StationTable(sheet, settings)
        elif time_columns(sheet, settings):
            sheets.append(sheet)
        else:
            require(
                (len(paths) > 1 or sheet.tab)
                and table is None
                and coordinate_columns(sheet, settings),
                f"{sheet.path} has no time column. Name it, or several that give the time "
                f"together, with data.time; the columns are {listing(sheet.columns, 30)}.",
            )
            table = StationTable(sheet, settings)
    require(sheets, f"{paths[0]} has no time column. Name it with data.time.")
    if table is not None and sheets and settings.station_column is None:
        settings = replace(settings, station_column=matching_column(sheets, table, settings))
    stems = {re.sub(r"[\W_\d]*$", "", sheet.name) for sheet in sheets}
    pieces, unplaced = [], set[str]()
    for sheet in sheets:
        with reading(sheet.path):
            sheet, selected = selected_rows(sheet, settings)
            parts = [
                (label, *x)
                for label, own in _members(sheet, settings)
                for x in by_parameter(own, settings)
            ]
            for member, part, value in (part for part in parts if len(part[1].rows)):
                piece = _piece(part, table, settings, len(stems) > 1, unplaced)
                if piece is not None:
                    own = _only(piece, spelling(value, part, settings)) if value else piece
                    pieces.append(replace(own, member=member, selected=selected))
    if unplaced:
        log.warning(
            "Left out %d stations without coordinates: %s", len(unplaced), listing(sorted(unplaced))
        )
    require(pieces, "No station in data.source has both rows and coordinates. Check data.select.")
    return pieces


def _read(path: str, settings: DataSettings) -> list[Sheet]:
    with reading(path):
        sheets = [with_flags_apart(sheet, settings) for sheet in read_sheets(path, settings)]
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


def _piece(
    sheet: Sheet,
    table: StationTable | None,
    settings: DataSettings,
    by_stem: bool,
    unplaced: set[str],
) -> Piece | None:
    times, calendar = read_times(sheet, settings)
    coordinates = coordinate_columns(sheet, settings)
    station = named_column(sheet, settings.station_column, names.STATION)
    require(
        station or not settings.station_column,
        f"data.station_column: {sheet.path} has only the columns {listing(sheet.columns, 30)}.",
    )
    used = {
        *time_columns(sheet, settings),
        *coordinates,
        station,
        names.find(names.ZONE, sheet.columns),
    }
    others = [name for name in sheet.columns if name not in used]
    stem = sheet.name

    wide = False
    if station is not None:
        labels = sheet.rows[station]
    elif coordinates or table is None:
        at = pd.DataFrame({c: read_coordinates(sheet, c, settings) for c in coordinates})
        labels = at.groupby(coordinates).ngroup() if coordinates else pd.Series([""])
    else:
        listed = table.listed
        known = station_keys(pd.Series(others)).isin(listed).to_numpy()
        if wide := bool(known.any()):
            unplaced.update(np.array(others)[~known].tolist())
            others = np.array(others)[known].tolist()
        require(
            wide or station_keys(pd.Series([stem]))[0] in listed,
            f"{sheet.path} names no station of {table.path}, in its header or its file name. Name "
            f"the station's column with data.station_column, from {listing(others, 30)}.",
        )
        labels = pd.Series(np.repeat(others, len(times)) if wide else [stem] * len(times))

    if wide:
        given = [*(settings.variables or ["value"]), *settings.inputs]
        by_name = [name for name in given if stem.casefold().startswith(name.casefold())]
        own = re.sub(r"[\W_]+\d[\W_\d]*$", "", stem) if by_stem else given[0]
        name = max(by_name, key=len, default=own)
        units = [sheet.units.get(column, "") for column in others]
        changes = [conversion(unit, max(units)) for unit in units]
        require(
            all(changes),
            f"The columns of {sheet.path} are in units of different kinds: {listing(set(units))}.",
        )
        fields, own_marks = (
            {name: Field(max(units), precise=True)},
            replace(settings, missing=settings.marks(name)),
        )
        each = (
            masked(read_numbers(sheet, column, own_marks), own_marks.marks(name))
            for column in others
        )
        values = {
            name: np.concatenate(
                [converted(x, c or SAME) for x, c in zip(each, changes, strict=True)]
            )
        }
        times = np.tile(times, len(others))
    else:
        fields, values = read_fields(sheet, others, settings)

    keys = station_keys(labels)
    if table is None or coordinates:
        places = read_places(sheet, keys, settings, alone=False)
    else:
        places = table.places(set(keys.unique()))
    points = places.points[places.points.index.isin(keys.unique())]
    nodes = points.index.get_indexer(pd.Index(keys))
    unplaced.update(labels[nodes < 0].astype(str).unique())
    if points.empty:
        return None
    static = {
        str(name): column.to_numpy()
        for name, column in places.static.reindex(points.index).items()
        if name not in fields
    }
    fields |= {
        name: Field(places.units.get(name, ""), timed=False, precise=True) for name in static
    }
    geographic = names.are_geographic(places.names)
    spelled = labels.astype(str).groupby(keys.array).first()[points.index]
    domain = Domain.of_points(
        points.to_numpy(),
        places.names,
        geographic=geographic if settings.geographic is None else settings.geographic,
        labels=tuple(spelled) if station or not coordinates else None,
        units=[places.units.get(name) or settings.units.get(name, "") for name in places.names],
    )
    placed = nodes >= 0
    columns = {name: column[placed] for name, column in values.items()}
    rows = Observations(
        sheet.path, domain, times[placed], calendar, nodes[placed], columns, static, settings
    )
    clock = name_and_unit(time_columns(sheet, settings)[0], sheet)[1]
    return replace(rows.piece(fields, "time", clock), flags=tuple(flag_columns(sheet, settings)))
