"""Persistence on red noise has normal errors, whose sizes and correlations are known."""

from dataclasses import replace

import meshio
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import norm

import fen_dist
from data_prep.io.errors import UserError
from fen_dist.forecasting.forecaster import Forecaster
from fen_dist.models.latent import LatentFEN
from fen_dist.solver.runge_kutta import SolverFailure
from fen_dist.training import calibration, recipes
from tests import noisy
from tests.noisy import HORIZON, MEMORY, SHARED, SIZES, error_size
from tests.tiny import lake, metrics

STEPS = np.arange(1, HORIZON + 1)


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noise")
    level = noisy.stored(noisy.as_table(noisy.red_noise(3000)), folder)
    return noisy.persistence_on(level, folder), level


def by_station(forecast):
    return forecast.isel(node=forecast.station.values.argsort())


def test_the_band_follows_each_stations_and_each_leads_own_errors(known):
    forecaster, level = known
    cube = by_station(forecaster(level, starts="test"))
    width = (cube.u_q95 - cube.u_q05).mean("forecast_reference_time")
    np.testing.assert_allclose(width, 2 * norm.ppf(0.95) * error_size(STEPS), rtol=0.15)
    assert 0.88 < forecaster.evaluate(level)["coverage_90"] < 0.92


def test_a_band_from_one_validation_window_holds_in_other_weather(tmp_path):
    """Calm and rough spells alternate, and each calibration sees only one of them."""
    roughness = np.exp(0.35 * norm.ppf([0.1, 0.3, 0.5, 0.7, 0.9]))
    later = np.tile(roughness.repeat(20), 2)
    held = []
    for seed, own in enumerate(roughness):
        size = np.concatenate([np.ones(40), np.full(HORIZON + 1, own), later])
        table = noisy.as_table(size[:, None] * noisy.red_noise(len(size), seed))
        (folder := tmp_path / str(seed)).mkdir()
        level = noisy.stored(table, folder, split=["2020-02-10", "2020-02-15"])
        held.append(noisy.persistence_on(level, folder).evaluate(level, windows=40)["coverage_90"])
    assert 0.88 < np.mean(held) < 0.97


def test_the_band_opens_from_nothing_and_goes_on_widening_past_the_horizon(known):
    forecaster, level = known
    cube = by_station(forecaster(level, starts=range(2600, 2900, 10), times=[0.01, 1, 4, 12]))
    width = (cube.u_q95 - cube.u_q05).mean(["forecast_reference_time", "node"]).values
    expected = 2 * norm.ppf(0.95) * error_size([0.01, 1, 4, 12]).mean(axis=1)
    np.testing.assert_allclose(width, expected, rtol=0.15)


def test_the_chance_of_passing_a_quantile_is_one_less_its_level(known):
    forecaster, level = known
    levels = [0.0001, 0.025, 0.5, 0.9, 0.9999]
    forecast = forecaster(level, quantiles=levels).isel(time=2, node=5)
    thresholds = [float(forecast[f"u_q{x}"]) for x in ("0.01", "2.5", "50", "90", "99.99")]
    chances = forecaster(level, quantiles=[], above={"u": thresholds}).isel(time=2, node=5)
    found = [float(chances[name]) for name in chances.data_vars if "above" in name]
    assert found == pytest.approx(1 - np.array(levels), abs=1e-6)


def test_members_have_the_errors_correlations_in_space_and_time(known):
    forecaster, level = known
    forecast = by_station(forecaster(level, members=4000, steps=HORIZON + 4))
    errors = (forecast.u_members - forecast.u).values
    across = np.corrcoef(errors[:, -1].T)[np.triu_indices(len(SIZES), 1)]
    assert across.mean() == pytest.approx(SHARED, abs=0.1)
    first, second = 1 - MEMORY, 1 - MEMORY**2
    along = np.corrcoef(errors[:, 0].ravel(), errors[:, 1].ravel())[0, 1]
    assert along == pytest.approx(second / (2 * np.sqrt(first * second)), abs=0.1)
    inside = (forecast.u_members > forecast.u_q05) & (forecast.u_members < forecast.u_q95)
    assert abs(inside.mean("realization") - 0.9).max() < 0.025


def test_the_same_start_gives_the_same_members_alone_and_in_a_hindcast(known):
    forecaster, level = known
    cube = forecaster(level, starts=[2900, 2800, 2900], members=3)
    alone = forecaster(level, start=2900, members=3)
    assert cube.u_members.dims == (
        "realization",
        "forecast_reference_time",
        "forecast_period",
        "node",
    )
    np.testing.assert_allclose(cube.u_members[:, 1], alone.u_members, atol=1e-4)
    assert (cube.time[1].values == alone.time.values).all()
    assert not np.allclose(
        *(cube.u_members - cube.u).transpose("forecast_reference_time", ...), atol=0.3
    )


def test_nothing_lies_beyond_a_bound(known):
    forecaster, level = known
    scaling = forecaster.saved.scaling.with_bounds({"u": [-1, 2]}, ("u",))
    bounded = Forecaster(replace(forecaster.saved, scaling=scaling))
    forecast = bounded(level, members=20, above={"u": [-1.5, 2]})
    assert (forecast.u_q05.min(), forecast.u_members.min(), forecast.u_members.max()) == (-1, -1, 2)
    assert (forecast["u_above_-1.5"] == 1).all() and (forecast.u_above_2 == 0).all()


def test_a_place_between_stations_is_less_certain_than_they_are(known):
    forecaster, level = known
    stations = forecaster(level, steps=1)
    corners = np.stack([stations.lon, stations.lat], axis=1)[stations.mesh_cells[8]]
    there = forecaster(level, steps=1, at=[*corners, corners.mean(axis=0)])
    width = (there.u_q95 - there.u_q05).values[0]
    assert width[3] > 1.3 * width[:3].mean()
    np.testing.assert_array_equal(there.frames_since_data, [0, 0, 0, np.nan])


@pytest.mark.parametrize("starts", [None, [2800, 2900]])
@pytest.mark.parametrize("suffix", ["nc", "zarr", "csv", "pvd"])
def test_every_format_holds_them(known, tmp_path, suffix, starts):
    forecaster, level = known
    forecast, path = (
        forecaster(level, starts=starts, members=2, above={"u": [1]}),
        tmp_path / f"a.{suffix}",
    )
    if suffix == "pvd" and starts:
        with pytest.raises(UserError, match="holds one forecast"):
            forecaster.write(forecast, path)
        return
    for _ in range(2):  # The second time, it must know the file for a forecast.
        forecaster.write(forecast, path)
    expected = {name: forecast[name].values for name in ("u_q05", "u_q95", "u_above_1")}
    if suffix in ("nc", "zarr"):
        found = xr.open_dataset(path, **({"consolidated": False} if suffix == "zarr" else {}))
        expected["u_members"] = forecast.u_members.values
    else:
        expected["u_members_1"] = forecast.u_members.values[1]
        found = pd.read_csv(path) if suffix == "csv" else paraview_arrays(tmp_path / "a_frames")
    for name, values in expected.items():
        np.testing.assert_allclose(np.ravel(found[name]), values.ravel())


def paraview_arrays(folder):
    frames = [meshio.read(path).point_data for path in sorted(folder.iterdir())]
    return {name: [frame[name] for frame in frames] for name in frames[0]}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"quantiles": [5, 95]}, "between 0 and 1"),
        ({"above": {"v": [1]}}, "names v, but the variables are u"),
        ({"above": {"u": 1}}, "must list numbers"),
        ({"members": -1}, "from 0 to"),
        ({"members": 10_000, "steps": 10_000}, "the limit is"),
        ({"starts": "train"}, "val, test or a list"),
        ({"starts": []}, "is empty"),
        ({"starts": [5], "start": 5}, "not both"),
        ({"starts": [5, 9], "times": ["2020-02-01"]}, "not dates"),
    ],
)
def test_a_mistake_is_named(known, asked, message):
    with pytest.raises(UserError, match=message):
        known[0](known[1], **asked)


def test_a_model_without_uncertainty_gives_its_values_and_refuses_more(known):
    forecaster = Forecaster(replace(known[0].saved, uncertainty=None))
    assert list(forecaster(known[1]).data_vars) == ["u"]
    with pytest.raises(UserError, match="holds no uncertainty"):
        forecaster(known[1], members=2)


def test_the_test_split_does_not_reach_the_uncertainty(tmp_path):
    values, tensors = noisy.red_noise(100), []
    for factor in (1, 5):
        values[85:] *= factor
        level = noisy.stored(noisy.as_table(values), tmp_path / str(factor))
        tensors.append(
            noisy.persistence_on(level, tmp_path / str(factor)).saved.uncertainty.tensors()
        )
    assert all(tensors[0][name].equal(tensors[1][name]) for name in tensors[0])


def test_a_forecast_from_one_frame_does_not_take_the_past_for_calm(known):
    forecaster, _ = known
    table = noisy.as_table(noisy.red_noise(30, seed=1))
    forecast = by_station(forecaster(table[-len(SIZES) :]))
    width = (forecast.u_q95 - forecast.u_q05).mean("node")
    np.testing.assert_allclose(width, 2 * norm.ppf(0.95) * error_size(STEPS).mean(1), rtol=0.2)


def test_a_mesh_that_is_calibrated_on_patches_gets_as_honest_a_band(tmp_path, monkeypatch):
    monkeypatch.setitem(recipes.PATCH_NODES, 2, 40)
    monkeypatch.setattr(calibration, "WIDE_PATCH", 3)
    data = lake(30, frames=120)[["u"]]
    data += np.random.default_rng(0).normal(size=data.u.shape) * 0.02 * data.x.values
    train = {"epochs": 1, "windows_per_epoch": 40, "horizon": 3, "patch_nodes": 100}
    fitted = fen_dist.fit(
        data, tmp_path, train=train, model={"width": 8}, wandb={"mode": "disabled"}
    )
    assert fitted.saved.uncertainty.local
    assert 0.87 < metrics(tmp_path)["test"]["coverage_90"] < 0.93
    forecast = fitted.forecast(at="source", members=50)
    width = (forecast.u_q95 - forecast.u_q05).mean(["time", "y"])
    assert width[-5:].mean() > 1.5 * width[:5].mean()
    west, east = (forecast.u_members.isel(time=0, x=x, y=2) for x in (2, -2))
    assert abs(np.corrcoef(west, east)[0, 1]) < 0.8


def test_a_model_that_diverges_is_not_tried_far_ahead(tmp_path, monkeypatch):
    def diverging(self, inputs):
        steps.add(inputs.lead_times.shape[1])
        raise SolverFailure

    steps, level = set(), noisy.stored(noisy.as_table(noisy.red_noise(200)), tmp_path)
    monkeypatch.setattr(LatentFEN, "forward", diverging)
    assert noisy.persistence_on(level, tmp_path).saved.uncertainty.growth == [0.5]
    assert steps == {HORIZON}
