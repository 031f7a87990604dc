"""The list of keys, with the defaults and explanations that stand in the dataclasses."""

import ast
import inspect
from dataclasses import asdict, dataclass, fields
from functools import cache
from itertools import pairwise
from typing import Any, get_type_hints

from fen_dist.config.settings import Settings


@dataclass(frozen=True)
class Key:
    name: str
    type: Any
    default: Any


@cache
def sections() -> dict[str, Any]:
    return get_type_hints(Settings)


@cache
def keys() -> dict[str, Key]:
    """Every key, by its dotted name."""
    defaults = flatten(Settings())
    return {
        name: Key(name, hint, defaults[name])
        for section, cls in sections().items()
        for key, hint in get_type_hints(cls).items()
        if (name := f"{section}.{key}") in defaults
    }


def flatten(settings: Settings) -> dict[str, Any]:
    """The value of every key, by its dotted name."""
    return {
        f"{section.name}.{key}": value
        for section in fields(settings)
        for key, value in asdict(getattr(settings, section.name)).items()
    }


def explanations(section: str) -> dict[str, str]:
    """The docstring under each of a section's fields, by dotted name."""
    (definition,) = ast.parse(inspect.getsource(sections()[section])).body
    assert isinstance(definition, ast.ClassDef)
    return {
        f"{section}.{ast.unparse(field.target)}": " ".join(ast.literal_eval(text.value).split())
        for field, text in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }
