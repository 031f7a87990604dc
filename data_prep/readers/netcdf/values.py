"""Open a NetCDF, Zarr or GRIB file, and read some frames of its fields."""

import importlib.util
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from data_prep.io.errors import require
from data_prep.readers.splitting import average_to_nodes

Opener = Callable[[], AbstractContextManager[xr.Dataset]]


def is_grib(path: str) -> bool:
    return re.search(r"(?i)\.gri?b[12]?$", path) is not None


def open_grib(path: str) -> list[xr.Dataset]:
    status = Path(path).stat()
    return _indexed_grib(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=16)
def _indexed_grib(path: str, *_version: int) -> list[xr.Dataset]:
    """Indexing goes through the whole file, so each chunk must not do it again."""
    require(
        importlib.util.find_spec("cfgrib"),
        f"Reading {path} needs the GRIB extra: pip install 'fen_dist[grib]'.",
    )
    import cfgrib

    # No index file beside the user's data, and no silent skipping of a damaged message.
    options = {"indexpath": "", "errors": "raise"}
    with xr.set_options(use_new_combine_kwarg_defaults=True):
        return list(cfgrib.open_datasets(path, backend_kwargs=options, decode_timedelta=False))


@contextmanager
def open_part(path: str, part: int) -> Iterator[xr.Dataset]:
    if is_grib(path):
        yield open_grib(path)[part]
        return
    options: dict[str, Any] = {"engine": "zarr", "consolidated": False}
    if "://" not in path and Path(path).is_file():
        with Path(path).open("rb") as file:
            # The NetCDF library reads a truncated classic file as zeros; SciPy refuses it.
            classic = file.read(4) in (b"CDF\x01", b"CDF\x02")
        options = {"engine": "scipy" if classic else "netcdf4"}
    with xr.open_dataset(
        path,
        decode_times=False,
        decode_timedelta=False,
        cache=False,
        create_default_indexes=False,
        **options,
    ) as dataset:
        yield dataset


@dataclass(frozen=True)
class DatasetValues:
    """The `ReadValues` of one piece. It opens its file anew at each call, in whichever process."""

    opener: Opener
    sources: dict[str, tuple[str, dict[str, int]]]
    """For each field, its variable and the picks that are its own."""
    picks: dict[str, int]
    time_dim: str | None
    window: dict[str, np.ndarray]
    """The indices along each of the domain's dimensions."""
    cell_dim: str | None = None
    weights: sparse.csr_array | None = None

    def __call__(self, fields: list[str], frames: np.ndarray) -> list[np.ndarray]:
        with self.opener() as dataset:
            return [self._read(dataset, field, frames) for field in fields]

    def _read(self, dataset: xr.Dataset, field: str, frames: np.ndarray) -> np.ndarray:
        name, own_picks = self.sources[field]
        variable = dataset.variables.get(name)
        if variable is None:
            return np.full((1, 1), dataset.attrs[name], dtype=np.float64)
        # Backends read slices far faster than lists of indices.
        spans = {dim: slice(index.min(), index.max() + 1) for dim, index in self.window.items()}
        index: dict[Any, Any] = {**spans, **self.picks, **own_picks}
        if self.time_dim is not None:
            step = int(frames[1] - frames[0]) if len(frames) > 1 else 1
            even = np.all(np.diff(frames) == step)
            index[self.time_dim] = slice(frames[0], frames[-1] + 1, step) if even else frames
        variable = variable.isel(index, missing_dims="ignore").compute()
        count = len(frames) if self.time_dim in variable.dims else 1
        if self.cell_dim in variable.dims:
            on_cells = variable.transpose(self.cell_dim, ...).values.reshape(-1, count)
            return average_to_nodes(self.weights, on_cells).T
        for dim, wanted in self.window.items():
            if dim not in variable.dims:
                variable = variable.set_dims({dim: len(wanted), **variable.sizes})
            elif np.any(np.diff(wanted) != 1):
                variable = variable.isel({dim: wanted - wanted.min()})
        return variable.transpose(..., *self.window).values.reshape(count, -1)
