"""No forecast leaves a variable's bounds, whether a rule or the user set them."""

import numpy as np
import pytest
import xarray as xr

import data_prep
import fen_dist
from fen_dist import forecast
from fen_dist.runs.bounds import bounds_by_rule
from fen_dist.train import main
from tests.tiny import metrics, write_wave

NORMAL = np.random.default_rng(0).normal(size=(40, 12))
STILL = [
    "model.width=4",
    "train.lr=1e-30",
    "train.epochs=1",
    "train.horizon=2",
    "wandb.mode=disabled",
]


@pytest.mark.parametrize(
    ("values", "unit", "floored"),
    [
        (np.exp(NORMAL), "", True),
        (np.maximum(NORMAL, 0), "mm", True),
        (40 + NORMAL, "ug/m3", True),
        (np.exp(NORMAL), "degC", False),
        (18 + 4 * NORMAL, "", False),
        (5 + 5 * np.sin(9 * NORMAL), "", False),
        (NORMAL, "mmol m-3", False),
    ],
)
def test_amounts_get_a_floor_and_temperatures_and_anomalies_do_not(tmp_path, values, unit, floored):
    data = data_prep.to_dataset(np.arange(12.0)[:, None], {"u": values}, np.arange(40.0))
    data["u"].attrs["units"] = unit
    level = data_prep.from_xarray(data, tmp_path / "a.zarr")
    assert bounds_by_rule(level) == ({"u": [0, None]} if floored else {})


def test_bounds_hold_in_forecasts_and_scores_and_a_forecast_may_set_others(tmp_path):
    u = xr.load_dataset(write_wave(tmp_path / "wave.nc")).u.values
    run = f"run.dir={tmp_path}/run"
    assert main([f"data.source={tmp_path}/wave.nc", run, *STILL, "data.bounds.u=[null,0.2]"]) == 0
    clipped = [abs(u[i + 1 : i + 3] - u[i].clip(max=0.2)).mean() for i in range(27, 30)]
    assert metrics(tmp_path / "run")["test"]["mae"] == pytest.approx(np.mean(clipped), rel=1e-4)
    result = fen_dist.load(tmp_path / "run").forecast(tmp_path / "wave.nc", at="source").u
    np.testing.assert_allclose(result[0], u[-1].clip(max=0.2), atol=1e-6)

    assert forecast.main([run, "data.bounds.u=[0,null]", "forecast.at=source"]) == 0
    written = xr.load_dataset(tmp_path / "run" / "forecast.nc").u
    np.testing.assert_allclose(written[0], u[-1].clip(0), atol=1e-6)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [("u=[1,0]", "low below high"), ("u=[0]", "[low,high]"), ("v=[0,1]", "the variables are u")],
)
def test_impossible_bounds_are_refused(tiny, tmp_path, capsys, bounds, message):
    assert main([*tiny, f"run.dir={tmp_path}/run", f"data.bounds.{bounds}"]) == 2
    assert message in capsys.readouterr().err
