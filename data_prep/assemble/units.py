"""Bring all files to the same units: those of the store or model, or else of the first file."""

import logging
from dataclasses import replace

from data_prep.io.errors import UserError, require
from data_prep.readers.piece import Piece
from data_prep.records import SAME, Domain, Schema, conversion
from data_prep.records.units import converted, is_physical
from data_prep.settings import DataSettings

log = logging.getLogger(__name__)


def settings_for(schema: Schema, data: DataSettings) -> DataSettings:
    """Return the settings under which new files give the schema's fields under their old names."""
    lengths = (
        {}
        if schema.projection
        else dict(zip(schema.coordinates, schema.coordinate_units, strict=True))
    )
    units = {name: unit for name, unit in lengths.items() if unit} | data.units
    return replace(data, variables=data.variables or list(schema.variables), units=units)


def unit_in(piece: Piece, name: str, data: DataSettings) -> str:
    """Return a field's unit in one file. The setting stands in for one that cannot be read."""
    stated, given = piece.fields[name].units, _given(name, piece.fields[name].vector, data)
    return (
        given
        if given and not is_physical(stated) and (not stated or not conversion(stated, given))
        else stated
    )


def common_units(
    pieces: list[Piece], names: list[str], data: DataSettings, schema: Schema | None
) -> dict[str, str]:
    """Return each field's unit, once it is known that every file can be converted to it."""
    units = {}
    for name in names:
        found = {
            unit_in(piece, name, data): piece.path for piece in pieces[::-1] if name in piece.fields
        }
        first = next(
            (unit_in(p, name, data) for p in pieces if name in p.fields and p.fields[name].units),
            "",
        )
        choices = {
            (schema.all_units.get(name, "") if schema else ""): "the store or model",
            _given(
                name, next((p.fields[name].vector for p in pieces if name in p.fields), None), data
            ): f"data.units.{name}",
            first: found.get(first, ""),
        }
        units[name] = target = next(filter(None, choices), "")
        for unit, path in found.items():
            change = conversion(unit, target)
            require(
                change,
                f"{name} is in '{target}' in {choices[target]}, but in '{unit}' in {path}, which "
                "cannot be converted to that. If the numbers are alike, set "
                f"data.units.{name}='{target}'.",
            )
            if change != SAME:
                log.info("Converting %s from %s to %s", name, unit, target)
            elif target and not unit and len(found) > 1:
                log.warning(
                    f"{path} states no unit of {name}, so it is taken to be {target}. If it is "
                    f"not, set data.units.{name}."
                )
    return units


def with_common_axes(pieces: list[Piece], data: DataSettings, schema: Schema | None) -> list[Piece]:
    """Return the pieces with their coordinates, and times without dates, in the same units."""
    stated = next(
        (p.domain for p in pieces if any(axis.units for axis in p.domain.axes)), pieces[0].domain
    )
    lengths = [axis.units for axis in stated.axes]
    clock = data.units.get("time") or next(
        (p.time_units for p in pieces if p.time_units and not p.calendar), ""
    )
    if schema:
        lengths = list(schema.coordinate_units) if any(schema.coordinate_units) else lengths
        clock = clock if schema.calendar else schema.time_units or clock
    domains: dict[Domain, Domain] = {}
    result = []
    for piece in pieces:
        if piece.domain not in domains:
            plane = (
                not piece.domain.geographic
                and not stated.geographic
                and not (schema and schema.projection)
            )
            domains[piece.domain] = piece.domain.in_units(lengths if plane else (), piece.path)
        piece = replace(piece, domain=domains[piece.domain])
        if piece.times is not None and piece.calendar is None:
            own = piece.time_units or data.units.get("time", "")
            change = conversion(*(unit.partition(" since ")[0] for unit in (own, clock)))
            if change is None:
                raise UserError(
                    f"Time is in '{own}' in {piece.path}, which cannot be converted to '{clock}'."
                )
            # The same instant must be equal in every unit.
            times = piece.times if change == SAME else converted(piece.times, change).round(9)
            piece = replace(piece, times=times, time_units=clock)
        result.append(piece)
    return result


def _given(name: str, vector: str | None, data: DataSettings) -> str:
    return data.units.get(name) or data.units.get(vector or "", "")
