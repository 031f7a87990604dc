"""Find time and coordinates in a dataset, by the CF conventions and the usual names."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from cf_xarray.criteria import coordinate_criteria

from data_prep.io import limits
from data_prep.io.errors import UserError, listing, require
from data_prep.io.own_files import PERIOD
from data_prep.readers import names
from data_prep.readers.tables.dates import read_times as read_table_times
from data_prep.readers.tables.sheets import Sheet
from data_prep.readers.times import decode_times
from data_prep.records import conversion
from data_prep.settings import DataSettings


def attribute(variable: xr.Variable, key: str) -> str:
    return str(variable.attrs.get(key, variable.encoding.get(key, ""))).strip()


def units_of(variable: xr.Variable) -> str:
    keys = [key for key in variable.attrs if key.lower() in ("units", "unit")]
    return str(variable.attrs[keys[0]]).strip() if keys else ""


def variables_of(dataset: xr.Dataset) -> dict[str, xr.Variable]:
    return {str(name): variable for name, variable in dataset.variables.items()}


def find_time(dataset: xr.Dataset, settings: DataSettings, path: str) -> str | None:
    """Return the variable that holds time or, failing that, a bare dimension."""
    variables = variables_of(dataset)
    if given := settings.time_names:
        return given[0] if given[0] in variables or given[0] in dataset.dims else None
    # A forecast's valid time has a dimension for its start and one for its step.
    for name, variable in variables.items():
        if (
            variable.ndim == 2
            and (name == "valid_time" or attribute(variable, "standard_name") == "time")
            and not _is_bounds(name, variables)
        ):
            return name
    candidates = {
        name: variable
        for name, variable in variables.items()
        if variable.ndim <= 1 and "reference_time" not in name
    }
    marked = [
        name
        for name, variable in candidates.items()
        if attribute(variable, "standard_name") == "time" or attribute(variable, "axis") == "T"
    ]
    dated = [n for n, v in candidates.items() if " since " in units_of(v) or v.dtype.kind == "M"]
    # A field may be called "t" too, but then it is neither a dimension nor a coordinate.
    usual = [name for name in candidates if name in dataset.coords or len(name) > 1]
    found = [*marked, names.find(names.TIME, usual), *dated]
    found.append(names.find(names.TIME, map(str, dataset.dims)))
    along = [name for name in found if name and (name not in variables or variables[name].ndim)]
    return next(iter(along or filter(None, found)), None)


def has_time(values: np.ndarray) -> np.ndarray:
    """xarray saves a missing date as the least integer, with no attribute to say so."""
    return np.asarray(
        values != np.iinfo(np.int64).min if values.dtype == np.int64 else values == values
    )


def read_times(
    dataset: xr.Dataset, name: str, settings: DataSettings, path: str
) -> tuple[xr.Variable, str | None]:
    """Return our times, with the dimensions of the variable `name`, and their calendar."""
    variables = variables_of(dataset)
    time = variables[name]
    require(time.size, f"{path} has no frames.")
    limits.check(time.size, limits.MAX_FRAMES, f"frames in {path}", "Use a shorter period.")
    if time.dtype == np.float32 and settings.time is None:
        # Days since 1858 are minutes apart in float32; some models also write the dates as text.
        text = names.find(
            names.TIME,
            [n for n, x in variables.items() if x.dtype.kind in "SU" and x.dims == time.dims],
        )
        time = variables[text] if text else time
    known = has_time(time.values)
    require(
        known.all() or (time.ndim == 2 and known.any()), f"{path} has frames whose time is missing."
    )
    times = np.full(time.shape, np.nan)
    parts = {n: variables[n].values[known] for n in settings.time_names if n in variables}
    times[known], calendar = decode(time, time.values[known], parts, settings, path)
    return xr.Variable(time.dims, times), calendar


def decode(
    time: xr.Variable,
    values: np.ndarray,
    parts: dict[str, np.ndarray],
    settings: DataSettings,
    path: str,
) -> tuple[np.ndarray, str | None]:
    """Decode some `values` of a time variable, or the `parts` that `data.time` lists."""
    calendar = attribute(time, "calendar") or attribute(time, "calendar_type")
    units = units_of(time) or settings.units.get("time", "")
    if len(parts) > 1 or (
        settings.date_format and " since " not in units and values.dtype.kind != "M"
    ):
        rows = pd.DataFrame({k: x.astype(str) for k, x in (parts or {"time": values}).items()})
        return read_table_times(Sheet(path, rows), replace(settings, time=list(rows)))
    try:
        return decode_times(values, units, calendar)
    except UserError as error:
        raise UserError(
            f"In {path}: {error} If the times are text or digits, give their spelling in "
            "data.date_format."
        ) from None


def with_valid_time(dataset: xr.Dataset) -> xr.Dataset:
    """Add the valid time to forecasts that give only their starts and their steps."""
    variables = {name: x for name, x in variables_of(dataset).items() if x.dims == (name,)}
    starts = [x for x in variables.values() if " since " in units_of(x)]
    steps = [
        x
        for name, x in variables.items()
        if attribute(x, "standard_name") == PERIOD
        or (names.find(names.LEAD, [name]) and units_of(x))
    ]
    if (
        "valid_time" in dataset.variables
        or len(starts) != 1
        or len(steps) != 1
        or starts[0] is steps[0]
    ):
        return dataset
    change = conversion(units_of(steps[0]), units_of(starts[0]).partition(" since ")[0])
    if change is None:
        return dataset
    valid = starts[0].astype(np.float64) + change[0] * steps[0].astype(np.float64)
    return dataset.assign_coords(valid_time=(valid.dims, valid.values, starts[0].attrs))


def _is_bounds(name: str, variables: dict[str, xr.Variable]) -> bool:
    return any(attribute(variable, "bounds") == name for variable in variables.values())


def find_coordinates(
    dataset: xr.Dataset,
    settings: DataSettings,
    path: str,
    time_dim: str | None,
    among: Collection[Any] | None = None,
) -> tuple[list[str], bool]:
    """Return the coordinates' names, x or longitude first, and whether they are geographic.

    With `among`, only coordinates along those dimensions count.
    """
    variables = variables_of(dataset)
    if settings.coordinates is not None:
        unknown = [name for name in settings.coordinates if name not in variables]
        require(
            not unknown,
            f"data.coordinates: {path} has no {unknown}. It has {listing(variables, 40)}.",
        )
        found = settings.coordinates
        return found, are_geographic(variables, found)

    bounds = {attribute(variable, "bounds") for variable in variables.values()}
    candidates = {
        name: variable
        for name, variable in variables.items()
        if name not in bounds
        and name not in (settings.variables or [])
        and (among is None or set(variable.dims) <= {*among, time_dim})
    }
    lon, lat = _find(candidates, "longitude"), _find(candidates, "latitude")
    spatial = {name: v for name, v in candidates.items() if set(v.dims) - {time_dim}}
    plane = [name for role in "xyz" if (name := _find(spatial, role))]
    if lon and lat and (lon in spatial or lat in spatial or not plane):
        return [lon, lat], True
    if not plane:
        raise UserError(
            f"No coordinates were found in {path}. Name them with data.coordinates=[x,y]; "
            f"it has {listing(variables, 40)}. If it holds no fields, leave it out of data.source."
        )
    # A field on the plane may be called z, too.
    if len(plane) == 3 and variables[plane[2]].ndim > 1 and plane[2] not in dataset.coords:
        plane.pop()
    return plane, False


def are_geographic(variables: dict[str, xr.Variable], found: list[str]) -> bool:
    roles = zip(found, ("longitude", "latitude"), strict=False)
    return len(found) == 2 and all(_find({n: variables[n]}, role) for n, role in roles)


def pick(dataset: xr.Dataset, dim: str, wanted: Any, path: str) -> int:
    """Return the index along `dim` that `data.select` asks for."""
    values = dataset[dim].values
    advice = f"data.select.{dim}={wanted} is not in {path}. Choose from {choices(dataset, dim)}."
    if values.dtype.kind not in "fiu":
        labels = labels_along(dataset, dim)
        require(str(wanted) in labels, advice)
        return labels.index(str(wanted))
    require(not isinstance(wanted, str), advice)
    index = int(np.abs(values.astype(float) - wanted).argmin())
    # A level is often typed rounded, or as 0 for the one nearest to the surface.
    slack = 0.05 * abs(float(values[index])) + 0.02 * float(np.ptp(values))
    near = values.min() - slack <= wanted <= values.max() + slack
    require(near if values.dtype.kind == "f" else values[index] == wanted, advice)
    return index


def labels_along(dataset: xr.Dataset, dim: str) -> list[str]:
    values = dataset[dim].values
    return list(
        (
            np.datetime_as_string(values, "m") if values.dtype.kind == "M" else values.astype(str)
        ).tolist()
    )


def choices(dataset: xr.Dataset, dim: str) -> str:
    if dataset[dim].dtype.kind == "M":
        return listing(labels_along(dataset, dim))
    values = [f"{v:g}" if isinstance(v, float) else str(v) for v in dataset[dim].values.tolist()]
    return listing(values, most=60)


# For each role: the usual names, its key in cf-xarray's criteria, and further standard names.
_ROLES = {
    "longitude": (names.LONGITUDE, "longitude", ()),
    "latitude": (names.LATITUDE, "latitude", ()),
    "x": (names.X, "X", ("grid_longitude",)),
    "y": (names.Y, "Y", ("grid_latitude",)),
    "z": (names.Z, "", ()),
}
_ON_FACES = re.compile(r"(?i)(_[uv]|_psi|_stag|^[xy][qg]|^geo(lon|lat)_c)$")


def _find(variables: dict[str, xr.Variable], role: str) -> str | None:
    usual, key, standard_names = _ROLES[role]
    criteria = coordinate_criteria.get(key, {})
    marked = [
        name
        for name, variable in variables.items()
        if any(
            attribute(variable, mark) in values
            for mark, values in criteria.items()
            if mark != "long_name"
        )
        or units_of(variable).lower() in criteria.get("units", ())
        or attribute(variable, "standard_name") in standard_names
    ]
    marked.sort(
        key=lambda name: (
            "c_grid_axis_shift" in variables[name].attrs or bool(_ON_FACES.search(name))
        )
    )
    return names.find(usual, marked or variables) or next(iter(marked), None)
