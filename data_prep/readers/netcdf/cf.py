"""Find time and coordinates in a dataset, by the CF conventions and the usual names."""

from typing import Any

import numpy as np
import xarray as xr

from data_prep.io.errors import UserError, listing, require
from data_prep.readers import names
from data_prep.records import calendars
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
    if settings.time is not None:
        known = settings.time in variables or settings.time in dataset.dims
        return settings.time if known else None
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


def read_times(variable: xr.Variable, path: str) -> tuple[np.ndarray, str | None]:
    values = variable.values
    require(values.size, f"{path} has no frames.")
    require(has_time(values).all(), f"{path} has frames whose time is missing.")
    return calendars.decode(values, units_of(variable), attribute(variable, "calendar"))


def find_coordinates(
    dataset: xr.Dataset, settings: DataSettings, path: str, time_dim: str | None
) -> tuple[list[str], bool]:
    """Return the coordinates' names, x or longitude first, and whether they are geographic."""
    variables = variables_of(dataset)
    if settings.coordinates is not None:
        unknown = [name for name in settings.coordinates if name not in variables]
        require(
            not unknown,
            f"data.coordinates: {path} has no {unknown}. It has {listing(variables, 40)}.",
        )
        found = settings.coordinates
        return found, are_geographic(variables, found)

    wanted = [variables[name] for name in settings.variables or [] if name in variables]
    bounds = {attribute(variable, "bounds") for variable in variables.values()}
    candidates = {
        name: variable
        for name, variable in variables.items()
        if name not in bounds
        and name not in (settings.variables or [])
        and (not wanted or set(variable.dims) <= {*wanted[0].dims, time_dim})
    }
    lon, lat = _find(candidates, "longitude"), _find(candidates, "latitude")
    spatial = {name: v for name, v in candidates.items() if set(v.dims) - {time_dim}}
    plane = [name for role in "xyz" if (name := _find(spatial, role))]
    if lon and lat and (lon in spatial or lat in spatial or not plane):
        return [lon, lat], True
    if not plane:
        raise UserError(
            f"No coordinates were found in {path}. Name them with data.coordinates=[x,y]; "
            f"it has {listing(variables, 40)}."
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
        labels = list(values.astype(str))
        require(str(wanted) in labels, advice)
        return labels.index(str(wanted))
    require(not isinstance(wanted, str), advice)
    index = int(np.abs(values.astype(float) - wanted).argmin())
    # A level is often typed rounded, or as 0 for the one nearest to the surface.
    slack = 0.05 * abs(float(values[index])) + 0.02 * float(np.ptp(values))
    near = values.min() - slack <= wanted <= values.max() + slack
    require(near if values.dtype.kind == "f" else values[index] == wanted, advice)
    return index


def choices(dataset: xr.Dataset, dim: str) -> str:
    values = [f"{v:g}" if isinstance(v, float) else str(v) for v in dataset[dim].values.tolist()]
    return listing(values, most=60)


_ROLES = {
    "longitude": (names.LONGITUDE, ("longitude",), ("degrees_east", "degree_east", "degrees_e")),
    "latitude": (names.LATITUDE, ("latitude",), ("degrees_north", "degree_north", "degrees_n")),
    "x": (names.X, ("projection_x_coordinate", "grid_longitude"), ()),
    "y": (names.Y, ("projection_y_coordinate", "grid_latitude"), ()),
    "z": (names.Z, (), ()),
}


def _find(variables: dict[str, xr.Variable], role: str) -> str | None:
    usual, standard_names, units = _ROLES[role]
    marked = [
        name
        for name, variable in variables.items()
        if attribute(variable, "standard_name") in standard_names
        or units_of(variable).lower() in units
        or (role in ("x", "y") and attribute(variable, "axis").lower() == role)
    ]
    return names.find(usual, marked or variables) or next(iter(marked), None)
