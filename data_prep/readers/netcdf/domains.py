"""The grid, stations or mesh of a dataset."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from data_prep.io import limits
from data_prep.io.errors import UserError, require
from data_prep.readers.netcdf import cf, ragged, topology
from data_prep.records import SAME, Axis, Domain, conversion
from data_prep.records.domain import DEGREES
from data_prep.settings import DataSettings


def read_domain(
    dataset: xr.Dataset, settings: DataSettings, path: str, time_dim: str | None
) -> tuple[Domain, str | None, sparse.csr_array | None]:
    """Return the domain and, for a mesh, its cells' dimension and their weights at the nodes."""
    cell_dim = weights = None
    if (mesh := topology.ugrid_topology(dataset)) is not None:
        domain, cell_dim, weights = topology.read_ugrid(dataset, mesh, path)
    else:
        domain = _points(dataset, settings, path, time_dim, None)
        if domain.kind == "stations" and (
            cells := topology.find_cells(dataset, domain, time_dim, path)
        ):
            domain, cell_dim, weights = cells
        # A file may hold several sets of nodes; the variables say which is meant.
        wanted = [dataset.variables[name] for name in settings.variables or [] if name in dataset]
        if (
            wanted
            and cell_dim not in wanted[0].dims
            and staggering(dataset, wanted[0], domain) is None
        ):
            with suppress(UserError):
                domain, cell_dim, weights = (
                    _points(dataset, settings, path, time_dim, wanted[0].dims),
                    None,
                    None,
                )
    if settings.geographic is not None:
        domain = replace(domain, geographic=settings.geographic)
    domain = domain.in_units(
        [
            settings.units.get(name, "") if not (domain.geographic and axis.units) else ""
            for name, axis in zip(domain.names, domain.axes, strict=True)
        ],
        path,
    )
    if domain.geographic:
        radians = [
            conversion(axis.units, "radian") == SAME and bool(axis.units) for axis in domain.axes
        ]
        domain = domain.in_units(DEGREES if all(radians) else (), path)
    return domain, cell_dim, weights


def staggering(
    dataset: xr.Dataset, variable: xr.Variable, domain: Domain
) -> dict[str, tuple[str, np.ndarray]] | None:
    """Return how a variable's dimensions map to the domain's: see `FieldSource.staggered`.

    It is empty for a variable on the nodes, and None for one that is not on this domain.
    """
    found: dict[str, tuple[str, np.ndarray]] = {}
    for dim in (dim for dim in domain.dims if dim in dataset.dims and dim not in variable.dims):
        size = dataset.sizes[dim]
        # The spatial dimensions come last, in the same order for all variables.
        others = [
            str(x) for x in variable.dims[-len(domain.dims) :] if x not in (*domain.dims, *found)
        ]
        own = next((x for x in others if abs(dataset.sizes[x] - size) <= 1), None)
        if (
            domain.kind != "grid"
            or own is None
            or (positions := _centres(dataset, own, dim)) is None
        ):
            return None
        found[own] = dim, positions
    return found if len(found) < len(domain.dims) or len(domain.dims) > 1 else None


def _centres(dataset: xr.Dataset, faces: str, centres: str) -> np.ndarray | None:
    """Return the cell centres as fractional indices along the faces."""
    indices, extra = (
        np.arange(dataset.sizes[centres]),
        dataset.sizes[faces] - dataset.sizes[centres],
    )
    if extra:
        return indices + extra / 2
    if faces not in dataset.variables or centres not in dataset.variables:
        return None
    if shift := dataset[faces].attrs.get("c_grid_axis_shift"):
        return indices - float(shift)
    ours, theirs = (dataset[dim].values.astype(np.float64) for dim in (centres, faces))
    shifts = (theirs - ours) / np.gradient(ours)
    return indices - np.sign(shifts[0]) / 2 if np.allclose(abs(shifts), 0.5, atol=0.2) else None


def with_grid_mapping(domain: Domain, dataset: xr.Dataset, window: dict[str, np.ndarray]) -> Domain:
    variables = cf.variables_of(dataset)
    named = (re.split(r"[:\s]", cf.attribute(x, "grid_mapping"))[0] for x in variables.values())
    name = next((name for name in named if name in variables), None)
    if name is None:
        return domain
    axes = {
        dim: (dim, variables[dim].values[index], variables[dim].attrs)
        for dim, index in window.items()
        if dim in variables and domain.kind == "grid"
    }
    mapping = xr.Dataset({name: ((), 0, variables[name].attrs)}, axes)
    return replace(domain, grid_mapping=mapping.to_dict())


def _points(
    dataset: xr.Dataset,
    settings: DataSettings,
    path: str,
    time_dim: str | None,
    among: Collection[Any] | None,
) -> Domain:
    found, geographic = cf.find_coordinates(dataset, settings, path, time_dim, among)
    variables = [dataset.variables[name].isel({time_dim: 0}, "ignore") for name in found]
    # A fixed order of dimensions makes files that order them differently alike.
    dims = tuple(dict.fromkeys(str(dim) for v in variables[::-1] for dim in v.dims))
    size = int(np.prod([dataset.sizes[dim] for dim in dims]))
    limits.check(size, limits.MAX_SOURCE_NODES, f"nodes in {path}", "Cut the files down first.")
    for name in found:
        _require_still(dataset.variables[name], name, time_dim, path)
    dims = dims or ("station",)
    axes = tuple(
        Axis(
            name,
            tuple(dim for dim in dims if dim in variable.dims) or dims[:1],
            variable.transpose(*dims, missing_dims="ignore").values
            if variable.dims
            else np.full(dataset.sizes.get(dims[0], 1), variable.values),
            cf.units_of(variable),
        )
        for name, variable in zip(found, variables, strict=True)
    )
    if len(dims) == len(axes) and (len(dims) > 1 or dims[0] == found[0]):
        return Domain("grid", dims, axes, geographic)
    require(
        len(dims) == 1,
        f"In {path}, the coordinates {found} span the dimensions {list(dims)}. Pick along the "
        "extra ones with data.select, or name the right coordinates in data.coordinates.",
    )
    return Domain(
        "stations", dims, axes, geographic, labels=ragged.station_labels(dataset, dims[0])
    )


def _require_still(coordinate: xr.Variable, name: str, time_dim: str | None, path: str) -> None:
    if time_dim not in coordinate.dims:
        return
    frames = np.unique(np.linspace(0, coordinate.sizes[time_dim] - 1, 32).astype(int))
    values = (
        coordinate.isel({time_dim: frames}).transpose(time_dim, ...).values.reshape(len(frames), -1)
    )
    drift = np.fmax.reduce(np.fmax.reduce(values) - np.fmin.reduce(values))
    # A moored buoy swings by a hundredth of a degree. A nest moves by whole cells.
    extent = np.fmax.reduce(values[0]) - np.fmin.reduce(values[0])
    require(
        not drift > (1e-4 * extent if coordinate.ndim > 2 else 0.01 * max(extent, 1)),
        f"In {path}, {name} changes with time, by up to {drift:.3g}. Nodes that move are not "
        "supported: interpolate the fields to a fixed grid first.",
    )
