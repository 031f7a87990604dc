"""Open a NetCDF, Zarr or GRIB file, and read some frames of its fields."""

import importlib.util
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from scipy import sparse

from data_prep.io.errors import require
from data_prep.io.file_kinds import first_bytes, is_dataset
from data_prep.readers.piece import opened
from data_prep.readers.splitting import average_to_nodes, between

_HDF_ERROR = -101
Opener = Callable[[], AbstractContextManager[xr.Dataset]]


def is_grib(path: str) -> bool:
    return bool(re.search(r"(?i)\.gri?b[12]?$", path)) or first_bytes(path).startswith(b"GRIB")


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
    options: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "cache": False}
    options["create_default_indexes"] = False
    if "://" in path or Path(path).is_dir():
        whole = xr.open_dataset(path, engine="zarr", consolidated=False, **options)
    else:
        store = _netcdf_store(path)
        # NetCDF lets a scalar have a dimension's name, and xarray does not.
        clashes = [
            name
            for name, x in store.ds.variables.items()
            if name in store.ds.dimensions and not x.dimensions
        ]
        whole = xr.open_dataset(store, drop_variables=clashes, **options)
        if getattr(store.ds, "groups", None):
            whole = _with_groups(whole, store, options)
    with whole as dataset:
        yield dataset


def _with_groups(root: xr.Dataset, store: Any, options: dict[str, Any]) -> xr.Dataset:
    """Flatten a file. A variable or dimension whose name is taken gets its group's in front."""
    variables, sizes, groups = dict(root.variables), dict(root.sizes), [*store.ds.groups.values()]
    coordinates = set(root.coords)
    for group in groups:
        groups += group.groups.values()
        own = xr.open_dataset(xr.backends.NetCDF4DataStore(group), **options)
        taken = [dim for dim, size in own.sizes.items() if sizes.get(dim, size) != size]
        taken += [name for name in own.variables if name in variables]
        own = own.rename({name: f"{group.path[1:].replace('/', '_')}_{name}" for name in taken})
        variables |= own.variables
        sizes |= own.sizes
        coordinates |= set(own.coords)
    whole = xr.Dataset(variables, attrs=root.attrs).set_coords(coordinates)
    whole.set_close(root.close)
    return whole


def _netcdf_store(path: str) -> Any:
    head = first_bytes(path)
    try:
        # The NetCDF library reads a truncated classic file as zeros; SciPy refuses it.
        if head[:4] not in (b"CDF\x01", b"CDF\x02"):
            return xr.backends.NetCDF4DataStore.open(path)
        store = xr.backends.ScipyDataStore(path)
        store.get_attrs()
    except (OSError, ValueError, TypeError, IndexError) as error:
        if head.startswith(b"CDF") or (b"HDF" in head and getattr(error, "errno", 0) == _HDF_ERROR):
            raise EOFError(str(error).strip()) from error
        if not is_dataset(head):
            raise ValueError(f"it is not NetCDF, and begins with {str(head)[1:]}") from error
        raise
    return store


def valid_values(variable: xr.Variable) -> xr.Variable:
    """Apply the rules of CF that xarray leaves out: the valid range, and the default fill value.

    Both are numbers as the file holds them, before unpacking.
    """
    attrs, encoding = variable.attrs, variable.encoding
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    scale, offset = (
        float(np.ravel(encoding.get(k, x))[0]) for k, x in (("scale_factor", 1), ("add_offset", 0))
    )
    ends = np.ravel(
        attrs.get("valid_range", [attrs.get(f"valid_{x}", np.nan) for x in ("min", "max")])
    )
    has_default = (
        "dtype" in encoding
        and "_FillValue" not in encoding
        and stored.kind in "iu"
        and stored.itemsize > 1
    )
    if len(ends) != 2 or ends.dtype.kind not in "fiu":
        ends = np.full(2, np.nan)  # They are text, which CF does not allow.
    if np.isnan(ends).all() and not has_default:
        return variable
    values, (low, high) = variable.values, ends.astype(np.float64)
    packed = values if (scale, offset) == (1, 0) else (values - np.float64(offset)) / scale
    if stored.kind in "iu":
        packed = np.round(packed)
        if high < low or (encoding.get("_Unsigned") == "true" and high < 0):
            high += 2 ** (8 * stored.itemsize)  # Unsigned values, in a file that has no such type.
    # Some producers give packed integers a range in unpacked units; its type shows that.
    given = [attrs[key] for key in ("valid_range", "valid_min", "valid_max") if key in attrs]
    unpacked = stored.kind in "iu" and any(np.asarray(x).dtype.kind == "f" for x in given)
    judged, slack = (values, abs(scale) / 2) if unpacked else (packed, 0)
    if judged.dtype == np.float32:
        low, high = np.float32(low), np.float32(high)
    invalid = (judged < low - slack) | (judged > high + slack)
    if has_default:
        invalid |= packed == netCDF4.default_fillvals[stored.str[1:]]
    return variable.copy(data=np.where(invalid, np.nan, values)) if invalid.any() else variable


@dataclass(frozen=True)
class FieldSource:
    """Where in a dataset a field is."""

    variable: str
    picks: dict[str, int] = field(default_factory=dict)
    staggered: dict[str, tuple[str, np.ndarray]] = field(default_factory=dict)
    """By dimension of cell faces: the domain's dimension, and its nodes as fractional indices."""
    flags: dict[str, list[Any]] = field(default_factory=dict)
    """Other fields, and the values of theirs at which this one is kept."""


@dataclass(frozen=True)
class DatasetValues:
    """The `ReadValues` of one piece. It opens its file in whichever process calls it."""

    opener: Opener
    sources: dict[str, FieldSource]
    picks: dict[str, int]
    time_dim: str | None
    window: dict[str, np.ndarray]
    """The indices along each of the domain's dimensions."""
    cell_dim: str | None = None
    weights: sparse.csr_array | None = None

    def __call__(self, fields: list[str], frames: np.ndarray) -> list[np.ndarray]:
        with opened(self.opener) as dataset:
            read = cache(lambda name: self._read(dataset, self.sources[name], frames))
            arrays = [read(name) for name in fields]
            for index, name in enumerate(fields):
                for flag, kept in self.sources[name].flags.items():
                    arrays[index] = np.where(np.isin(read(flag), kept), arrays[index], np.nan)
            return arrays

    def _read(self, dataset: xr.Dataset, source: FieldSource, frames: np.ndarray) -> np.ndarray:
        variable = dataset.variables.get(source.variable)
        if variable is None:
            return np.full((1, 1), dataset.attrs[source.variable], dtype=np.float64)
        # Backends read slices far faster than lists of indices.
        spans = {dim: slice(index.min(), index.max() + 1) for dim, index in self.window.items()}
        index: dict[Any, Any] = {**spans, **self.picks, **source.picks}
        if self.time_dim is not None:
            step = int(frames[1] - frames[0]) if len(frames) > 1 else 1
            even = np.all(np.diff(frames) == step)
            index[self.time_dim] = slice(frames[0], frames[-1] + 1, step) if even else frames
        variable = valid_values(variable.isel(index, missing_dims="ignore").compute())
        for own, (dim, positions) in source.staggered.items():
            values = between(variable.values, variable.get_axis_num(own), positions[spans[dim]])
            variable = xr.Variable([dim if x == own else x for x in variable.dims], values)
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
