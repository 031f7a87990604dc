"""What format 2 adds: the sphere, bundles, chunks in space, and `latent_fen` with its band."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import data_prep
import fen_dist
from fen_dist.train import main
from tests.globe import globe
from tests.sweeps.reading import lines


def small_globe():
    return globe(16, np.arange(0, 360, 45.0), np.arange(90, -91, -45.0))


def ramp(side, frames, offset=0):
    t, y, x = np.indices((frames, side, side), np.float32)
    axes = {"time": t[:, 0, 0], "y": y[0, :, 0], "x": x[0, 0]}
    return xr.Dataset({"u": (("time", "y", "x"), offset + t + x + 2 * y)}, axes)


def many():
    return [ramp(3, 3, offset) for offset in range(34)]


def large():
    return ramp(91, 6)


@pytest.fixture(autouse=True)
def old(tmp_path, monkeypatch):
    # The recorded paths are relative.
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "v2", tmp_path / "old"))


@pytest.mark.parametrize(("store", "sources"), [("bundles.zarr", many), ("large.zarr", large)])
def test_an_old_store_holds_its_values(store, sources):
    assert data_prep.describe(store)
    level, sources = data_prep.prepare(data_prep.DataSettings(store=store)), sources()
    sources = sources if isinstance(sources, list) else [sources]
    for trajectory, source in zip(level.trajectories, sources, strict=True):
        x, y = (xr.DataArray(axis) for axis in trajectory.mesh.points.T)
        np.testing.assert_array_equal(trajectory.values[:][..., 0], source.u.sel(x=x, y=y))


def test_an_old_model_gives_the_forecast_band_and_members_that_it_gave():
    forecaster = fen_dist.load("latent_fen")
    for data in (None, small_globe()):
        forecast = forecaster.forecast(data, steps=2, members=2)
        with np.load("latent_fen/forecast.npz") as recorded:
            for name, values in recorded.items():
                np.testing.assert_allclose(forecast[name], values, atol=1e-3)


def test_an_old_run_goes_on_as_it_would_have():
    continued = map(json.loads, Path("latent_fen/continued.jsonl").read_text().splitlines())
    assert main(["run.dir=latent_fen", "train.epochs=2"]) == 0
    for ours, theirs in zip(lines("latent_fen"), continued, strict=True):
        assert ours["val_loss"] == pytest.approx(theirs["val_loss"], rel=0.02)
