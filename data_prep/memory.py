"""Stores from data that is already in Python: xarray objects and arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from data_prep import conversion, locations, pipeline, sources, ugrid
from data_prep.errors import require
from data_prep.readers import datasets
from data_prep.records import Level
from data_prep.scanning import Scan
from data_prep.settings import DaskSettings, DataSettings
from data_prep.store.manifest import find_manifest
from data_prep.workers import Workers

Data = xr.Dataset | xr.DataArray


def from_xarray(
    data: Data | Sequence[Data] | Mapping[str, Data], store: str, **settings: Any
) -> Level:
    """Write a new store of one dataset, or of one for each trajectory.

    `settings` are the `data.*` keys, such as `variables=["u"], nodes=500`.
    """
    store = locations.absolute(store).rstrip("/")
    options = DataSettings(store=store, **settings)
    require(
        find_manifest(store) is None, f"The store {store} exists. Delete it, or choose another."
    )
    pipeline.check_vacant(store)
    if isinstance(data, xr.Dataset | xr.DataArray):
        data = {"": data}
    named = data.items() if isinstance(data, Mapping) else enumerate(data)
    pieces, origins = [], {}
    for name, own in named:
        dataset = own.to_dataset(name=own.name or "value") if isinstance(own, xr.DataArray) else own
        path = f"the dataset {name}".strip()
        # Objects have no stamp, so an interrupted conversion of them starts afresh.
        origins[path] = sources.SourceFile(path, modified=np.random.default_rng().bytes(8).hex())
        for piece in datasets.scan_object(dataset, path, options):
            pieces.append(replace(piece, member="/".join(filter(None, (str(name), piece.member)))))
    require(pieces, "There is no dataset to store.")
    with Workers(DaskSettings(workers=0)) as workers:
        scan = Scan(pieces, origins, list(origins.values()))
        conversion.create(store, scan, options, partial(pipeline.choose_level, options), 0, workers)
    return pipeline.prepare(options, min_frames=0)


def to_dataset(
    points: np.ndarray,
    fields: Mapping[str, np.ndarray],
    times: Any = None,
    cells: np.ndarray | None = None,
) -> xr.Dataset:
    """Return arrays as a dataset for `from_xarray`.

    `points` is (node, dim), and `cells` (cell, vertex) if there is a mesh. A field is a number,
    (node,), (frame, node) or (frame, node, component). `times` are numbers or dates.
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
    """Write a new store of one trajectory; the arguments are those of `to_dataset`."""
    return from_xarray(to_dataset(points, fields, times, cells), store, **settings)
