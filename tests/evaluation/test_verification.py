"""The metrics beside the package `scores`, and the references beside their definitions."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scores
import xarray as xr
from scipy.signal import lfilter

import data_prep
import fen_dist
from data_prep.io.errors import UserError
from fen_dist.evaluation.intervals import ratio_margin
from fen_dist.evaluation.probabilities import LEVELS
from fen_dist.evaluation.verdict import verdict
from fen_dist.windows.splits import Windows
from tests import noisy
from tests.noisy import HORIZON
from tests.trained import model_for, sea

START, LEAD = "forecast_reference_time", "forecast_period"


@pytest.fixture(scope="module")
def hourly(tmp_path_factory):
    """Its metrics, its hindcast and that one's truth; and each frame, by time and node."""
    folder, hours = tmp_path_factory.mktemp("hourly"), np.arange(600)[:, None]
    values = noisy.red_noise(600) + 6 * np.sin(2 * np.pi * hours / 24 + np.arange(16) / 9)
    values[:, 3][np.random.default_rng(0).random(600) < 0.2] = np.nan
    level = noisy.stored(noisy.as_table(values, "h"), folder)
    forecaster = noisy.persistence_on(level, folder)
    cube = forecaster(level, starts="test", quantiles=[*LEVELS, 0.05, 0.95], above={"u": [4]})
    order = [int(name[1:]) for name in cube.station.values]
    frames = xr.DataArray(
        values[:, order],
        {"when": pd.date_range("2020-01-01", periods=600, freq="h")},
        ("when", "node"),
    )
    truth = frames.sel(when=cube.time, method="nearest").drop_vars("when")
    return forecaster.evaluate(level, above={"u": [4]}), cube, truth, frames


def test_errors_agree_with_an_independent_library(hourly):
    found, cube, truth, _ = hourly
    assert found["mae"] == pytest.approx(float(scores.continuous.mae(cube.u, truth)), rel=1e-5)
    assert found["rmse_by_feature"]["u"] == pytest.approx(
        float(scores.continuous.rmse(cube.u, truth)), rel=1e-5
    )
    assert found["bias_by_feature"]["u"] == pytest.approx(
        float(scores.continuous.additive_bias(cube.u, truth)), abs=1e-5
    )
    by_node = scores.continuous.mae(cube.u, truth, preserve_dims="node")
    np.testing.assert_allclose(found["by_node"].u_mae, by_node, rtol=1e-5)
    assert found["by_node"].station.tolist() == cube.station.values.tolist()
    assert (found["lead_times"], found["lead_unit"]) == ([1, 2, 3, 4], "hours")


def test_probabilistic_scores_agree_with_an_independent_library(hourly):
    found, cube, truth, _ = hourly
    members = xr.concat([cube[f"u_q{100 * level:02.10g}"] for level in LEVELS], "member")
    crps = scores.probability.crps_for_ensemble(members, truth, "member", preserve_dims=LEAD)
    np.testing.assert_allclose(found["crps_by_step"], crps, rtol=1e-4)
    inside = ((cube.u_q05 <= truth) & (truth <= cube.u_q95)).where(truth.notnull())
    assert found["coverage_90"] == pytest.approx(float(inside.mean()), abs=1e-3)

    (event,), happened = found["thresholds"], (truth > 4).where(truth.notnull())
    for name, chance in {"model": cube.u_above_4, "persistence": 1.0 * (cube.u > 4)}.items():
        brier = scores.probability.brier_score(chance, happened, preserve_dims=LEAD)
        np.testing.assert_allclose(event["brier_by_step"][name], brier, rtol=1e-4)
    warned = (cube.u_above_4 >= 0.5).where(truth.notnull())
    counts = scores.categorical.BinaryContingencyManager(warned, happened).get_counts()
    assert (event["hits"], event["false_alarms"]) == (counts["tp_count"], counts["fp_count"])
    assert sum(event["reliability"]["count"]) == truth.count()


def test_the_calendars_references_are_what_their_names_say(hourly):
    found, cube, truth, frames = hourly
    day = np.timedelta64(24, "h")

    def at(times):
        return frames.sel(when=times, method="nearest").drop_vars("when")

    def mae(forecast):
        return float(abs(forecast - truth).mean())

    yesterday = at(cube.time - day)
    assert found["last_cycle_mae"] == pytest.approx(mae(yesterday.fillna(cube.u)), rel=1e-5)
    change = (yesterday - at(cube[START] - day)).fillna(0)
    assert found["last_cycle_change_mae"] == pytest.approx(mae(cube.u + change), rel=1e-5)
    by_hour = frames[:420].groupby("when.hour").mean()
    usual = by_hour.sel(hour=cube.time.dt.round("h").dt.hour).drop_vars("hour")
    assert found["climatology_mae"] == pytest.approx(mae(usual), rel=0.02)
    own, true = ((x - usual).where(truth.notnull()) for x in (cube.u, truth))
    correlation = (own * true).sum() / np.sqrt((own**2).sum() * (true**2).sum())
    assert found["anomaly_correlation_by_feature"]["u"] == pytest.approx(
        float(correlation), abs=0.02
    )
    assert found["best_reference_mae"] == min(x["mae"] for x in found["references"].values())
    assert found["verdict"].startswith("The model loses to the best simple forecast")


@pytest.mark.parametrize("count", [50, 400])
def test_the_interval_holds_nine_times_in_ten_although_windows_overlap(count):
    rng, held = np.random.default_rng(0), []
    windows = Windows(None, 10, np.column_stack([np.zeros(count, int), np.arange(count)]), {})
    for _ in range(600):
        # Each window sums the errors of ten frames, and so shares nine with the next.
        own, other = lfilter(np.ones(10), 1, rng.gamma(4, size=(2, count + 10)))[:, 10:]
        held.append(abs(np.log(own.sum() / other.sum())) < ratio_margin(own, other, windows))
    assert 0.86 < np.mean(held) < 0.94
    assert ratio_margin(own[:39], other[:39], windows[:39]) is None


@pytest.mark.parametrize(
    ("interval", "words"),
    [
        ([0.7, 0.9], r"model beats .* 20% below .* from 30% below to 10% below"),
        ([0.6, 1.1], "cannot be told apart from the best simple forecast, climatology"),
        (None, "too short to tell"),
    ],
)
def test_the_verdict_claims_only_what_the_interval_allows(interval, words):
    found = {"mae": 0.8, "best_reference_mae": 1.0, "best_reference": "climatology", "windows": 3}
    found |= {
        "relative_mae_interval": interval,
        "lead_times": [2],
        "lead_unit": "days",
        "diverged": 0,
    }
    assert re.search(words, verdict(found, "test"))


def test_the_source_is_scored_as_it_is_written(tmp_path):
    data = sea(xr.date_range("2020-01-01", periods=60), columns=14, rows=12)
    data["sst"] += np.random.default_rng(0).normal(0, 0.2, data.sst.shape)
    level, path = model_for(data, tmp_path, nodes=40)
    forecaster = fen_dist.load(path)
    found, cube = forecaster.evaluate(level), forecaster(level, starts="test", at="source")
    truth, start = (data.sst.sel(time=x).values for x in (cube.time, cube[START]))
    assert found["source_mae"] == pytest.approx(np.nanmean(abs(cube.sst.values - truth)), rel=1e-4)
    assert found["source_persistence_mae"] == pytest.approx(np.nanmean(abs(start[:, None] - truth)))


def test_held_out_stations_are_scored_apart_and_reach_no_forecast(tmp_path):
    values, found = noisy.red_noise(120), []
    for shift in (0, 100):
        values[102:, [5, 10]] += shift
        level = noisy.stored(noisy.as_table(values), tmp_path / str(shift), hold_out=["s05", "S10"])
        found.append(noisy.persistence_on(level, tmp_path / str(shift)).evaluate(level))
    assert len(level.trajectories[0].mesh.points) == 14 and found[0]["mae"] == found[1]["mae"]
    near, far = (x["held_out"] for x in found)
    assert (
        near["stations"] == ["S05", "S10"]
        and near["mae"] < 3
        and far["mae"] == pytest.approx(100, abs=2)
    )
    assert near["mae"] == pytest.approx(near["interpolated_persistence_mae"])  # It is persistence.
    starts = np.arange(102, 120 - HORIZON)[:, None]
    own = values[starts + 1 + np.arange(HORIZON)] - values[starts]
    assert far["persistence_mae"] == pytest.approx(abs(own[..., [5, 10]]).mean())


def test_holding_out_makes_a_mesh_of_its_own_and_never_the_default(tmp_path):
    level = noisy.stored(noisy.as_table(noisy.red_noise(40)), tmp_path, hold_out=0.25)
    settings = data_prep.DataSettings(store=level.store)
    sizes = [len(x.trajectories[0].mesh.points) for x in (level, data_prep.prepare(settings))]
    assert sizes == [12, 16]
    with pytest.raises(UserError, match="names x, but the stations are S00"):
        data_prep.prepare(replace(settings, hold_out=["x"]))
    with pytest.raises(UserError, match="this data is a grid"):
        data_prep.from_xarray(sea(), tmp_path / "grid.zarr", hold_out=0.1)
