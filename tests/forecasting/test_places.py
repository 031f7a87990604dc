"""Forecasts on a source that is finer than the mesh."""

import numpy as np
import pytest
import xarray as xr

import fen_dist
from fen_dist.forecasting.places import Detail
from tests.trained import model_for, sea


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    """A sea with lasting detail, its coarse level, and a model that repeats the start frame."""
    data = sea(columns=20, rows=16)
    data["sst"] += np.random.default_rng(0).normal(size=(16, 20))
    level, path = model_for(data, tmp_path_factory.mktemp("rough"), nodes=60)
    forecaster = fen_dist.load(path)
    for weight in forecaster.model.parameters():
        weight.data.zero_()
    return data, level, forecaster


def test_a_model_that_keeps_the_start_frame_keeps_it_at_every_sea_point(rough):
    data, level, forecaster = rough
    forecast = forecaster(level, times=[1e-4, 50], at="source").sst.values
    np.testing.assert_allclose(forecast[0], data.sst[-1], atol=1e-3)
    assert np.nanmean(abs(forecast[1] - data.sst[-1].values)) < 0.15


def test_the_store_raw_frames_and_single_points_agree(rough):
    data, level, forecaster = rough
    whole = forecaster(level, start=12, at="source")
    xr.testing.assert_allclose(whole, forecaster(data, start=12, at="source"))
    corner = forecaster(level, start=12, at=[[data.lon[0], data.lat[1]]])
    np.testing.assert_allclose(corner.sst[:, 0], whole.sst[:, 1, 0])


def test_places_that_all_lie_outside_are_missing(rough):
    _, level, forecaster = rough
    assert forecaster(level, at=[[10, -30]]).sst.isnull().all()


def test_detail_fades_to_its_mean_at_the_rate_of_red_noise():
    noise = np.random.default_rng(0).normal(size=(31, 2000, 1))
    for i in range(1, 31):
        noise[i] = 0.6 * noise[i - 1] + 0.8 * noise[i]
    detail = Detail.fit(5 + noise[:-1])
    assert detail.kept.mean() == pytest.approx(0.6, abs=0.03)
    error = detail.after(np.array([1]))[0] - (5 + noise[-1])
    assert error.std() < 0.95 * (noise[-1] - noise[-2]).std()
    assert detail.after(np.array([1e4])).mean() == pytest.approx(5, abs=0.05)


def test_one_reading_lasts_and_none_leaves_no_detail():
    recent = np.array([[np.nan, np.nan], [2.0, np.nan], [np.nan, np.nan]])[..., None]
    assert Detail.fit(recent).after(np.array([3.0])).ravel().tolist() == [2, 0]
