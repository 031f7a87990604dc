"""Describe a dataset as pieces: its domain, times, fields and members."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from data_prep.io import limits
from data_prep.io.errors import require
from data_prep.readers import names
from data_prep.readers.netcdf import cf, ragged, topology
from data_prep.readers.netcdf.values import DatasetValues, Opener, is_grib, open_grib, open_part
from data_prep.readers.piece import Field, Piece, components, is_precise
from data_prep.records import Axis, Domain, regions
from data_prep.settings import DataSettings

_COMPONENT_DIMS = ("component", "components", "vector", "dim", "xy", "xyz")


def scan(paths: list[str], settings: DataSettings) -> list[Piece]:
    return [
        piece
        for path in paths
        for part in range(len(open_grib(path)) if is_grib(path) else 1)
        for piece in _scan(partial(open_part, path, part), path, settings)
    ]


def scan_object(dataset: xr.Dataset, name: str, settings: DataSettings) -> list[Piece]:
    pieces = _scan(lambda: nullcontext(dataset), name, settings)
    return [replace(piece, in_memory=True) for piece in pieces]


def _scan(opener: Opener, path: str, settings: DataSettings) -> list[Piece]:
    with opener() as whole:
        picks = {
            dim: cf.pick(whole, dim, wanted, path)
            for dim, wanted in settings.select.items()
            if dim in whole.dims
        }
        dataset = whole.isel(picks)
        selected = tuple(
            (key, str(dataset[key].values) if key in dataset.coords else str(wanted))
            for key, wanted in settings.select.items()
            if key in picks or key in dataset.coords
        )
        if ragged.is_ragged(dataset):
            return [replace(ragged.scan(dataset, path, settings), selected=selected)]
        return [
            replace(p, selected=selected) for p in _pieces(opener, dataset, picks, path, settings)
        ]


def _pieces(
    opener: Opener, dataset: xr.Dataset, picks: dict[str, int], path: str, settings: DataSettings
) -> Iterator[Piece]:
    variables = cf.variables_of(dataset)
    time_name = cf.find_time(dataset, settings, path)
    time_dim, times, calendar, time_units = time_name, None, None, ""
    if time_name in variables:
        time = variables[time_name]
        limits.check(time.size, limits.MAX_FRAMES, f"frames in {path}", "Use a shorter period.")
        time_dim, time_units = str(time.dims[0]) if time.dims else None, cf.units_of(time)
        times, calendar = cf.read_times(time, path)

    mesh = topology.ugrid_topology(dataset)
    cell_dim, weights = None, None
    if mesh is None:
        domain = _domain(dataset, settings, path, time_dim)
    else:
        domain, cell_dim, weights = topology.read_ugrid(dataset, mesh, path)
    if settings.geographic is not None:
        domain = replace(domain, geographic=settings.geographic)
    window = {d: np.arange(n) for d, n in zip(domain.dims, domain.shape, strict=True)}
    if domain.kind == "grid":
        domain, window = regions.crop_grid(domain, settings.region)
    window = {dim: index for dim, index in window.items() if dim in dataset.dims}

    other_dims = [str(dim) for dim in dataset.dims if dim not in (*window, time_dim, cell_dim)]
    usual = names.TRAJECTORY if settings.trajectories == "auto" else [settings.trajectories]
    member_dim = names.find(usual, other_dims)
    extra_dims = [dim for dim in other_dims if dim != member_dim]
    fields, sources = {}, {}
    for name, variable in variables.items():
        if name in (*domain.names, time_name) or variable.dtype.kind not in "fiub":
            continue
        dims = set(variable.dims)
        spatial = cell_dim in dims or dims >= set(window)
        stored = np.dtype(variable.encoding.get("dtype", variable.dtype))
        field = Field(
            units=cf.units_of(variable),
            timed=time_dim is None or time_dim in dims,
            precise=is_precise(stored) or cell_dim in dims,
            default=spatial and name in dataset.data_vars and not _is_bookkeeping(variable),
        )
        for key, (part, own) in _unfold(dataset, name, field, extra_dims).items():
            fields[key], sources[key] = part, (name, own)
    for name in settings.inputs:
        if name not in fields and isinstance(dataset.attrs.get(name), int | float | np.number):
            fields[name] = Field(timed=False, precise=True, default=False)
            sources[name] = (name, {})

    frames = 1 if time_dim is None else dataset.sizes[time_dim]
    labels = [""] if member_dim is None else dataset[member_dim].values.astype(str).tolist()
    require(len(set(labels)) == len(labels), f"{path} repeats labels along {member_dim}.")
    for index, label in enumerate(labels):
        own_picks = picks if member_dim is None else {**picks, member_dim: index}
        load = DatasetValues(opener, sources, own_picks, time_dim, window, cell_dim, weights)
        yield Piece(
            path, domain, fields, load, frames, times, calendar, time_name or "time", time_units,
            member=label,
        )  # fmt: skip


def _is_bookkeeping(variable: xr.Variable) -> bool:
    return bool({"flag_values", "flag_masks", "cf_role"} & set(variable.attrs))


def _unfold(
    dataset: xr.Dataset, name: str, field: Field, extra_dims: list[str]
) -> dict[str, tuple[Field, dict[str, int]]]:
    """Resolve a variable's further dimensions: single ones drop out, one may hold components."""
    sizes = {d: n for d in extra_dims if (n := dataset.variables[name].sizes.get(d))}
    picks = dict.fromkeys(sizes, 0)
    long = [dim for dim, size in sizes.items() if size > 1]
    if not long:
        return {name: (field, picks)}
    dim = long[0]
    if len(long) == 1 and names.find(_COMPONENT_DIMS, long):
        parts = components(name, sizes[dim], field).items()
        return {key: (part, {**picks, dim: i}) for i, (key, part) in enumerate(parts)}
    problem = (
        f"{name} has the further dimension {dim}. Pick along it with data.select.{dim}=VALUE, "
        f"from {cf.choices(dataset, dim)}. (If it is time, a coordinate or a set of runs, name it "
        "in data.time, data.coordinates or data.trajectories.)"
    )
    return {name: (replace(field, problem=problem), picks)}


def _domain(dataset: xr.Dataset, settings: DataSettings, path: str, time_dim: str | None) -> Domain:
    found, geographic = cf.find_coordinates(dataset, settings, path, time_dim)
    variables = [dataset.variables[name].isel({time_dim: 0}, "ignore") for name in found]
    # A fixed order of dimensions makes files that order them differently alike.
    dims = tuple(dict.fromkeys(str(dim) for v in variables[::-1] for dim in v.dims))
    size = int(np.prod([dataset.sizes[dim] for dim in dims]))
    limits.check(size, limits.MAX_SOURCE_NODES, f"nodes in {path}", "Cut the files down first.")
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
