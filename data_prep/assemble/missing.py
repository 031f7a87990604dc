"""Numbers that stand for missing values."""

import numpy as np

from data_prep.io.errors import UserError

NO_MARK = "none"
"""In `data.missing`, it says that a number which looks like a mark is a true value."""
_NETCDF_FILL = 9.969209968386869e36
"""What NetCDF holds where nothing was written, whether or not an attribute says so."""
_USUAL_MARKS = np.array(
    [-999, -999.9, -999.99, -9999, -9999.9, -99999, -999999, -32767, -32768, -9.99e8, -9.99e33]
    + [sign * 10.0**power for sign in (1, -1) for power in (20, 30, 33, 34, 35, 36, 37, 38)]
)


def masked(values: np.ndarray, marks: tuple[float | str, ...], what: str) -> np.ndarray:
    """Return floats with NaN for `marks`. Refuse a usual mark that nobody has declared."""
    values = values if values.dtype.kind == "f" else values.astype(np.float64)
    for mark in marks:
        if not isinstance(mark, str):
            values = np.where(_is(values, mark), np.nan, values)
    low, high = _extremes(values)
    if high >= _NETCDF_FILL or low == -np.inf:
        values = np.where(np.isinf(values) | (values == _NETCDF_FILL), np.nan, values)
        low, high = _extremes(values)
    for extreme in () if NO_MARK in marks else (low, high):
        for mark in _USUAL_MARKS[_is(_USUAL_MARKS, extreme)]:
            near = np.abs(values - extreme) < 0.7 * abs(extreme)
            if (values[near] == extreme).all():
                raise UserError(
                    f"{what} holds {mark:g}, far from all its other values. If that marks missing "
                    f"values, add it to data.missing, as in data.missing=[{mark:g}]. If it is a "
                    f"true value, add `{NO_MARK}`."
                )
    return values


def _extremes(values: np.ndarray) -> tuple[float, float]:
    return float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None))


def _is(values: np.ndarray, mark: float) -> np.ndarray:
    """A mark may have been through float32."""
    with np.errstate(over="ignore"):
        return np.asarray(np.abs(values - mark) <= 6e-8 * abs(mark))
