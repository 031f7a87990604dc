"""Small files with known values, and ways to compare stores."""

import numpy as np
import pandas as pd
import xarray as xr

from data_prep.convert.pipeline import prepare
from data_prep.settings import DataSettings

TINY_RUN = [
    *("train.epochs=1", "train.windows_per_epoch=2", "train.val_windows=2", "train.horizon=2"),
    *("model.width=8", "model.depth=1", "train.device=cpu", "wandb.mode=disabled"),
]


def wave(frame, x, y):
    return np.sin(np.radians(20 * x) - 0.3 * frame) + 0.1 * y


def sea(frames=20, lon=None, lat=None, first=0):
    """A daily grid with an island, whose `u` is `wave` and whose `v` is twice that."""
    lon = np.arange(10, 16, 0.5) if lon is None else lon
    lat = np.arange(40, 45, 0.5) if lat is None else lat
    frame, y, x = np.meshgrid(np.arange(first, first + frames), lat, lon, indexing="ij")
    u = wave(frame, (x + 180) % 360 - 180, y).astype("float32")
    u[:, 4:6, 5:7] = np.nan
    dims = ("time", "lat", "lon")
    return xr.Dataset(
        {"u": (dims, u, {"units": "m s-1"}), "v": (dims, 2 * u, {"units": "m s-1"})},
        {
            "time": pd.date_range("2020-01-01", periods=first + frames)[first:],
            "lat": lat,
            "lon": lon,
        },
    )


def saved(dataset, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.to_netcdf(path, **options)
    return path


def build(source, store, *, append=False, min_frames=0, dask=None, **settings):
    """Prepare a store; `source` is a path, a list of paths or None."""
    source = [str(s) for s in source] if isinstance(source, list) else source and str(source)
    data = DataSettings(source=source, store=str(store), **settings)
    return prepare(data, dask, append=append, min_frames=min_frames)


def only(level):
    (trajectory,) = level.trajectories
    return trajectory


def coordinates(level, index=0):
    return level.schema.unproject(level.trajectories[index].mesh.points)


def assert_same(level, expected):
    """The same meshes, times, values and splits."""
    assert level.schema.variables == expected.schema.variables
    for ours, theirs in zip(level.trajectories, expected.trajectories, strict=True):
        np.testing.assert_array_equal(ours.mesh.points, theirs.mesh.points)
        np.testing.assert_array_equal(ours.mesh.cells, theirs.mesh.cells)
        np.testing.assert_array_equal(ours.times, theirs.times)
        np.testing.assert_array_equal(ours.values[:], theirs.values[:])
        np.testing.assert_array_equal(ours.observed, theirs.observed)
        assert ours.splits == theirs.splits
    np.testing.assert_allclose(level.statistics.std, expected.statistics.std, rtol=1e-12)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
