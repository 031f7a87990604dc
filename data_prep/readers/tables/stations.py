"""Which stations a table names, and where they are."""

from dataclasses import dataclass

import pandas as pd

from data_prep.io.errors import UserError, listing, require
from data_prep.readers import names
from data_prep.readers.tables.columns import (
    coordinate_columns,
    name_and_unit,
    read_fields,
    spelling,
)
from data_prep.readers.tables.dates import time_columns
from data_prep.readers.tables.numbers import read_coordinates
from data_prep.readers.tables.sheets import Sheet
from data_prep.settings import DataSettings


@dataclass(frozen=True)
class Places:
    """Stations and where they are."""

    names: tuple[str, ...]
    points: pd.DataFrame
    """A row a station, indexed by its key."""
    static: pd.DataFrame
    units: dict[str, str]
    """Of the coordinates and the static fields."""


def station_keys(labels: pd.Series) -> pd.Series:
    """Spreadsheets change case, drop leading zeros and add ".0"; a key survives all three."""
    codes, distinct = pd.factorize(labels.astype("string").fillna(""))
    text = distinct.str.normalize("NFKC").str.strip().str.lower()
    keys = text.str.replace(r"^0*(\d+)(?:[.,]0+)?$", r"\1", regex=True)
    return pd.Series(keys.take(codes), labels.index)


def read_places(sheet: Sheet, keys: pd.Series, settings: DataSettings, *, alone: bool) -> Places:
    """Read the coordinates of `sheet` and, if it is a table of stations `alone`, its numbers."""
    columns = coordinate_columns(sheet, settings)
    require(
        columns,
        f"{sheet.path} has no coordinates. Name them with data.coordinates, or give a table of "
        f"stations in data.station_table. The columns are {listing(sheet.columns, 30)}.",
    )
    points = pd.DataFrame({c: read_coordinates(sheet, c, settings) for c in columns})
    medians = median_places(points, keys, sheet.path)
    others = [column for column in sheet.columns if alone and column not in columns]
    static = pd.DataFrame(read_fields(sheet, others, settings)[1], index=range(len(keys)))
    units = {spelling(x, sheet, settings): name_and_unit(x, sheet)[1] for x in (*columns, *others)}
    spelled = tuple(spelling(column, sheet, settings) for column in columns)
    return Places(spelled, medians, static.groupby(keys.array).first(), units)


def median_places(points: pd.DataFrame, keys: pd.Series, path: str) -> pd.DataFrame:
    """Return a row for each station of the `keys`, which name the rows of `points`."""
    stations = points.groupby(keys.array)
    wander = (stations.max() - stations.min()).max(axis=1)
    is_geographic = names.are_geographic(list(points.columns))
    extent = max((points.max() - points.min()).max(), float(is_geographic))
    if len(moved := wander.index[wander > 0.01 * extent]):
        raise UserError(
            f"In {path}, the station '{moved[0]}' is at more than one place. Give each "
            "place its own name, or name the right column in data.station_column. Stations that "
            "move are not supported."
        )
    return stations.median().dropna()


class StationTable:
    """A table of coordinates, read once for all the files that rely on it."""

    def __init__(self, sheet: Sheet, settings: DataSettings) -> None:
        self.path, self._sheet, self._settings = sheet.path, sheet, settings
        keys = {name: station_keys(sheet.rows[name]) for name in sheet.columns}
        self._keys = {name: set(own) - {""} for name, own in keys.items()}
        self._places: dict[str, Places] = {}
        # Whatever could be a station's name.
        self.listed = {
            k for own in self._keys.values() if 2 * len(own) > len(sheet.rows) for k in own
        }

    def places(self, keys: set[str]) -> Places:
        """The column that names the stations is the one that holds most of the data's names."""
        column = max(self._keys, key=lambda name: len(self._keys[name] & keys))
        if column not in self._places:
            own = station_keys(self._sheet.rows[column])
            self._places[column] = read_places(self._sheet, own, self._settings, alone=True)
        return self._places[column]


def matching_column(sheets: list[Sheet], table: StationTable, settings: DataSettings) -> str | None:
    """Return a first column with an unusual name, if it holds the table's stations."""
    sheet, listed = sheets[0], table.listed
    timing = time_columns(sheet, settings)
    others = [name for name in sheet.columns if name not in timing]
    elsewhere = station_keys(pd.Series([*others, sheet.name]))
    if not others or names.find(names.STATION, others) or elsewhere.isin(listed).any():
        return None
    labels = pd.concat([own.rows[others[0]] for own in sheets if others[0] in own.columns])
    return others[0] if station_keys(labels.drop_duplicates()).isin(listed).mean() > 0.5 else None
