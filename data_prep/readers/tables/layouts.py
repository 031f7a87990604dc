"""Stations in CSV and Parquet: long tables, or wide ones with a table of coordinates."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.io.errors import reading, require
from data_prep.readers import names
from data_prep.readers.observations import Observations
from data_prep.readers.piece import Field, Piece
from data_prep.readers.tables.columns import (
    coordinate_columns,
    named_column,
    read_fields,
    read_times,
    time_columns,
)
from data_prep.readers.tables.numbers import read_coordinates, read_numbers
from data_prep.readers.tables.sheets import Sheet, read_sheet
from data_prep.readers.tables.stations import (
    StationTable,
    matching_column,
    read_places,
    station_keys,
)
from data_prep.records import Domain
from data_prep.settings import DataSettings

log = logging.getLogger(__name__)


def scan(paths: list[str], settings: DataSettings) -> list[Piece]:
    sheets, table = [], None
    for path in paths:
        with reading(path):
            sheet = read_sheet(path, settings)
        require(len(sheet.rows), f"{path} has a header but no rows.")
        if Path(path).name == Path(settings.station_table or "").name:
            table = StationTable(sheet, settings)
        elif time_columns(sheet, settings):
            sheets.append(sheet)
        else:
            require(
                len(paths) > 1 and table is None and coordinate_columns(sheet, settings),
                f"{path} has no time column. Name it with data.time; the columns are "
                f"{', '.join(sheet.columns)}.",
            )
            table = StationTable(sheet, settings)
    if table is not None and sheets and settings.station_column is None:
        settings = replace(settings, station_column=matching_column(sheets, table, settings))
    stems = {re.sub(r"[\W_\d]*(\.\w+)+$", "", Path(sheet.path).name) for sheet in sheets}
    pieces, unplaced = [], set[str]()
    for sheet in sheets:
        with reading(sheet.path):
            for member, part in _members(sheet, settings):
                piece = _piece(part, table, settings, len(stems) > 1, unplaced)
                pieces += [] if piece is None else [replace(piece, member=member)]
    if unplaced:
        listing = ", ".join(sorted(unplaced)[:10])
        log.warning("Left out %d stations without coordinates: %s", len(unplaced), listing)
    require(pieces, "No station in data.source has both rows and coordinates.")
    return pieces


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
        f"data.station_column: {sheet.path} has only the columns {', '.join(sheet.columns)}.",
    )
    used = {*time_columns(sheet, settings), *coordinates, station}
    others = [name for name in sheet.columns if name not in used]
    stem = Path(sheet.path).name.partition(".")[0]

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
            f"the station's column with data.station_column, from {', '.join(others)}.",
        )
        labels = pd.Series(np.repeat(others, len(times)) if wide else [stem] * len(times))

    if wide:
        given = [*(settings.variables or ["value"]), *settings.inputs]
        by_name = [name for name in given if stem.casefold().startswith(name.casefold())]
        own = re.sub(r"[\W_]+\d[\W_\d]*$", "", stem) if by_stem else given[0]
        name = max(by_name, key=len, default=own)
        fields = {name: Field(precise=True)}
        values = {name: np.concatenate([read_numbers(sheet, c, settings) for c in others])}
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
    fields |= dict.fromkeys(static, Field(timed=False, precise=True))
    geographic = names.are_geographic(places.names)
    spelled = labels.astype(str).groupby(keys.array).first()[points.index]
    domain = Domain.of_points(
        points.to_numpy(),
        places.names,
        geographic=geographic if settings.geographic is None else settings.geographic,
        labels=tuple(spelled) if station or not coordinates else None,
    )
    placed = nodes >= 0
    columns = {name: column[placed] for name, column in values.items()}
    rows = Observations(sheet.path, domain, times[placed], calendar, nodes[placed], columns, static)
    return rows.piece(fields, "time")
