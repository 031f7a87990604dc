"""The list of keys, with the types, defaults and roles that stand in the dataclasses."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

from data_prep.io.roles import ANY_ROLE, Role, declared, values_with
from fen_dist.config.settings import Settings


@dataclass(frozen=True)
class Key:
    type: Any
    default: Any
    role: Role
    about: Mapping[str, Any]
    """What else its field declares: see `data_prep.io.roles.setting`."""


@cache
def sections() -> dict[str, Any]:
    return {section.name: section.type for section in fields(Settings)}


@cache
def keys() -> dict[str, Key]:
    """Every key, by its dotted name."""
    return {
        f"{section}.{key.name}": Key(key.type, getattr(cls(), key.name), role, key.metadata)
        for section, cls in sections().items()
        for key, role in declared(cls)
    }


def flatten(settings: Settings, roles: Role = ANY_ROLE) -> dict[str, Any]:
    """Return the values of the keys with one of these roles, by dotted name."""
    return {
        f"{section}.{key}": value
        for section in sections()
        for key, value in values_with(getattr(settings, section), roles).items()
    }
