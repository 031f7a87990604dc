"""Work out a new store's schema from the pieces of its source."""

import logging

import numpy as np

from data_prep.assemble import fixed
from data_prep.assemble.fields import all_fields, choose_fields, expand, report_fields
from data_prep.assemble.grouping import MODES, Group, group_pieces
from data_prep.assemble.vectors import east_north_pairs
from data_prep.io.errors import reading, require
from data_prep.io.roles import Role, values_with
from data_prep.readers.piece import Piece
from data_prep.records import Domain, Schema, calendars, projection, regions
from data_prep.settings import DataSettings

log = logging.getLogger(__name__)


def infer_schema(pieces: list[Piece], data: DataSettings) -> tuple[Schema, list[Group], str]:
    """Return the schema, and the trajectories' files with the mode in which they were grouped."""
    _report_selection(pieces, data)
    fields, (variables, inputs) = all_fields(pieces), choose_fields(pieces, data)
    require(
        data.trajectories in ("auto", *MODES) or any(piece.member for piece in pieces),
        f"data.trajectories={data.trajectories} is not auto, one, files, folders, or a dimension "
        "or column of the source.",
    )
    known = {"all", "time", *fields, *pieces[0].domain.names}
    for key in ("units", "missing") if isinstance(data.missing, dict) else ("units",):
        for name in getattr(data, key).keys() - known:
            expand(fields, [name], f"data.{key}.{name}")
    groups, mode = group_pieces(pieces, variables + inputs, data)
    report_fields(
        pieces,
        [*variables, *inputs, *data.keep, *fixed.fields_needed(data.fixed, pieces[0].domain)],
    )
    units = groups[0].units
    attributes = {name: fields[name].attributes for name in variables}
    attributes |= {name: {**fields[name].attributes, "units": units[name]} for name in inputs}
    domain, piece = groups[0].domain, groups[0].pieces[0]
    static = [n for n in inputs if all(_is_static(n, group.pieces) for group in groups)]
    if data.periodic:
        require(
            len(data.periodic) == len(domain.axes),
            f"data.periodic={data.periodic} needs a period for each of {', '.join(domain.names)}.",
        )
        require(
            not domain.geographic or not any(data.periodic),
            "data.periodic does not apply to longitude and latitude, which are projected. "
            "To take them as plain coordinates, set data.geographic=false.",
        )
    forcing = [name for name in inputs if name not in static]
    projected, pairs = None, tuple[tuple[str, str], ...]()
    if domain.geographic:
        pairs = east_north_pairs({x: fields[x] for x in variables + inputs}, units, data.vectors)
        roles = [set(variables), set(forcing), set(static)]
        whole = tuple(pair for pair in pairs if any(set(pair) <= own for own in roles))
        require(
            whole == pairs or data.vectors is None,
            f"In data.vectors={data.vectors}, a pair must both be variables or like inputs.",
        )
        pairs = whole
        projected = _projection(groups, data, pairs)
    on_sphere = projection.is_sphere(projected)
    daily = expand(fields, data.daily, "data.daily")
    require(set(daily) <= set(variables), f"data.daily={data.daily} must name forecast variables.")
    require(not daily or piece.calendar, "data.daily needs dates, but the source has none.")
    vectors: dict[str, list[str]] = {}
    for name in variables:
        if vector := fields[name].vector:
            vectors.setdefault(vector, []).append(name)
    schema = Schema(
        variables=tuple(variables),
        units=tuple(units[name] for name in variables),
        static=tuple(static),
        forcing=tuple(forcing),
        calendar=piece.calendar,
        time_name=piece.time_name,
        time_units=calendars.EPOCH if piece.calendar else piece.time_units,
        coordinates=domain.names,
        coordinate_units=tuple(axis.units for axis in domain.axes),
        projection=projected,
        vectors=vectors,
        attributes=attributes,
        reading=values_with(data, Role.KEPT_WITH_MODEL),
        east_north=pairs if on_sphere else (),
        by_area=on_sphere and domain.kind == "grid",
    )
    return schema, groups, mode


def _projection(groups: list[Group], data: DataSettings, pairs: tuple[tuple[str, str], ...]) -> str:
    domain = groups[0].domain
    require(len(domain.axes) == 2, "data.geographic needs exactly two coordinates.")
    distinct = {group.domain.key: group.domain for group in groups}.values()
    points = [other.coordinates[regions.wanted_nodes(other, data.region)] for other in distinct]
    by_compass = bool(pairs) or (domain.kind == "grid" and not domain.is_turned)
    chosen = projection.choose(np.concatenate(points), by_compass=by_compass)
    if projection.is_sphere(chosen):
        vectors = "".join(f" {east} and {north} are one vector." for east, north in pairs)
        log.info("The domain fits no plane, so it is meshed on the sphere.%s", vectors)
    return chosen


def _report_selection(pieces: list[Piece], data: DataSettings) -> None:
    picked = {pair for piece in pieces for pair in piece.selected}
    for key in data.select:
        values = sorted(value for own, value in picked if own == key)
        require(values, f"data.select.{key}: the source has no dimension or column '{key}'.")
        log.info("Reading %s=%s", key, " or ".join(values))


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
