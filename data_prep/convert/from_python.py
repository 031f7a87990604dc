"""Stores from data that is already in Python: xarray objects and arrays."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from data_prep.assemble.fields import mark_static
from data_prep.convert import creating, pipeline
from data_prep.convert.tasks import TaskRunner
from data_prep.io import urls
from data_prep.io.errors import listing, require
from data_prep.readers.netcdf import datasets
from data_prep.readers.piece import Piece
from data_prep.records import Level, ugrid
from data_prep.settings import DaskSettings, DataSettings
from data_prep.sources.finding import SourceFile
from data_prep.store.manifest import check_vacant, find_manifest

Data = xr.Dataset | xr.DataArray


def from_xarray(
    data: Data | Sequence[Data] | Mapping[str, Data], store: str, **settings: Any
) -> Level:
    """Write a new store from xarray objects, and return its first level.

    Args:
        data: Anything that could be read from a NetCDF file. A list or a dictionary holds one
            trajectory an entry; a dictionary's keys name them.
        store: The path or URL of the store, which must not exist yet.
        **settings: The `data.*` settings, without that prefix.

    Example:
        data_prep.from_xarray(xr.open_dataset("a.nc"), "a.zarr", variables=["u"], nodes=500)
    """
    store = urls.absolute(store).rstrip("/")
    options = DataSettings(store=store, **settings)
    require(
        find_manifest(store) is None, f"The store {store} exists. Delete it, or choose another."
    )
    check_vacant(store)
    pieces = scan_objects(data, options, "value")
    with TaskRunner(DaskSettings(workers=0)) as runner:
        files = list({piece.path: SourceFile(piece.path) for piece in pieces}.values())
        creating.create(store, mark_static(pieces), files, options, 0, runner)
    return pipeline.prepare(options, min_frames=0)


def scan_objects(
    data: Data | Sequence[Data] | Mapping[str, Data], settings: DataSettings, unnamed: str
) -> list[Piece]:
    """Describe one xarray object, or one for each trajectory. An array may be `unnamed`."""
    if isinstance(data, xr.Dataset | xr.DataArray):
        data = {"": data}
    named = data.items() if isinstance(data, Mapping) else enumerate(data)
    pieces = []
    for name, own in named:
        dataset = own.to_dataset(name=own.name or unnamed) if isinstance(own, xr.DataArray) else own
        path = f"the dataset {name}".strip()
        for piece in datasets.scan_object(dataset, path, settings):
            pieces.append(replace(piece, member="/".join(filter(None, (str(name), piece.member)))))
    require(pieces, "No dataset was given.")
    return pieces


def is_in_memory(data: Any) -> bool:
    """Whether `data` is one or more pandas tables, or something that `from_xarray` takes."""
    if isinstance(data, Data) or _tables(data):
        return True
    entries = list(data.values()) if isinstance(data, Mapping) else data
    return isinstance(entries, list | tuple) and all(isinstance(x, Data) for x in entries)


@contextmanager
def tables_as_files(data: Any) -> Iterator[Any]:
    """Yield files' paths for pandas tables, which are then read as any others; or else `data`."""
    if not (tables := _tables(data)):
        yield data
        return
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/table-{number}.parquet" for number in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            _flat(table).to_parquet(path)
        yield paths


def _tables(data: Any) -> list[pd.DataFrame]:
    entries = data if isinstance(data, list | tuple) else [data]
    are_tables = all(isinstance(entry, pd.DataFrame | pd.Series) for entry in entries)
    return [pd.DataFrame(entry) for entry in entries] if are_tables else []


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its index among its columns, as far as that holds names or dates."""
    require(table.columns.nlevels == 1, "The table's columns have several levels. Flatten them.")
    if isinstance(table.index, pd.DatetimeIndex) and not table.index.name and "time" not in table:
        table = table.rename_axis("time")
    indexed = any(name is not None and name not in table for name in table.index.names)
    table = table.reset_index(drop=not indexed).rename(columns=str)
    twice = table.columns[table.columns.duplicated()].tolist()
    require(not twice, f"The table has several columns called {listing(twice)}.")
    # Parquet takes no column of mixed types, such as numbers with a word among them.
    return table.astype(dict.fromkeys(table.columns[table.dtypes == "object"], "string"))


def as_paths(data: Any) -> str | list[str]:
    listed = isinstance(data, Iterable) and not isinstance(data, str)
    paths = list(data) if listed else [data]
    require(
        all(isinstance(path, str | PathLike) for path in paths),
        f"The data must be an xarray object, a pandas table or paths, not {type(data).__name__}.",
    )
    return [str(path) for path in paths] if listed else str(data)


def to_dataset(
    points: np.ndarray,
    fields: Mapping[str, np.ndarray],
    times: Any = None,
    cells: np.ndarray | None = None,
) -> xr.Dataset:
    """Return arrays as a dataset for `from_xarray`.

    Args:
        points: The nodes' coordinates, shaped (node, dim), in one to three dimensions.
        fields: By name: a number, or an array shaped (node,), (frame, node) or
            (frame, node, component). NaN marks a missing value.
        times: Each frame's number or date. By default the frames are one `data.dt` apart.
        cells: The nodes of each cell, shaped (cell, vertex). By default, points are triangulated.

    Example:
        dataset = data_prep.to_dataset(points, {"heat": heat}, times=np.linspace(0, 5, 60))
    """
    points = np.asarray(points, dtype=np.float64).reshape(len(points), -1)
    dim = points.shape[1]
    require(1 <= dim <= 3, f"points has shape {points.shape}; it must be (node, 1, 2 or 3).")
    dataset = xr.Dataset(
        coords={name: ("node", x) for name, x in zip("xyz", points.T, strict=False)}
    )
    if times is not None:
        dataset = dataset.assign_coords(time=np.asarray(times))
    for name, values in fields.items():
        values = np.asarray(values)
        dims = [(), ("node",), ("time", "node"), ("time", "node", "component")][min(values.ndim, 3)]
        sizes = zip(dims, values.shape, strict=False)
        require(
            values.ndim <= 3 and all(dataset.sizes.get(d, size) == size for d, size in sizes),
            f"{name} has shape {values.shape}, which is not (frame, node) for "
            f"{dict(dataset.sizes)}.",
        )
        dataset[name] = dims, values
    if cells is not None:
        dataset["cells"] = ("cell", "vertex"), np.asarray(cells), ugrid.cells_attributes(dim)
        dataset["mesh"] = (), 0, ugrid.topology_attributes("xyz"[:dim], "cells")
    return dataset


def from_arrays(
    points: np.ndarray,
    fields: Mapping[str, np.ndarray],
    store: str,
    *,
    times: Any = None,
    cells: np.ndarray | None = None,
    **settings: Any,
) -> Level:
    """Write a new store of one trajectory from arrays, and return its first level.

    Args:
        points, fields, times, cells: As for `to_dataset`.
        store, **settings: As for `from_xarray`.

    Example:
        data_prep.from_arrays(points, {"heat": heat}, "heat.zarr", times=times, nodes=100)
    """
    return from_xarray(to_dataset(points, fields, times, cells), store, **settings)
