"""From a tree of plain values to typed settings, or to one message that names the bad key."""

import difflib
import math
from collections.abc import Iterable
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from data_prep.errors import UserError, require
from fen_dist.config.keys import keys, sections
from fen_dist.config.settings import Settings


def check(tree: dict[str, Any]) -> Settings:
    values: dict[str, dict[str, Any]] = {section: {} for section in sections()}
    for section, entries in tree.items():
        if not isinstance(entries, dict):
            require(section in sections(), _unknown(section))
            raise UserError(f"{section} is a section. Set its keys, as in {section}.KEY=VALUE.")
        require(entries or section in sections(), _unknown(section))
        for key, value in entries.items():
            name = f"{section}.{key}"
            require(name in keys(), _unknown(name))
            values[section][key] = convert(name, value)
    return Settings(**{section: cls(**values[section]) for section, cls in sections().items()})


def takes_only_text(hint: Any) -> bool:
    """Whether a key of this type holds text, or a list of text, and nothing else."""
    if get_origin(hint) is Literal:
        return all(isinstance(choice, str) for choice in get_args(hint))
    if get_origin(hint) is dict:
        return False
    parts = get_args(hint)
    return all(map(takes_only_text, parts)) if parts else hint in (str, NoneType)


def suggestion(name: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(name.lower(), list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def _unknown(name: str) -> str:
    if name in keys():
        return ""
    elsewhere = [key for key in keys() if key.partition(".")[2] == name.rpartition(".")[2]]
    hint = f" Did you mean {elsewhere[0]}?" if elsewhere else suggestion(name, keys())
    return f"{name} is not a setting.{hint} --help lists all keys."


def convert(name: str, value: Any) -> Any:
    hint = keys()[name].type
    kinds = (hint, *get_args(hint))
    require(
        not isinstance(value, bool) or bool in kinds,
        f"{name} cannot be {str(value).lower()}. In YAML, put words such as no in quotes.",
    )
    if isinstance(value, str) and list[str] in kinds and str not in kinds:
        value = [part.strip() for part in value.split(",")]
    try:
        converted = TypeAdapter(hint).validate_python(value)
    except ValidationError as error:
        wanted = dict.fromkeys(e["msg"].removeprefix("Input should be ") for e in error.errors())
        raise UserError(
            f"{name}={value} is not allowed. It must be {', or '.join(wanted)}."
        ) from None
    require(
        not isinstance(converted, float) or math.isfinite(converted),
        f"{name}={value} must be a finite number.",
    )
    return converted
