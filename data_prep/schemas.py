"""Work out a new store's schema from the pieces of its source."""

from dataclasses import asdict

import numpy as np

from data_prep import calendars, projection, regions
from data_prep.domain import Domain
from data_prep.errors import require
from data_prep.features import Catalogue
from data_prep.readers.piece import Piece, reading
from data_prep.records import Schema
from data_prep.settings import READING_KEYS, DataSettings


def derive_schema(
    catalogue: Catalogue,
    variables: list[str],
    inputs: list[str],
    groups: dict[str, list[Piece]],
    domains: list[Domain],
    data: DataSettings,
) -> Schema:
    domain, piece = domains[0], next(iter(groups.values()))[0]
    static = [n for n in inputs if all(_is_static(n, own) for own in groups.values())]
    plane = None
    if domain.geographic:
        require(len(domain.axes) == 2, "data.geographic needs exactly two coordinates.")
        distinct = {other.key: other for other in domains}.values()
        points = [other.coordinates[regions.wanted_nodes(other, data.region)] for other in distinct]
        plane = projection.choose(np.concatenate(points))
    daily = catalogue.expand(data.daily, "data.daily")
    require(set(daily) <= set(variables), f"data.daily={data.daily} must name forecast variables.")
    require(not daily or piece.calendar, "data.daily needs dates, but the source has none.")
    return Schema(
        variables=tuple(variables),
        units=tuple(catalogue.fields[name].units for name in variables),
        static=tuple(static),
        forcing=tuple(name for name in inputs if name not in static),
        calendar=piece.calendar,
        time_name=piece.time_name,
        time_units=calendars.EPOCH if piece.calendar else piece.time_units,
        coordinates=domain.names,
        coordinate_units=tuple(axis.units for axis in domain.axes),
        projection=plane,
        vectors=catalogue.vectors(variables),
        reading={key: value for key, value in asdict(data).items() if key in READING_KEYS},
    )


def _is_static(name: str, pieces: list[Piece]) -> bool:
    """Whether a field has no time or, in formats that repeat it with each frame, never changes."""
    holders = [piece for piece in pieces if name in piece.fields and piece.fields[name].timed]
    first: dict[Domain, np.ndarray] = {}
    for piece in holders:
        if not piece.repeats_static:
            return False
        for frames in np.array_split(np.arange(piece.frames), -(-piece.frames // 64)):
            with reading(piece.path):
                values = piece.load([name], frames)[0]
            values = np.vstack([values, first.get(piece.domain, values[0])])
            first[piece.domain] = np.fmax.reduce(values)
            if np.any(np.fmin.reduce(values) < first[piece.domain]):
                return False
    return True
