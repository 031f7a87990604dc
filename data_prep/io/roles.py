"""What a setting means for a store, a run and a sweep. Each says so at its own field."""

from copy import deepcopy
from dataclasses import Field, field, fields
from enum import Flag, auto
from typing import Any, TypeVar, cast

T = TypeVar("T")

SAME_RESOURCES = "all trials get the same resources"
SAME_SCORING = "it decides how trials are scored, which must be the same for all"


class Role(Flag):
    LOCATION = auto()  # says where the data is
    SPELLING = auto()  # says how files are written; a forecast's new files may differ in it
    READING = auto()  # turns raw files into values
    SPLITTING = auto()  # decides the splits and their statistics
    MESH = auto()  # chooses a level of the store
    RESULT = auto()  # decides the trained model
    RESCUE = auto()  # does so too, but may change to get an unfinished run past a failure
    LENGTH = auto()  # says how long training goes on: a run may change it, a sweep may not
    FREE = auto()  # may change whenever a run resumes
    EXECUTION = auto()  # is free, and says how to compute, so no model file holds it
    MACHINE = auto()  # does so too, and is chosen anew on each machine
    OUTPUT = auto()  # has no bearing on training

    KEPT_WITH_MODEL = READING | SPELLING
    STORE_IDENTITY = READING | SPELLING | SPLITTING
    RUN_IDENTITY = RESULT | RESCUE


ANY_ROLE = ~Role(0)


def setting(default: T, role: Role | None = None, **about: Any) -> T:
    """Declare a field of a section of settings. Without a role, it has the section's `ROLE`.

    `about` may hold pydantic's bounds (`gt`, `ge`, `lt`, `le`), and these:

    - `choices`: the values that are allowed.
    - `automatic=True`: at its default, a rule chooses the value, and a run then keeps that.
    - `by_name=True`: it maps names, which may hold dots as `pm2.5` does, to plain values.
    - `unsearchable`: why a sweep cannot vary it.
    - `added=True`: files of format 1 never hold it.
    - `format_1`: the value that a file of format 1 means by lacking it, if not the default.
    """
    metadata = {"role": role, "format_1": default, **about}
    if isinstance(default, list | dict):
        return cast(T, field(default_factory=lambda: deepcopy(default), metadata=metadata))
    return field(default=default, metadata=metadata)


def declared(section: Any, roles: Role = ANY_ROLE) -> list[tuple[Field[Any], Role]]:
    """Return the fields of a section's class that have one of these roles, each with its role."""
    # A resolved section only narrows the types of the class that declares the fields.
    owner = next(cls for cls in section.__mro__ if "ROLE" in vars(cls))
    pairs = ((key, key.metadata.get("role") or owner.ROLE) for key in fields(owner))
    return [(key, role) for key, role in pairs if role in roles]


def values_with(section: Any, roles: Role) -> dict[str, Any]:
    """Return the values of the section's settings that have one of these roles."""
    return {x.name: deepcopy(getattr(section, x.name)) for x, _ in declared(type(section), roles)}


def upgrade_section(section: Any, saved: dict[str, Any], roles: Role = ANY_ROLE) -> dict[str, Any]:
    """Return saved settings without the retired ones, and with those that they lack."""
    return {
        key.name: saved.get(key.name, deepcopy(key.metadata.get("format_1", key.default)))
        for key, _ in declared(section, roles)
    }
