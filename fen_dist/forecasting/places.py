"""The places at which a forecast's values are given."""

from os import PathLike
from typing import Any

import numpy as np

from data_prep.io.errors import require
from data_prep.records import Domain, Schema
from fen_dist.forecasting.datasets import domain_of


def given_places(places: Any, schema: Schema) -> Domain:
    """Points (point, space) in the data's own coordinates, or a CSV file of them."""
    labels = None
    if isinstance(places, str | PathLike):
        from data_prep.convert.raw import read_points

        places, labels = read_points(str(places), schema)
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
