"""Stations in CSV and Parquet: long tables, or wide ones with a table of coordinates."""

import logging
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.domain import Domain
from data_prep.errors import UserError, require
from data_prep.readers import names, spellings
from data_prep.readers.observations import Observations
from data_prep.readers.piece import Field, Piece, reading
from data_prep.readers.sheets import Sheet, read_sheet
from data_prep.settings import DataSettings

log = logging.getLogger(__name__)
_DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
_NOT_FORECAST = (*names.STATION, *names.TIME[:-1], "altitude", "elevation", "alt", "index", "z")


@dataclass(frozen=True)
class _Places:
    """Stations and where they are."""

    names: tuple[str, ...]
    points: pd.DataFrame
    """A row a station, indexed by its key."""
    static: pd.DataFrame


def scan(paths: list[str], settings: DataSettings) -> list[Piece]:
    sheets, table = [], None
    for path in paths:
        with reading(path):
            sheet = read_sheet(path, settings)
        require(len(sheet.rows), f"{path} has a header but no rows.")
        if Path(path).name == Path(settings.station_table or "").name:
            table = _StationTable(sheet, settings)
        elif _time_columns(sheet, settings):
            sheets.append(sheet)
        else:
            require(
                len(paths) > 1 and table is None and _coordinate_columns(sheet, settings),
                f"{path} has no time column. Name it with data.time; the columns are "
                f"{', '.join(sheet.columns)}.",
            )
            table = _StationTable(sheet, settings)
    if table is not None and sheets and settings.station_column is None:
        settings = replace(settings, station_column=_matching_column(sheets, table, settings))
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


def _column(sheet: Sheet, given: str | None, usual: tuple[str, ...]) -> str | None:
    return names.find([given] if given else usual, sheet.columns)


def _time_columns(sheet: Sheet, settings: DataSettings) -> list[str]:
    """Return the columns that spell the time together: one, a date and a clock, or its parts."""
    main = _column(sheet, settings.time, names.TIME[:-1])
    parts = [names.find([part], sheet.columns) for part in _DATE_PARTS]
    if main is None and settings.time is None:
        if parts[0] and parts[1]:
            return [part for part in parts[: [*parts, None].index(None)] if part]
        main = parts[0] or parts[2] or parts[3] or _column(sheet, None, ("t",))
    if main is None:
        return []
    clock = names.find(("time", "hour"), [name for name in sheet.columns if name != main])
    if clock and names.find(("date", "datum"), [main]):
        has_clock = sheet.rows[main].astype(str).str.contains(":").any()
        return [main] if has_clock else [main, clock]
    return [main]


def _times(sheet: Sheet, settings: DataSettings) -> tuple[np.ndarray, str | None]:
    first, *others = _time_columns(sheet, settings)
    text = [sheet.rows[column].astype(str) for column in (first, *others)]
    if others and names.find(["year"], [first]):
        text += [pd.Series(fill, sheet.rows.index) for fill in ("", "", "1", "0", "0", "0")][
            len(text) :
        ]
        year, month, day, hour, minute, second = (part.str.zfill(2) for part in text)
        joined = year + "-" + month + "-" + day + " " + hour + ":" + minute + ":" + second
    elif others:
        joined = text[0] + " " + text[1].mask(text[1].str.isdigit(), text[1].str.zfill(2) + ":00")
    else:
        joined = sheet.rows[first]
    return spellings.times(replace(sheet, rows=joined.to_frame(first)), first, settings)


def _coordinate_columns(sheet: Sheet, settings: DataSettings) -> list[str]:
    if settings.coordinates is not None:
        found = [names.find([name], sheet.columns) for name in settings.coordinates]
        return [name for name in found if name] if all(found) else []
    free = [name for name in sheet.columns if not names.find(settings.variables or [], [name])]
    lon, lat = names.find(names.LONGITUDE, free), names.find(names.LATITUDE, free)
    if lon and lat:
        return [lon, lat]
    found = [names.find(usual, free) for usual in (names.X, names.Y, names.Z)]
    return [name for name in found if name] if found[0] else []


def _members(sheet: Sheet, settings: DataSettings) -> list[tuple[str, Sheet]]:
    given = None if settings.trajectories == "auto" else settings.trajectories
    column = _column(sheet, given, names.TRAJECTORY)
    if column is None:
        return [("", sheet)]
    groups = sheet.rows.drop(columns=column).groupby(sheet.rows[column].astype(str))
    return [(str(label), replace(sheet, rows=rows)) for label, rows in groups]


def _keys(labels: pd.Series) -> pd.Series:
    """Spreadsheets change case, drop leading zeros and add ".0"; a key survives all three."""
    codes, distinct = pd.factorize(labels.astype("string").fillna(""))
    text = distinct.str.normalize("NFKC").str.strip().str.lower()
    keys = text.str.replace(r"^0*(\d+)(?:[.,]0+)?$", r"\1", regex=True)
    return pd.Series(keys.take(codes), labels.index)


def _places(sheet: Sheet, keys: pd.Series, settings: DataSettings, *, alone: bool) -> _Places:
    """Read the coordinates of `sheet` and, if it is a table of stations `alone`, its numbers."""
    columns = _coordinate_columns(sheet, settings)
    require(
        columns,
        f"{sheet.path} has no coordinates. Name them with data.coordinates, or give a table of "
        f"stations in data.station_table. The columns are {', '.join(sheet.columns)}.",
    )
    points = pd.DataFrame({c: spellings.coordinates(sheet, c, settings) for c in columns})
    stations = points.groupby(keys.array)
    wander = (stations.max() - stations.min()).max(axis=1)
    extent = max((points.max() - points.min()).max(), float(names.are_geographic(columns)))
    for key in wander.index[wander > 0.01 * extent][:1]:
        raise UserError(
            f"In {sheet.path}, the station '{key}' is at more than one place. Give each place its "
            "own name, or name the right column in data.station_column."
        )
    others = [column for column in sheet.columns if alone and column not in columns]
    static = pd.DataFrame(_fields(sheet, others, settings)[1], index=range(len(keys)))
    spelled = tuple(_spelling(column, sheet, settings) for column in columns)
    return _Places(spelled, stations.median().dropna(), static.groupby(keys.array).first())


class _StationTable:
    """A table of coordinates, read once for all the files that rely on it."""

    def __init__(self, sheet: Sheet, settings: DataSettings) -> None:
        self.path = sheet.path
        keys = {name: _keys(sheet.rows[name]) for name in sheet.columns}
        self._keys = {name: set(own) - {""} for name, own in keys.items()}
        self._read = cache(lambda name: _places(sheet, keys[name], settings, alone=True))
        # Whatever could be a station's name.
        self.listed = {
            k for own in self._keys.values() if 2 * len(own) > len(sheet.rows) for k in own
        }

    def places(self, keys: set[str]) -> _Places:
        """The column that names the stations is the one that holds most of the data's names."""
        return self._read(max(self._keys, key=lambda name: len(self._keys[name] & keys)))


def _matching_column(
    sheets: list[Sheet], table: _StationTable, settings: DataSettings
) -> str | None:
    """Return a first column with an unusual name, if it holds the table's stations."""
    sheet, listed = sheets[0], table.listed
    others = [name for name in sheet.columns if name not in _time_columns(sheet, settings)]
    elsewhere = _keys(pd.Series([*others, Path(sheet.path).name.partition(".")[0]]))
    if not others or names.find(names.STATION, others) or elsewhere.isin(listed).any():
        return None
    labels = pd.concat([own.rows[others[0]] for own in sheets if others[0] in own.columns])
    return others[0] if _keys(labels.drop_duplicates()).isin(listed).mean() > 0.5 else None


def _spelling(column: str, sheet: Sheet, settings: DataSettings) -> str:
    """Return a column's name as the settings spell it, else in lower case."""
    if sum(name.casefold() == column.casefold() for name in sheet.columns) > 1:
        return column
    given = [*(settings.variables or []), *settings.inputs]
    same = [name for name in given if name.casefold() == column.casefold()]
    similar = [name for name in given if names.find([name], sheet.columns) == column]
    return next(iter(same or similar), column.lower())


def _fields(
    sheet: Sheet, columns: list[str], settings: DataSettings
) -> tuple[dict[str, Field], dict[str, np.ndarray]]:
    fields, values = {}, {}
    for column in columns:
        name = _spelling(column, sheet, settings)
        fields[name] = Field(precise=True, default=not names.find(_NOT_FORECAST, [column]))
        named = name in (*(settings.variables or [name]), *settings.inputs)
        if not named and name not in str(settings.fixed):
            continue
        try:
            values[name] = spellings.numbers(sheet, column, settings)
        except spellings.NotNumbersError as error:
            default = fields[name].default and error.partly
            fields[name] = replace(fields[name], default=default, problem=str(error))
    return fields, values


def _piece(
    sheet: Sheet,
    table: _StationTable | None,
    settings: DataSettings,
    by_stem: bool,
    unplaced: set[str],
) -> Piece | None:
    times, calendar = _times(sheet, settings)
    time_columns = _time_columns(sheet, settings)
    coordinates = _coordinate_columns(sheet, settings)
    station = _column(sheet, settings.station_column, names.STATION)
    require(
        station or not settings.station_column,
        f"data.station_column: {sheet.path} has only the columns {', '.join(sheet.columns)}.",
    )
    others = [name for name in sheet.columns if name not in (*time_columns, *coordinates, station)]
    stem = Path(sheet.path).name.partition(".")[0]

    wide = False
    if station is not None:
        labels = sheet.rows[station]
    elif coordinates or table is None:
        at = pd.DataFrame({c: spellings.coordinates(sheet, c, settings) for c in coordinates})
        labels = at.groupby(coordinates).ngroup() if coordinates else pd.Series([""])
    else:
        listed = table.listed
        known = _keys(pd.Series(others)).isin(listed).to_numpy()
        if wide := bool(known.any()):
            unplaced.update(np.array(others)[~known].tolist())
            others = np.array(others)[known].tolist()
        require(
            wide or _keys(pd.Series([stem]))[0] in listed,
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
        values = {name: np.concatenate([spellings.numbers(sheet, c, settings) for c in others])}
        times = np.tile(times, len(others))
    else:
        fields, values = _fields(sheet, others, settings)

    keys = _keys(labels)
    if table is None or coordinates:
        places = _places(sheet, keys, settings, alone=False)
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
