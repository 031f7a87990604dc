"""One sheet's rows as numbers: a long table, or a wide one with a table of coordinates."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from data_prep.io.errors import listing, require
from data_prep.readers import names
from data_prep.readers.missing import masked
from data_prep.readers.observations import Observations, Rows
from data_prep.readers.piece import Field, Piece
from data_prep.readers.tables.columns import (
    coordinate_columns,
    flag_columns,
    name_and_unit,
    named_column,
    read_fields,
)
from data_prep.readers.tables.dates import read_times, time_columns
from data_prep.readers.tables.numbers import read_coordinates, read_numbers
from data_prep.readers.tables.sheets import Sheet
from data_prep.readers.tables.stations import (
    Places,
    StationTable,
    median_places,
    read_places,
    station_keys,
)
from data_prep.readers.times import rounded
from data_prep.records import SAME, Domain, conversion
from data_prep.records.units import converted
from data_prep.settings import DataSettings


@dataclass(frozen=True, eq=False)
class StationRows:
    path: str
    rows: Rows
    """Its stations are numbered as in `places`."""
    places: Places
    labels: pd.Series | None
    """How each station is spelled, if they have names."""
    fields: dict[str, Field]
    calendar: str | None
    time_units: str
    flags: tuple[str, ...]


def station_rows(
    sheet: Sheet,
    table: StationTable | None,
    settings: DataSettings,
    by_stem: bool,
    unplaced: set[str],
) -> StationRows | None:
    """Return None if no station has coordinates. Those that lack them join `unplaced`."""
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
    kept, lines = np.ones(len(times), bool), sheet.own_lines
    if lines is not None:
        kept = np.resize(
            (sheet.rows.index >= lines.start) & (sheet.rows.index < lines.stop), len(kept)
        )
    codes, distinct = pd.factorize(keys)
    points = places.points[places.points.index.isin(distinct[np.bincount(codes, kept) > 0])]
    nodes = points.index.get_indexer(distinct)[codes]
    unplaced.update(labels[kept & (nodes < 0)].astype(str).unique())
    if points.empty:
        return None
    kept &= nodes >= 0
    static = places.static.reindex(points.index).drop(columns=list(fields), errors="ignore")
    fields |= {x: Field(places.units.get(x, ""), timed=False, precise=True) for x in static.columns}
    columns = {name: column[kept] for name, column in values.items()}
    first_rows = np.unique(nodes[kept], return_index=True)[1]
    spelled = labels.iloc[np.flatnonzero(kept)[first_rows]].astype(str).set_axis(points.index)
    return StationRows(
        path=sheet.path,
        rows=Rows.of(rounded(times[kept], settings.round_time, calendar), nodes[kept], columns),
        places=replace(places, points=points, static=static),
        labels=spelled if station or not coordinates else None,
        fields=fields,
        calendar=calendar,
        time_units=name_and_unit(time_columns(sheet, settings)[0], sheet)[1],
        flags=tuple(flag_columns(sheet, settings)),
    )


def as_piece(parts: list[StationRows], settings: DataSettings) -> Piece:
    """Join the parts of one table."""
    own, rows = parts[0], [parts[0].rows]
    if len(parts) > 1:
        own, rows = _joined(parts)
    places, geographic = own.places, names.are_geographic(own.places.names)
    domain = Domain.of_points(
        places.points.to_numpy(),
        places.names,
        geographic=geographic if settings.geographic is None else settings.geographic,
        labels=None if own.labels is None else tuple(own.labels),
        units=[places.units.get(name) or settings.units.get(name, "") for name in places.names],
    )
    static = {str(name): column.to_numpy() for name, column in places.static.items()}
    observations = Observations(own.path, domain, own.calendar, rows, static, settings)
    return replace(observations.piece(own.fields, "time", own.time_units), flags=own.flags)


def _joined(parts: list[StationRows]) -> tuple[StationRows, list[Rows]]:
    """Return the first part with all parts' stations, and each one's rows on those."""
    first, points = parts[0], pd.concat([part.places.points for part in parts])
    keys = pd.Series(points.index)
    if first.labels is None:
        keys = station_keys(points.groupby(list(points.columns)).ngroup())
    medians = median_places(points, keys, first.path)
    nodes = medians.index.get_indexer(pd.Index(keys))
    each = np.split(nodes, np.cumsum([len(part.places.points) for part in parts[:-1]]))
    firsts = np.unique(nodes, return_index=True)[1]
    static = pd.concat([part.places.static for part in parts]).iloc[firsts]
    labels = None if first.labels is None else pd.concat([x.labels for x in parts]).iloc[firsts]
    # A column that holds text in any part cannot be read.
    fields = {
        name: max((part.fields[name] for part in parts), key=lambda x: (bool(x.problem), x.default))
        for name in first.fields
    }
    places = replace(first.places, points=medians, static=static)
    rows = [replace(part.rows, nodes=own) for part, own in zip(parts, each, strict=True)]
    return replace(first, places=places, labels=labels, fields=fields), rows
