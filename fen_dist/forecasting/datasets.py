"""Forecasts and learned dynamics as CF data sets, in the data's own names, units and calendar."""

from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from data_prep.io.errors import require
from data_prep.io.own_files import PERIOD, REFERENCE_TIME, SOURCE
from data_prep.records import (
    Domain,
    Mesh,
    Schema,
    cell_dimension,
    cells_attributes,
    topology_attributes,
)
from fen_dist.forecasting.dynamics import Dynamics
from fen_dist.forecasting.products import Product

TOPOLOGY, CELLS, STATION = "mesh_topology", "mesh_cells", "station"
AGE, REALIZATION = "frames_since_data", "realization"


def forecast_dataset(
    fields: dict[Product, np.ndarray],
    ages: np.ndarray,
    starts: np.ndarray,
    times: np.ndarray,
    domain: Domain,
    schema: Schema,
) -> xr.Dataset:
    """Return one forecast or, if `starts` has a dimension, one for each start.

    With that dimension first, `times` is (time,), `ages` (place,), and each field (time, place).
    Members come before all of them.
    """
    dataset, on_mesh = _located(domain, starts, schema)
    clocks = (REFERENCE_TIME, PERIOD) if starts.ndim else (schema.time_name,)
    dataset.coords[schema.time_name] = _time_variable(clocks, times, "time", schema)
    units = "days" if schema.calendar else schema.time_units
    periods = np.atleast_2d(times - starts[..., None])[0]
    dataset.coords[PERIOD] = clocks[-1], periods, _attributes(standard_name=PERIOD, units=units)
    dims = {dim: f"{dim}_" if dim in schema.variables else dim for dim in map(str, dataset.dims)}
    dataset = dataset.rename_dims({dim: new for dim, new in dims.items() if new != dim})
    places = tuple(dims[dim] for dim in domain.dims)
    require(
        len({product.name for product in fields} | {AGE}) > len(fields),
        f"One of the variables {', '.join(schema.variables)} has the name of another's quantile, "
        f"probability or members, or is called {AGE}. Set forecast.quantiles=[], or rename it.",
    )
    for product, values in fields.items():
        shaped = values.reshape(*values.shape[:-1], *domain.shape)
        own = (REALIZATION, *clocks, *places)[-shaped.ndim :]
        dataset[product.name] = own, shaped, _described(product, schema) | on_mesh
    if REALIZATION in dataset.dims:
        numbers = np.arange(dataset.sizes[REALIZATION], dtype=np.int32)
        dataset.coords[REALIZATION] = REALIZATION, numbers, {"standard_name": REALIZATION}
    about = {"long_name": "frames between a place's last data and the start; missing if 30 or more"}
    dataset.coords[AGE] = (*clocks[:-1], *places), ages.reshape(*starts.shape, *domain.shape), about
    return dataset


def _described(product: Product, schema: Schema) -> dict[str, str]:
    name, units = schema.variables[product.feature], schema.units[product.feature]
    own = {"long_name": name, **schema.attributes.get(name, {})}
    if product.description:
        long_name = product.description.format(own["long_name"])
        return _attributes(units=product.units or units, long_name=long_name)
    vector = next((key for key, parts in schema.vectors.items() if name in parts), None)
    return _attributes(units=units, vector=vector, **own)


def dynamics_dataset(dynamics: Dynamics, schema: Schema, mesh: Mesh, time: float) -> xr.Dataset:
    dataset, on_mesh = _located(
        schema.domain(schema.unproject(mesh.points), mesh.drawn_cells), np.array(time), schema
    )
    dataset.coords.update({"feature": list(schema.variables), "term": list(dynamics.rates)})
    dataset.coords["rate_units"] = "feature", dynamics.rate_units
    rates = np.stack([rate.T for rate in dynamics.rates.values()])
    described = {"long_name": "each term's part of du/dt", **on_mesh}
    dataset["rate"] = ("term", "feature", "node"), rates, described
    if dynamics.velocity is not None and dynamics.divergence is not None:
        directions = ["east", "north"] if schema.projection else list(schema.coordinates)
        dataset.coords["direction"] = directions
        dataset["velocity"] = (
            ("feature", "direction", "node"),
            dynamics.velocity.transpose(1, 2, 0),
            {"units": dynamics.velocity_units, **on_mesh},
        )
        described = {"units": dynamics.divergence_units, **on_mesh}
        dataset["divergence"] = ("feature", "node"), dynamics.divergence.T, described
    return dataset


def _located(
    domain: Domain, starts: np.ndarray, schema: Schema
) -> tuple[xr.Dataset, dict[str, str]]:
    """Return the coordinates, and the attributes that tie a field to their mesh."""
    dataset = xr.Dataset(attrs={"Conventions": "CF-1.11", "source": SOURCE})
    dataset.coords[REFERENCE_TIME] = _time_variable(
        (REFERENCE_TIME,)[: starts.ndim], starts, REFERENCE_TIME, schema
    )
    for number, axis in enumerate(domain.axes):
        standard = ("longitude", "latitude")[number] if domain.geographic else None
        units = ("degrees_east", "degrees_north")[number] if domain.geographic else axis.units
        attributes = _attributes(standard_name=standard, units=units)
        dataset.coords[axis.name] = xr.Variable(
            axis.dims, axis.values, attributes, encoding={"_FillValue": None}
        )
    if domain.labels:
        dataset.coords[STATION] = domain.dims, list(domain.labels)
    ties = {}
    if domain.grid_mapping:
        mapping = xr.Dataset.from_dict(domain.grid_mapping)
        for name in set(mapping.coords) & set(domain.names):
            dataset[name].attrs = mapping[name].attrs | dataset[name].attrs
        dataset.coords.update({k: x for k, x in mapping.variables.items() if k not in domain.names})
        ties["grid_mapping"] = str(next(iter(mapping.data_vars)))
    if domain.cells is None:
        return dataset, ties

    dim = len(domain.axes)
    dataset.coords[CELLS] = ((cell_dimension(dim), "vertex"), domain.cells, cells_attributes(dim))
    dataset.coords[TOPOLOGY] = (), np.int32(0), topology_attributes(domain.names, CELLS)
    dataset.attrs["Conventions"] += " UGRID-1.0"
    return dataset, {**ties, "mesh": TOPOLOGY, "location": "node"}


def _time_variable(dims: tuple[str, ...], times: np.ndarray, kind: str, schema: Schema) -> Any:
    dates = schema.to_dates(times.ravel()).reshape(times.shape)
    if schema.calendar:
        return xr.Variable(dims, dates, {"standard_name": kind}, {"calendar": schema.calendar})
    attributes = _attributes(standard_name=kind, units=schema.time_units)
    return xr.Variable(dims, dates, attributes, {"_FillValue": None})


def _attributes(**attributes: str | None) -> dict[str, str]:
    return {key: value for key, value in attributes.items() if value}


def given_places(places: Any, schema: Schema) -> Domain:
    """Points (point, space) in the data's own coordinates, or a CSV file of them."""
    labels = None
    if isinstance(places, str | PathLike):
        from data_prep.convert.raw import read_points

        places, labels = read_points(str(places), schema)
    space = len(schema.coordinates)
    try:
        points = np.array(places, np.float64, ndmin=2)
    except (TypeError, ValueError):
        points = np.empty(0)
    points = points.reshape(-1, 1) if space == 1 else points
    require(
        points.size and points.shape[1:] == (space,) and np.isfinite(points).all(),
        f"Each place in forecast.at needs {space} number(s): {', '.join(schema.coordinates)}.",
    )
    return schema.domain(points, labels=labels)
