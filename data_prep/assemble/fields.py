"""Decide which fields are forecast and which are inputs."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

from data_prep.assemble import fixed
from data_prep.io.errors import UserError, listing, require, suggestion
from data_prep.readers.piece import ALONG_GRID, Field, Piece
from data_prep.records import Schema
from data_prep.settings import DataSettings

log = logging.getLogger(__name__)


def all_fields(pieces: list[Piece]) -> dict[str, Field]:
    """Return every field of a source, as the piece that has the most of it describes it."""
    fields: dict[str, Field] = {}
    for piece in pieces:
        for name, field in piece.fields.items():
            if name not in fields or _usefulness(field) > _usefulness(fields[name]):
                fields[name] = field
    return fields


def expand(fields: dict[str, Field], names: Sequence[str], key: str) -> list[str]:
    """Return the fields that the setting `key` names: a vector field gives its components."""
    found = []
    for name in names:
        parts = [n for n, f in fields.items() if f.vector == name and not f.idle]
        if name not in fields and not parts:
            choices = list(dict.fromkeys(f.vector or n for n, f in fields.items()))
            raise UserError(
                f"{key}: the source has no field '{name}'.{suggestion(name, choices)} "
                f"It has {listing(choices, 30)}."
            )
        found += parts or [name]
    return list(dict.fromkeys(found))


def choose_fields(pieces: list[Piece], data: DataSettings) -> tuple[list[str], list[str]]:
    """Return the variables and the inputs. By default, all that varies is a variable."""
    fields, rule_fields = all_fields(pieces), fixed.fields_needed(data.fixed, pieces[0].domain)
    expand(fields, rule_fields, "data.fixed")
    inputs = expand(fields, data.inputs, "data.inputs")
    if data.variables is None:
        usual = [n for n, f in fields.items() if f.default and f.timed and not f.idle]
        variables = [name for name in usual if name not in inputs + rule_fields]
        require(
            variables,
            "No field of the source varies in space and time. Name some with data.variables "
            f"(and the time with data.time), from {listing(fields, 30)}.",
        )
        return variables, inputs
    variables = expand(fields, data.variables, "data.variables")
    still = [name for name in variables if not fields[name].timed]
    require(not still, f"{listing(still, 30)} has no time. Move it to data.inputs.")
    twice = [name for name in variables if name in inputs]
    require(not twice, f"data.variables and data.inputs both name {listing(twice, 30)}.")
    return variables, inputs


def check_readable(pieces: list[Piece], names: list[str], schema: Schema | None) -> None:
    """Refuse fields that need a further setting, or whose direction differs between files."""
    known = {
        name: (own, "the store or model")
        for name, own in (schema.attributes if schema else {}).items()
    }
    for piece in pieces:
        for name in piece.fields.keys() & set(names):
            field = piece.fields[name]
            require(field.problem is None, str(field.problem))
            first, path = known.setdefault(name, (field.attributes, piece.path))
            require(
                {_direction(first), _direction(field.attributes)} != {"grid", "compass"},
                f"{name} points along the grid's axes in one of {path} and {piece.path}, and east "
                "or north in the other. Rotate one of them first.",
            )


def report_fields(pieces: list[Piece], used: list[str]) -> None:
    """Say which fields that vary are not used, and which are not eastward or northward."""
    fields = all_fields(pieces)
    left = [
        f"{name} ({field.left_out})" if field.left_out else name
        for name, field in fields.items()
        if name not in used and field.timed and not field.idle and (field.default or field.left_out)
    ]
    if left:
        log.info("Left out %d fields: %s. See data.variables.", len(left), listing(left))
    if turned := [
        name for name in used if name in fields and _direction(fields[name].attributes) == "grid"
    ]:
        log.info("These point along the grid's own axes, not east or north: %s.", listing(turned))


def _direction(attributes: dict[str, str]) -> str:
    if attributes.get("comment") == ALONG_GRID:
        return "grid"
    return "compass" if re.search("eastward|northward", attributes.get("standard_name", "")) else ""


def _usefulness(field: Field) -> tuple[bool, ...]:
    return field.timed, not field.idle, field.default


def mark_static(pieces: list[Piece]) -> list[Piece]:
    """Beside files with times, or dates, a file of one frame without them holds static fields."""
    timed = any(piece.times is not None for piece in pieces)
    dated = any(piece.calendar for piece in pieces)
    return [
        replace(
            piece, times=None, fields={n: replace(f, timed=False) for n, f in piece.fields.items()}
        )
        if piece.frames == 1 and (not piece.calendar if dated else timed and piece.times is None)
        else piece
        for piece in pieces
    ]


def value_type(pieces: list[Piece], variables: Sequence[str]) -> str:
    """Return float32, unless that would lose digits of a variable."""
    precise = any(p.fields[name].precise for p in pieces for name in variables if name in p.fields)
    return "float64" if precise else "float32"
