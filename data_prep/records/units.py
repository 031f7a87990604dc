"""Units, as UDUNITS reads them, and the few spellings that people use and it does not."""

import re
from functools import cache
from typing import Any

import numpy as np

Conversion = tuple[float, float]
"""A factor, and an offset that is added after it."""
SAME: Conversion = (1.0, 0.0)

# To UDUNITS, C is a coulomb, F a farad, mb a millibarn and "degrees C" an angle times a charge.
_SPELLINGS = {
    r"(?:(?i:deg(?:ree)?s?)[ _.]*|[°º] ?)?(?:C|(?i:celsius|centigrade))|(?i:deg_?c)": "degC",
    r"(?:(?i:deg(?:ree)?s?)[ _.]*|[°º] ?)?(?:F|(?i:fahrenheit))": "degF",
    r"(?i:deg(?:ree)?s?)[ _.]*(?:K|(?i:kelvin))": "K",
    r"(?i:deg[TM]?|° ?[NE]?)": "degree",
    r"(?i:mb|hpa)": "hPa",
    r"(?i:psu|pss-?78)": "1e-3",
    r"(?i:parts per million)": "ppm",
    r"(?i:parts per billion)": "ppb",
    r"\(0 - 1\)|(?i:fraction|dimensionless)": "1",
}


def is_unit(text: str) -> bool:
    return _parse(text) is not None


@cache
def conversion(source: str, target: str) -> Conversion | None:
    """Return what takes values from one unit to the other, or None if nothing does.

    Where either unit is not stated, nothing changes.
    """
    if not source or not target or source == target:
        return SAME
    ours, theirs = _parse(source), _parse(target)
    if ours is None or theirs is None:
        return SAME if source.casefold() == target.casefold() else None
    if not ours.is_convertible(theirs):
        return None
    zero, one, many = ours.convert(np.array([0.0, 1.0, 1e6]), theirs)
    factor = float(f"{(many - zero) / 1e6:.14g}")
    if not np.isfinite(zero) or not np.isclose(one, zero + factor):
        return None  # UDUNITS also converts reciprocals and logarithms.
    if factor != 1 and _is_number(source) and _is_number(target):
        return None  # The same salinity is labelled 1 by some producers and 1e-3 by others.
    return factor, float(f"{zero:.14g}")


def converted(values: np.ndarray, change: Conversion) -> np.ndarray:
    return values if change == SAME else values.astype(np.float64) * change[0] + change[1]


@cache
def _parse(text: str) -> Any:
    import cf_units

    with cf_units.suppress_errors():
        try:
            unit = cf_units.Unit(_respelled(text))
        except ValueError:
            return None
    return None if unit.is_unknown() or unit.is_no_unit() else unit


def _respelled(text: str) -> str:
    text = text.strip().replace("\u03bc", "\u00b5")
    return next(
        (unit for spelling, unit in _SPELLINGS.items() if re.fullmatch(spelling, text)), text
    )


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[\d.]+(?:[eE][+-]?\d+)?", _respelled(text)) is not None


def is_physical(text: str) -> bool:
    """Whether it is a unit that can be read, and more than a bare number."""
    return is_unit(text) and not _is_number(text)
