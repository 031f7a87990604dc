"""Decide which fields are forecast and which are inputs."""

import difflib
from dataclasses import dataclass

from data_prep.errors import UserError, require
from data_prep.readers.piece import Field, Piece
from data_prep.records import Schema
from data_prep.settings import DataSettings


@dataclass(frozen=True)
class Catalogue:
    """Every field of a source."""

    fields: dict[str, Field]

    @classmethod
    def of(cls, pieces: list[Piece]) -> "Catalogue":
        fields: dict[str, Field] = {}
        for piece in pieces:
            for name, field in piece.fields.items():
                seen = fields.get(name)
                if seen is None or _standing(field) > _standing(seen):
                    fields[name] = field
        return cls(fields)

    def expand(self, names: list[str], key: str) -> list[str]:
        """Return the fields that the names stand for: a vector field gives its components."""
        found = []
        for name in names:
            parts = [n for n, f in self.fields.items() if f.vector == name and not f.idle]
            if name not in self.fields and not parts:
                choices = list(dict.fromkeys(f.vector or n for n, f in self.fields.items()))
                close = difflib.get_close_matches(name, choices, 1)
                raise UserError(
                    f"{key}: the source has no field '{name}'. "
                    + (f"Did you mean '{close[0]}'? " if close else "")
                    + f"It has {', '.join(choices)}."
                )
            found += parts or [name]
        return list(dict.fromkeys(found))

    def variables(self, data: DataSettings, others: list[str]) -> list[str]:
        """Return the features: those named, or else all that vary and have no other use."""
        if data.variables is None:
            usual = [n for n, f in self.fields.items() if f.default and f.timed and not f.idle]
            found = [name for name in usual if name not in others]
            require(
                found,
                "No field of the source varies in space and time. Name some with data.variables "
                f"(and the time with data.time), from {', '.join(self.fields)}.",
            )
            return found
        found = self.expand(data.variables, "data.variables")
        still = [name for name in found if not self.fields[name].timed]
        require(not still, f"{', '.join(still)} has no time. Move it to data.inputs.")
        twice = [name for name in found if name in self.expand(data.inputs, "data.inputs")]
        require(not twice, f"data.variables and data.inputs both name {', '.join(twice)}.")
        return found

    def vectors(self, names: list[str]) -> dict[str, list[str]]:
        result: dict[str, list[str]] = {}
        for name in names:
            if vector := self.fields[name].vector:
                result.setdefault(vector, []).append(name)
        return result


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


def _standing(field: Field) -> tuple[bool, ...]:
    return field.timed, not field.idle, field.default


def _unit_key(units: str) -> str:
    """Make m/s, m s-1 and m s**-1 alike, and so degC and degrees_C."""
    text = units.lower().replace("/s", "s-1").replace("degrees", "deg").replace("celsius", "c")
    return "".join(char for char in text if char not in " _*^.").replace("degc", "c")
