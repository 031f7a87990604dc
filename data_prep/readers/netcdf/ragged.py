"""CF station files in which each station has its own times."""

from dataclasses import replace

import numpy as np
import xarray as xr

from data_prep.readers.netcdf import cf
from data_prep.readers.observations import Observations
from data_prep.readers.piece import Field, Piece, is_precise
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
    time_name = settings.time or _time(dataset)
    time = variables[time_name]
    found, geographic = cf.find_coordinates(dataset, replace(settings, variables=None), path, None)
    station_dim = str(variables[found[0]].dims[0])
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
    times, calendar = cf.read_times(xr.Variable("row", raw_times[known], time.attrs), path)

    fields, columns, static = {}, {}, {}
    for name, variable in variables.items():
        if name in (*found, time_name) or variable is index or variable.dtype.kind not in "fiu":
            continue
        field = Field(cf.units_of(variable), precise=is_precise(variable.dtype))
        if set(variable.dims) == set(time.dims):
            fields[name] = replace(field, default=name in dataset.data_vars)
            columns[name] = variable.transpose(*time.dims).values.ravel()[known]
        elif variable.dims == (station_dim,):
            fields[name], static[name] = replace(field, timed=False), variable.values
    domain = Domain.of_points(
        np.column_stack([variables[name].values for name in found]),
        tuple(found),
        geographic=geographic if settings.geographic is None else settings.geographic,
        labels=station_labels(dataset, station_dim),
    )
    rows = Observations(path, domain, times, calendar, nodes[known].astype(int), columns, static)
    return rows.piece(fields, time_name)


def _time(dataset: xr.Dataset) -> str:
    variables = cf.variables_of(dataset).items()
    dated = (n for n, v in variables if " since " in cf.units_of(v) or v.dtype.kind == "M")
    return "time" if "time" in dataset.variables else next(dated, next(iter(variables))[0])


def _index(dataset: xr.Dataset) -> xr.Variable | None:
    keys = {"sample_dimension", "instance_dimension"}
    return next((v for v in dataset.variables.values() if keys & set(v.attrs)), None)
