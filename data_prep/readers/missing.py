"""Numbers that stand for missing values."""

import re
from collections.abc import Iterable

import numpy as np

from data_prep.io.errors import UserError, listing
from data_prep.settings import Marks

NO_MARK = "none"
"""In `data.missing`, it says that a number which looks like a mark is a true value."""
_NETCDF_FILL = 9.969209968386869e36
"""What NetCDF holds where nothing was written, whether or not an attribute says so."""
_SAMPLE = 20_000
_MOST_MARKS = 3


def masked(values: np.ndarray, marks: Marks) -> np.ndarray:
    """Return floats with NaN for `marks` and for what is not finite."""
    values = values if values.dtype.kind == "f" else values.astype(np.float64)
    for mark in marks:
        if not isinstance(mark, str):
            # A mark may have been through float32.
            values = np.where(np.abs(values - np.float64(mark)) <= 6e-8 * abs(mark), np.nan, values)
    if values.size and (
        np.fmax.reduce(values, None) >= _NETCDF_FILL or np.fmin.reduce(values, None) == -np.inf
    ):
        values = np.where(np.isinf(values) | (values == _NETCDF_FILL), np.nan, values)
    return values


def require_no_mark(
    values: np.ndarray, name: str, marks: Marks, paths: Iterable[str], *, measured: bool = True
) -> None:
    """Refuse a number that lies far outside its field, and that nobody has declared.

    A simulation's boundary values may do that, so unless the values are `measured`, only a number
    that is written like a mark counts.
    """
    if NO_MARK in marks or not values.size:
        return
    ends = [np.fmin.reduce(values, None), np.fmax.reduce(values, None)]
    # Sorting all values is slow, and a gap among them is also one in a sample with both ends.
    sample = np.append(values.flat[:: values.size // _SAMPLE | 1], ends * 3)
    if _far_mark(sample, measured) is None or (mark := _far_mark(values, measured)) is None:
        return
    text = np.format_float_positional(mark, trim="-") if abs(mark) < 1e15 else f"{mark:.8e}"
    raise UserError(
        f"In {listing(paths, 4)}, {name} holds {text}, far from all its other values. If that "
        f"marks missing values, set data.missing=[{text}] or, for this field alone, "
        f"data.missing.{name}=[{text}]. If it is a true value, list `{NO_MARK}` in its place."
    )


def _far_mark(values: np.ndarray, measured: bool) -> np.floating | None:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for ordered, repeats in ((distinct, counts), (distinct[::-1], counts[::-1])):
        # Several marks may lie side by side, as 253 and 254 do.
        for last in range(min(_MOST_MARKS, len(ordered))):
            mark, rest = ordered[last], ordered[last + 1 :].astype(np.float64)
            gap = abs(rest[0] - mark) if len(rest) else np.inf
            repeated = repeats[: last + 1].sum() >= 3
            if _looks_like_a_mark(float(mark), repeated) and gap > abs(mark) / 2 and not last:
                return mark
            spread = np.ptp(rest) if len(rest) >= 20 else np.inf
            if measured and gap > spread * (5 if repeated else 1000):
                return ordered[0]
    return None


def _looks_like_a_mark(value: float, repeated: bool) -> bool:
    """All nines or eights, the limit of an integer type, or huge."""
    digits = f"{abs(value):.6e}".partition("e")[0].replace(".", "").rstrip("0")
    if re.fullmatch(r"99+|888+", digits) and abs(value) >= 99:
        return abs(value) > 100 or value < 0 or repeated
    return abs(value) in (32767, 32768, 65535, 2**31 - 1, 2**31) or (
        abs(value) >= 1e20 and len(digits) <= 4
    )
