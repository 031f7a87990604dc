"""Which fields are the eastward and northward components of one vector."""

import re
from collections.abc import Iterator, Sequence

from data_prep.io.errors import listing, require
from data_prep.readers.piece import ALONG_GRID, Field
from data_prep.records import SAME, conversion

_WORDS = {"east": "north", "zonal": "meridional"}


def east_north_pairs(
    fields: dict[str, Field], units: dict[str, str], given: Sequence[Sequence[str]] | None
) -> tuple[tuple[str, str], ...]:
    """Return the `given` pairs, or else those that the names and attributes of `fields` show."""
    if given is not None:
        _check(given, fields, units)
        return tuple((east, north) for east, north in given)
    free = [name for name, x in fields.items() if x.attributes.get("comment") != ALONG_GRID]
    pairs = []
    for east in list(free):
        for north in (name for name in free if name != east and east in free):
            same_unit = conversion(units[east], units[north]) == SAME
            if same_unit and _are_components(east, north, fields, units[east]):
                pairs.append((east, north))
                free = [name for name in free if name not in (east, north)]
                break
    return tuple(pairs)


def _are_components(east: str, north: str, fields: dict[str, Field], unit: str) -> bool:
    ours, theirs = (list(_descriptions(name, fields[name])) for name in (east, north))
    for text, other in zip(ours, theirs, strict=True):
        if any(word in text and text.replace(word, x) == other for word, x in _WORDS.items()):
            return True
    # Two chemical species may be called u and v as well.
    is_speed_or_stress = bool(unit) and any(conversion(unit, kind) for kind in ("m s-1", "Pa"))
    with_v = (east[: u.start()] + "v" + east[u.end() :] for u in re.finditer("[uU]", east))
    return is_speed_or_stress and north.lower() in map(str.lower, with_v)


def _descriptions(name: str, field: Field) -> Iterator[str]:
    yield name.lower()
    for key in ("standard_name", "long_name"):
        yield field.attributes.get(key, "").lower()


def _check(given: Sequence[Sequence[str]], fields: dict[str, Field], units: dict[str, str]) -> None:
    names = [name for pair in given for name in pair]
    require(len(set(names)) == len(names), f"data.vectors={given} names a field twice.")
    require(
        set(names) <= set(fields),
        f"data.vectors={given} must name variables or inputs, from {listing(fields, 30)}.",
    )
    for east, north in given:
        require(
            conversion(units[east], units[north]) == SAME,
            f"data.vectors: {east} is in '{units[east]}', but {north} is in '{units[north]}'. "
            f"Set data.units.{north}='{units[east]}'.",
        )
