"""Decide which fields are forecast and which are inputs."""

from collections.abc import Sequence
from dataclasses import replace

from data_prep.assemble import fixed
from data_prep.io.errors import UserError, require, suggestion
from data_prep.readers.piece import Field, Piece
from data_prep.records import Schema
from data_prep.settings import DataSettings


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
                f"It has {', '.join(choices)}."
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
            f"(and the time with data.time), from {', '.join(fields)}.",
        )
        return variables, inputs
    variables = expand(fields, data.variables, "data.variables")
    still = [name for name in variables if not fields[name].timed]
    require(not still, f"{', '.join(still)} has no time. Move it to data.inputs.")
    twice = [name for name in variables if name in inputs]
    require(not twice, f"data.variables and data.inputs both name {', '.join(twice)}.")
    return variables, inputs


def check_readable(pieces: list[Piece], names: list[str], schema: Schema | None) -> None:
    """Refuse fields that need a further setting, or whose unit differs between files."""
    known = zip(schema.variables, schema.units, strict=True) if schema else ()
    units = {name: (unit, "the store or model") for name, unit in known}
    for piece in pieces:
        for name in names:
            if (field := piece.fields.get(name)) is None:
                continue
            require(field.problem is None, str(field.problem))
            first, path = units.setdefault(name, (field.units, piece.path))
            require(
                not first or not field.units or _unit_key(first) == _unit_key(field.units),
                f"{name} is in '{first}' in {path}, but in '{field.units}' in {piece.path}. "
                "Convert the files to one unit, spelled alike.",
            )


def _usefulness(field: Field) -> tuple[bool, ...]:
    return field.timed, not field.idle, field.default


def _unit_key(units: str) -> str:
    """Make m/s, m s-1 and m s**-1 alike, and so degC and degrees_C."""
    text = units.lower().replace("/s", "s-1").replace("degrees", "deg").replace("celsius", "c")
    return "".join(char for char in text if char not in " _*^.").replace("degc", "c")


def mark_static(pieces: list[Piece]) -> list[Piece]:
    """Beside files with time, a file of one frame and no time holds static fields."""
    if all(piece.times is None for piece in pieces):
        return pieces
    return [
        replace(piece, fields={n: replace(f, timed=False) for n, f in piece.fields.items()})
        if piece.times is None and piece.frames == 1
        else piece
        for piece in pieces
    ]


def value_type(pieces: list[Piece], variables: Sequence[str]) -> str:
    """Return float32, unless that would lose digits of a variable."""
    precise = any(p.fields[name].precise for p in pieces for name in variables if name in p.fields)
    return "float64" if precise else "float32"
