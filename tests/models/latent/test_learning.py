"""With its own recipe, the latent FEN learns what its start frame alone does not tell."""

import numpy as np
import pytest

import data_prep
import fen_dist
from fen_dist.train import main
from tests.tiny import metrics

pytestmark = pytest.mark.blank_report

SMALL = ["model.width=24", "train.horizon=4", "train.epochs=3", "wandb.mode=disabled"]
LINE = np.linspace(0, 1, 24, endpoint=False)


def error_over_persistence(folder, fields, times, **data):
    store = folder / "data.zarr"
    data_prep.from_xarray(data_prep.to_dataset(LINE[:, None], fields, times), store, **data)
    assert main([f"data.store={store}", f"run.dir={folder}/run", *SMALL]) == 0
    test = metrics(folder / "run")["test"]
    assert not test["diverged"]
    return test["mae"] / test["persistence_mae"]


@pytest.mark.parametrize("missing", [0, 0.2])
def test_it_learns_a_standing_wave_from_uneven_frames(tmp_path, missing):
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.uniform(0.7, 1.3, 110))
    u = np.outer(np.sin(0.4 * times), np.sin(2 * np.pi * LINE))
    u[rng.random(u.shape) < missing] = np.nan
    assert error_over_persistence(tmp_path, {"u": u}, times, periodic=[1]) < 0.25


def test_it_follows_forcing_that_no_past_foretells(tmp_path):
    heating = np.random.default_rng(0).normal(size=(110, 1)) * np.cos(np.pi * LINE)
    u = np.zeros_like(heating)
    for i in range(1, len(u)):
        u[i] = 0.9 * u[i - 1] + (heating[i - 1] + heating[i]) / 2
    fields = {"u": u, "heating": heating}
    assert error_over_persistence(tmp_path, fields, np.arange(110.0), inputs=["heating"]) < 0.4


def test_it_forecasts_from_one_frame_and_stays_near_the_range(tmp_path):
    times = np.arange(110.0)
    u = np.sin(2 * np.pi * LINE - 0.2 * times[:, None])
    error_over_persistence(tmp_path, {"u": u}, times)
    frame = data_prep.to_dataset(LINE[:, None], {"u": u[100:101]}, times[100:101])
    forecast = fen_dist.load(tmp_path / "run").forecast(frame, steps=300, at="source").u.values
    assert abs(forecast[:4] - u[101:105]).mean() < 0.5 * abs(u[100] - u[101:105]).mean()
    assert abs(forecast).max() < 1.01 + u.std()
