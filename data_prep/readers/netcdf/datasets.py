"""Describe a dataset as pieces: one for each member, forecast start and version."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from data_prep.io.errors import require
from data_prep.io.own_files import NO_OBSERVATIONS, SOURCE
from data_prep.readers import names
from data_prep.readers.meshes import series
from data_prep.readers.netcdf import cf, ragged
from data_prep.readers.netcdf.domains import read_domain, with_grid_mapping
from data_prep.readers.netcdf.fields import read_fields
from data_prep.readers.netcdf.values import (
    DatasetValues,
    FieldSource,
    Opener,
    is_grib,
    open_grib,
    open_part,
)
from data_prep.readers.piece import Field, Piece, ReadValues
from data_prep.readers.times import rounded
from data_prep.records import regions
from data_prep.settings import DataSettings

MERGE = "merge"


def scan(paths: list[str], settings: DataSettings) -> list[Piece]:
    pieces = []
    for path in paths:
        parts = range(len(open_grib(path)) if is_grib(path) else 1)
        pieces += [
            x for part in parts for x in _scan(partial(open_part, path, part), path, settings)
        ]
    return pieces


def scan_object(dataset: xr.Dataset, name: str, settings: DataSettings) -> list[Piece]:
    require(dataset.attrs.get("source") != SOURCE, f"{name.capitalize()} {NO_OBSERVATIONS}")
    pieces = _scan(lambda: nullcontext(dataset), name, settings)
    return [replace(piece, in_memory=True) for piece in pieces]


def _scan(opener: Opener, path: str, settings: DataSettings) -> list[Piece]:
    with opener() as whole:
        if {"time_whole", "connect1"} <= whole.variables.keys():
            return series.scan([path], settings)  # Exodus is NetCDF too.
        whole = cf.with_valid_time(whole)
        wanted = {dim: value for dim, value in settings.select.items() if dim in whole.dims}
        picks = {dim: cf.pick(whole, dim, x, path) for dim, x in wanted.items() if x != MERGE}
        dataset = whole.isel(picks)
        selected = tuple(
            (
                key,
                str(dataset[key].values)
                if key in dataset.coords and value != MERGE
                else str(value),
            )
            for key, value in settings.select.items()
            if key in wanted or key in dataset.coords
        )
        pieces = (
            [ragged.scan(dataset, path, settings)]
            if ragged.is_ragged(dataset)
            else _pieces(opener, dataset, picks, path, settings)
        )
        return [replace(piece, selected=selected) for piece in pieces]


def _pieces(
    opener: Opener, dataset: xr.Dataset, picks: dict[str, int], path: str, settings: DataSettings
) -> Iterator[Piece]:
    time_name = cf.find_time(dataset, settings, path)
    time_dim, times, calendar, time_units = time_name, None, None, ""
    if time_name is not None and time_name in dataset.variables:
        times, calendar = cf.read_times(dataset, time_name, settings, path)
        time_dim, time_units = (
            str(times.dims[-1]) if times.dims else None,
            cf.units_of(dataset.variables[time_name]),
        )

    domain, cell_dim, weights = read_domain(dataset, settings, path, time_dim)
    if times is not None and set(times.dims[:-1]) & set(domain.dims):
        yield ragged.scan(dataset, path, settings)  # Each station has its own times.
        return
    window = {d: np.arange(n) for d, n in zip(domain.dims, domain.shape, strict=True)}
    if domain.kind == "grid":
        domain, window = regions.crop_grid(domain, settings.region)
    window = {dim: index for dim, index in window.items() if dim in dataset.dims}
    domain = with_grid_mapping(domain, dataset, window)

    others = [str(dim) for dim in dataset.dims if dim not in (*window, time_dim, cell_dim)]
    member_dim = _member_dim(dataset, others, settings)
    starts = [str(dim) for dim in times.dims[:-1]] if times is not None else []
    versions = [
        x for x in others if settings.select.get(x) == MERGE or names.find(names.VERSION, [x])
    ]
    split = list(dict.fromkeys(filter(None, [member_dim, *starts, *versions])))
    found = read_fields(
        dataset, domain, cell_dim, time_dim, split, [time_name, *settings.time_names]
    )
    for name in settings.inputs:
        if name not in found and isinstance(dataset.attrs.get(name), int | float | np.number):
            found[name] = Field(timed=False, precise=True, default=False), FieldSource(name)
    fields = {name: field for name, (field, _) in found.items()}
    sources, flags = _flagged(
        {name: source for name, (_, source) in found.items()}, fields, settings
    )

    labels = [_own_member(dataset)] if member_dim is None else cf.labels_along(dataset, member_dim)
    require(len(set(labels)) == len(labels), f"{path} repeats labels along {member_dim}.")
    for indices in np.ndindex(*(dataset.sizes[dim] for dim in split)):
        own = dict(zip(split, indices, strict=True))
        load = DatasetValues(opener, sources, picks | own, time_dim, window, cell_dim, weights)
        piece = Piece(
            path, domain, fields, load, 1 if time_dim is None else dataset.sizes[time_dim], None,
            calendar, time_name or "time", time_units, labels[own[member_dim] if member_dim else 0],
            flags=flags,
        )  # fmt: skip
        if times is None:
            yield piece
            continue
        exact = np.ravel(times.isel(own, missing_dims="ignore").values)
        if any(own[dim] in (0, dataset.sizes[dim] - 1) for dim in starts):
            exact = np.where(_has_values(piece), exact, np.nan)
        if (held := np.flatnonzero(np.isfinite(exact))).size:
            steps = np.diff(np.unique(exact[held])) if domain.kind == "stations" else ()
            yield replace(
                piece,
                load=load if len(held) == len(exact) else partial(_some_frames, load, held),
                frames=len(held),
                times=rounded(exact[held], settings.round_time, calendar),
                station_steps=np.quantile(steps, [0.05, 0.5])
                if len(steps) and domain.size == 1
                else None,
            )


def _member_dim(dataset: xr.Dataset, dims: list[str], settings: DataSettings) -> str | None:
    if settings.trajectories != "auto":
        return names.find([settings.trajectories], dims)
    marked = (
        dim for dim in dims if dim in dataset.variables and _is_member(dataset.variables[dim])
    )
    return names.find(names.MEMBER, dims) or next(marked, None)


def _is_member(variable: xr.Variable) -> bool:
    return (
        cf.attribute(variable, "standard_name") == "realization"
        or cf.attribute(variable, "axis") == "E"
    )


def _own_member(dataset: xr.Dataset) -> str:
    """GRIB keeps an ensemble's control run apart from its other members."""
    ensemble = any(x.attrs.get("GRIB_dataType") in ("cf", "pf") for x in dataset.values())
    return str(dataset["number"].item()) if ensemble and "number" in dataset.coords else ""


def _flagged(
    sources: dict[str, FieldSource], fields: dict[str, Field], settings: DataSettings
) -> tuple[dict[str, FieldSource], tuple[str, ...]]:
    """Attach the flags of `data.keep` that change with time, and say which those are."""
    timed = [name for name, field in fields.items() if field.timed and not field.left_out]
    applied = []
    for flag, kept in settings.keep.items():
        if flag in fields and fields[flag].timed and (flagged := names.flagged_by(flag, timed)):
            applied.append(flag)
            for name in flagged:
                sources[name] = replace(sources[name], flags={**sources[name].flags, flag: kept})
    return sources, tuple(applied)


def _has_values(piece: Piece) -> np.ndarray:
    """The first and last start of an archive lack the steps that fall outside its period."""
    usual = [
        name
        for name, field in piece.fields.items()
        if field.default and field.timed and not field.problem
    ]
    arrays = piece.load(usual, np.arange(piece.frames))
    return (
        np.any([~np.isnan(x).all(axis=1) for x in arrays], axis=0)
        if usual
        else np.ones(piece.frames, bool)
    )


def _some_frames(
    load: ReadValues, held: np.ndarray, fields: list[str], frames: np.ndarray
) -> list[np.ndarray]:
    return load(fields, held[frames])
