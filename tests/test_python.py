"""`fen_dist.fit`, and a forecaster's methods on data that is in Python."""

import logging

import numpy as np
import pytest
import xarray as xr

import fen_dist
from data_prep.io.errors import UserError
from fen_dist import train
from tests import noisy
from tests.tiny import history, metrics, weights, write_wave

SMALL = {
    "model": {"width": 6},
    "train": {"epochs": 1, "horizon": np.int64(2), "windows_per_epoch": 8, "lr": 0.1},
    "wandb": {"mode": "disabled"},
}
TABLE = noisy.as_table(noisy.red_noise(120))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    run = tmp_path_factory.mktemp("fit") / "run"
    first = TABLE[TABLE.time < "2020-03-21"].set_index(["time", "station"])
    return fen_dist.fit(first, run, data={"variables": ("u",)}, **SMALL), run


@pytest.mark.blank_report
def test_a_dataset_trains_as_its_file_does_and_prints_its_progress(tmp_path, capsys):
    path, handlers = write_wave(tmp_path / "wave.nc"), list(logging.getLogger("fen_dist").handlers)
    fen_dist.fit(data=xr.load_dataset(path), run_dir=tmp_path / "python", **SMALL)
    assert (
        "Epoch 1 " in capsys.readouterr().out and logging.getLogger("fen_dist").handlers == handlers
    )
    keys = [f"{section}.{key}={x}" for section, own in SMALL.items() for key, x in own.items()]
    assert train.main([f"data.source={path}", f"run.dir={tmp_path}/command", *keys]) == 0
    ours, theirs = (weights(tmp_path / name) | {"header": None} for name in ("python", "command"))
    assert ours == theirs


@pytest.mark.blank_report
def test_the_same_call_resumes_and_other_data_is_refused(tmp_path):
    longer = SMALL | {"train": SMALL["train"] | {"epochs": 2}}
    for settings in (SMALL, longer):
        fen_dist.fit(TABLE, tmp_path, **settings)
    assert [record["epoch"] for record in history(tmp_path)] == [1, 2]
    with pytest.raises(UserError, match="holds other data"):
        fen_dist.fit(TABLE.assign(u=TABLE.u + 1), tmp_path, **longer)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (TABLE, {"train": {"epoch": 2}}, "Did you mean train.epochs"),
        (TABLE, {"epochs": 2}, "Did you mean train.epochs"),
        (np.zeros((4, 4)), {}, "not ndarray"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(tmp_path, data, settings, message):
    with pytest.raises(UserError, match=message):
        fen_dist.fit(data, tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_evaluate_gives_the_runs_own_scores(fitted):
    forecaster, run = fitted
    found, recorded = forecaster.evaluate(), metrics(run)["test"]
    assert {key: found[key] for key in recorded} == recorded
    with pytest.raises(UserError, match="holds no data"):
        fen_dist.load(run / "model.safetensors").evaluate()


def test_evaluate_leaves_out_what_the_model_was_fitted_to(fitted):
    found = fitted[0].evaluate(TABLE)
    starts = list(found["mae_by_window"])
    assert (starts[0], starts[-1]) == ("2020-03-09", "2020-04-27")  # Frame 68 follows validation.
    own = fitted[0].evaluate()["mae_by_window"]
    assert {day: found["mae_by_window"][day] for day in own} == pytest.approx(own, rel=1e-3)


def test_a_table_gives_the_forecasts_of_the_store(fitted):
    starts = ["2020-03-01", "2020-03-10"]
    ours, stored = fitted[0](TABLE, starts=starts), fitted[0](starts=starts)
    xr.testing.assert_allclose(ours[["u", "u_q95"]], stored[["u", "u_q95"]])
    with pytest.raises(UserError, match="Only a store has a test split"):
        fitted[0](TABLE, starts="test")


def test_the_output_says_when_each_station_last_reported(fitted):
    late = (TABLE.station == "S02") & (TABLE.time > "2020-04-26")
    forecast = fitted[0](TABLE[~late & (TABLE.station != "S07")].sample(frac=1, random_state=0))
    ages = dict(zip(forecast.station.values, forecast.frames_since_data.values, strict=True))
    assert (ages["S01"], ages["S02"]) == (0, 3) and np.isnan(ages[""])


def test_a_new_stations_readings_reach_its_neighbours(fitted):
    table = noisy.as_table(np.column_stack([noisy.red_noise(120), np.zeros(120)]))
    raised = table.assign(u=table.u.mask(table.index == table.index[-1], 30))
    calm, alarmed = (fitted[0](x).swap_dims(node="station").u for x in (table, raised))
    effect = abs(alarmed - calm).max("time")
    assert effect.sel(station="S16") > 20 and effect.sel(station="S12") > 1e-3


def test_a_wide_table_with_its_stations_is_the_long_one(tmp_path):
    wide = TABLE.pivot(index="time", columns="station", values="u").rename_axis(None)
    both = [wide, TABLE[["station", "lon", "lat"]].drop_duplicates()]
    forecaster = fen_dist.fit(both, tmp_path, data={"variables": ["u"]}, **SMALL)
    xr.testing.assert_allclose(forecaster(both).u, forecaster(TABLE).u)
    with pytest.raises(UserError, match="all of these times"):
        forecaster.evaluate(TABLE[:400])


@pytest.mark.blank_report
def test_a_short_past_is_pointed_out_for_a_record_but_not_for_simulations(tmp_path, caplog):
    wave = xr.load_dataset(write_wave(tmp_path / "wave.nc"))
    runs = [k * wave.isel(time=slice(8)).assign_coords(time=np.arange(8.0)) for k in range(1, 7)]
    for name, data, warns in (("record", wave, True), ("simulations", runs, False)):
        forecaster = fen_dist.fit(data, tmp_path / name, **SMALL)
        caplog.clear()
        forecaster.forecast(data, start=0)
        assert ("but has only 1" in caplog.text) == warns


@pytest.mark.blank_report
def test_fit_takes_paths_and_a_store(tmp_path):
    fen_dist.fit([write_wave(tmp_path / "wave.nc")], tmp_path / "files", **SMALL)
    fen_dist.fit(tmp_path / "files" / "data.zarr", tmp_path / "store", **SMALL)
    assert weights(tmp_path / "files") == weights(tmp_path / "store")


def test_a_surrogate_takes_several_simulations_and_needs_each_ones_parameter(tmp_path):
    wave = xr.load_dataset(write_wave(tmp_path / "wave.nc", frames=8))
    wave = wave.assign_coords(time=np.arange(8.0))
    runs = [(k * wave).assign(k=float(k)) for k in range(1, 9)]
    surrogate = fen_dist.fit(runs[:6], tmp_path / "run", data={"inputs": ["k"]}, **SMALL)
    assert repr(surrogate) == "<Forecaster of u: latent_fen, trained for 2 steps on 48 nodes>"

    new = {"a": runs[6], "b": runs[7]}
    assert surrogate.forecast(new, trajectory="a").u.equals(surrogate.forecast(runs[6]).u)
    assert surrogate.evaluate(runs[6:])["windows"] == 2 * 6
    with pytest.raises(UserError, match="lacks the input k"):
        surrogate.forecast(runs[6].drop_vars("k"))
