"""Files that an earlier version wrote. They are never regenerated."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import fen_dist
from data_prep import pipeline
from data_prep.settings import DataSettings
from fen_dist.train import main
from tests.tiny import history, write_wave

VERSIONS = sorted(path for path in Path(__file__).parent.glob("v*"))


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def old(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "old")


def level(old):
    return pipeline.prepare(DataSettings(store=str(old / "wave.zarr")))


def test_an_old_store_holds_its_values(old, tmp_path):
    (trajectory,) = level(old).trajectories
    x, y = (xr.DataArray(axis) for axis in trajectory.mesh.points.T)
    source = xr.load_dataset(write_wave(tmp_path / "wave.nc")).u.sel(x=x, y=y)
    np.testing.assert_allclose(trajectory.values[0:32][..., 0], source, atol=1e-6)


@pytest.mark.parametrize("name", ["tfen", "flux_fen"])
def test_an_old_model_gives_the_forecast_that_it_gave(old, name):
    forecast = fen_dist.load(old / name).forecast(level(old), steps=3).u
    np.testing.assert_allclose(forecast, np.load(old / name / "forecast.npy"), atol=1e-3)


def test_an_old_run_resumes(old):
    run = old / "tfen"
    before = history(run)
    places = [f"data.store={old}/wave.zarr", f"run.dir={run}"]
    assert main([str(run / "config.yaml"), *places, "train.epochs=4"]) == 0
    assert history(run)[:3] == before and history(run)[3]["val_mae"] < before[0]["val_mae"]
