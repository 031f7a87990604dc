"""CF station files in which each station has its own times."""

from dataclasses import replace

import numpy as np
import xarray as xr

from data_prep.io.errors import require
from data_prep.readers import names
from data_prep.readers.netcdf import cf
from data_prep.readers.netcdf.fields import describe_variable
from data_prep.readers.netcdf.values import valid_values
from data_prep.readers.observations import Observations, Rows
from data_prep.readers.piece import Piece, is_precise
from data_prep.readers.times import rounded
from data_prep.records import Domain
from data_prep.settings import DataSettings


def is_ragged(dataset: xr.Dataset) -> bool:
    if str(dataset.attrs.get("featureType", "")).lower() != "timeseries":
        return False
    return _index(dataset) is not None or dataset.variables[_time(dataset)].ndim == 2


def station_labels(dataset: xr.Dataset, dim: str) -> tuple[str, ...] | None:
    for name, variable in dataset.variables.items():
        named = name == dim and variable.dtype.kind in "OSU"
        if named or cf.attribute(variable, "cf_role") == "timeseries_id":
            labels = tuple(np.char.strip(np.ravel(variable.values).astype(str)).tolist())
            return labels if len(set(labels)) == len(labels) else None
    return None


def scan(dataset: xr.Dataset, path: str, settings: DataSettings) -> Piece:
    variables = cf.variables_of(dataset)
    time_name = next(iter(settings.time_names), _time(dataset))
    time = variables[time_name]
    found, geographic = cf.find_coordinates(dataset, replace(settings, variables=None), path, None)
    station_dim = str(variables[found[0]].dims[0])
    require(
        variables[found[0]].ndim == 1 and variables[found[0]].dims != time.dims,
        f"In {path}, {found[0]} changes with time. Nodes that move are not supported.",
    )
    index = _index(dataset)
    if index is None:
        station = xr.Variable(station_dim, np.arange(dataset.sizes[station_dim]))
        nodes = station.set_dims(dict(time.sizes)).values.ravel()
    elif "sample_dimension" in index.attrs:
        nodes = np.arange(index.size).repeat(index.values.astype(np.int64))
    else:
        nodes = index.values
    raw_times = time.values.ravel()
    known = cf.has_time(raw_times) & (nodes == nodes)
    times, calendar = cf.decode(time, raw_times[known], {}, settings, path)

    fields, columns, static = {}, {}, {}
    for name, variable in variables.items():
        if name in (*found, time_name) or variable is index or variable.dtype.kind not in "fiu":
            continue
        field = replace(
            describe_variable(name, variable), precise=is_precise(variable.dtype), sea=()
        )
        variable = valid_values(variable)
        if set(variable.dims) == set(time.dims):
            fields[name] = replace(field, default=name in dataset.data_vars and not field.left_out)
            columns[name] = variable.transpose(*time.dims).values.ravel()[known]
        elif variable.dims == (station_dim,):
            fields[name], static[name] = replace(field, timed=False), variable.values
    domain = Domain.of_points(
        np.column_stack([variables[name].values for name in found]),
        tuple(found),
        geographic=geographic if settings.geographic is None else settings.geographic,
        labels=station_labels(dataset, station_dim),
        units=[cf.units_of(variables[name]) or settings.units.get(name, "") for name in found],
    )
    flags = tuple(flag for flag in settings.keep if flag in columns)
    for flag in flags:
        for name in names.flagged_by(flag, [name for name in columns if name not in flags]):
            columns[name] = np.where(
                np.isin(columns[flag], settings.keep[flag]), columns[name], np.nan
            )
    rows = Rows.of(rounded(times, settings.round_time, calendar), nodes[known].astype(int), columns)
    observations = Observations(path, domain, calendar, [rows], static, settings)
    return replace(observations.piece(fields, time_name, cf.units_of(time)), flags=flags)


def _time(dataset: xr.Dataset) -> str:
    variables = cf.variables_of(dataset).items()
    dated = (n for n, v in variables if " since " in cf.units_of(v) or v.dtype.kind == "M")
    return "time" if "time" in dataset.variables else next(dated, next(iter(variables))[0])


def _index(dataset: xr.Dataset) -> xr.Variable | None:
    keys = {"sample_dimension", "instance_dimension"}
    return next((v for v in dataset.variables.values() if keys & set(v.attrs)), None)
