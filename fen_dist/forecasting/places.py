"""The places at which a forecast's values are given."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.domain import Domain
from data_prep.errors import UserError, require
from data_prep.readers.piece import reading
from data_prep.records import Schema
from data_prep.settings import DataSettings
from fen_dist.forecasting.datasets import domain_of


def given_places(places: Any, schema: Schema) -> Domain:
    """Points (point, space) in the data's own coordinates, or a CSV file of them."""
    labels = None
    if isinstance(places, str | PathLike):
        places, labels = _read_table(str(places), schema)
    space = len(schema.coordinates)
    try:
        points = np.array(places, np.float64, ndmin=2)
    except (TypeError, ValueError):
        points = np.empty(0)
    points = points.reshape(-1, 1) if space == 1 else points
    require(
        points.size and points.shape[1:] == (space,) and np.isfinite(points).all(),
        f"Each place in forecast.at needs {space} number(s): {', '.join(schema.coordinates)}.",
    )
    return domain_of(points, schema, labels=labels)


def _read_table(path: str, schema: Schema) -> tuple[np.ndarray, tuple[str, ...] | None]:
    from data_prep.readers import names, numbers, sheets

    require(
        Path(path).is_file(),
        f"forecast.at={path} is not `mesh`, `source`, a file or a list of points.",
    )
    spelling = {k: v for k, v in schema.reading.items() if k in ("encoding", "station_column")}
    settings = DataSettings(coordinates=list(schema.coordinates), **spelling)
    with reading(path):
        sheet = sheets.read_sheet(path, settings)
    usual = (names.LONGITUDE, names.LATITUDE) if schema.projection else (names.X, names.Y, names.Z)
    columns = []
    for name, others in zip(schema.coordinates, usual, strict=False):
        column = names.find([name, *others], sheet.columns)
        require(column, f"{path} has no column {name}, only {', '.join(sheet.columns)}.")
        columns.append(numbers.coordinates(sheet, str(column), settings))
    points = np.column_stack(columns)
    for line in sheet.rows.index[np.isnan(points).any(axis=1)][:1]:
        raise UserError(f"{path}, line {line} lacks a coordinate.")
    station = names.find(filter(None, [settings.station_column, *names.STATION]), sheet.columns)
    return points, tuple(sheet.rows[station].astype(str)) if station else None
