"""What the default model takes from the training split."""

import numpy as np
import pytest
import xarray as xr

import data_prep
import fen_dist
from fen_dist.train import main
from tests.tiny import history, lake, metrics, planned

pytestmark = pytest.mark.blank_report

X, Y = np.meshgrid(np.arange(5.0), np.arange(4.0))


def stored(folder, course, step, frames, **settings):
    """The arguments of a run on a field that is `course(t)` plus a pattern and noise."""
    t = np.arange(frames)[:, None, None]
    u = course(t) + np.sin(X) + 0.1 * np.random.default_rng(0).normal(size=(frames, *X.shape))
    times = xr.date_range("2001-01-01", periods=frames, freq=step)
    data = xr.Dataset({"u": (("time", "y", "x"), u)}, {"time": times, "y": Y[:, 0], "x": X[0]})
    data_prep.from_xarray(data, folder / "a.zarr", **settings)
    return [f"data.store={folder}/a.zarr", f"run.dir={folder}/run", "wandb.mode=disabled"]


def chosen(arguments):
    model = planned(arguments).settings.model
    return model.cycles, model.cycle_steps, model.drift


def daily(t):
    return 2 * np.sin(2 * np.pi * t / 24 + Y)


def weather(t):
    return np.random.default_rng(1).normal(size=t.shape)


@pytest.mark.parametrize(
    ("course", "step", "frames", "expected"),
    [
        (daily, "h", 200, ([1.0], 24, False)),
        (weather, "h", 200, ([1.0], 0, False)),
        (weather, "D", 400, ([], 0, False)),
        (weather, "D", 1200, ([365.2425], 0, False)),
        (lambda t: t / 30, "D", 400, ([], 0, True)),
        (lambda t: weather(t) + (t >= 280) * (t - 280), "D", 400, ([], 0, False)),
    ],
)
def test_cycles_and_drift_are_found_in_the_training_split(course, step, frames, expected, tmp_path):
    assert chosen(stored(tmp_path, course, step, frames)) == expected


def test_a_choice_is_said_once_and_can_be_overruled(tmp_path, capsys):
    arguments = [*stored(tmp_path, daily, "h", 200), "train.windows_per_epoch=2", "model.width=4"]
    for epochs in (1, 2):
        assert main([*arguments, f"train.epochs={epochs}", "model.drift=true"]) == 0
    said = capsys.readouterr().out
    assert said.count("model.cycle_steps") == 1 and "model.drift" not in said
    assert chosen(arguments) == ([1.0], 24, True)


def test_it_starts_from_yesterdays_change_and_forecasts_from_one_frame_too(tmp_path):
    arguments = stored(tmp_path, daily, "h", 200)
    assert main([*arguments, "train.epochs=1", "train.windows_per_epoch=1", "train.lr=1e-9"]) == 0
    scores = metrics(tmp_path / "run")["test"]
    assert scores["mae"] < 0.25 * scores["persistence_mae"]
    one = xr.Dataset(
        {"u": (("time", "y", "x"), np.sin(X)[None])},
        {"time": xr.date_range("2002-01-01", periods=1), "y": Y[:, 0], "x": X[0]},
    )
    forecast = fen_dist.load(tmp_path / "run").forecast(one, at="source").u
    np.testing.assert_allclose(forecast, np.broadcast_to(one.u, forecast.shape), atol=1e-4)


def test_a_time_limit_alone_is_used_up(tiny, tmp_path):
    timed = [x for x in tiny if not x.startswith("train.epochs")]
    timed += [f"run.dir={tmp_path}", "train.max_time=1", "train.patience=1", "train.lr=1e-30"]
    assert main([*timed, "train.windows_per_epoch=1", "train.val_windows=1"]) == 0
    assert metrics(tmp_path)["seconds"] >= 1 and len(history(tmp_path)) > 2


@pytest.mark.parametrize(
    ("side", "frames", "model", "size"),
    [(96, 90, [], 1024), (96, 40, [], 0), (60, 250, [], 0), (96, 90, ["model.pooling=true"], 0)],
)
def test_patches_are_for_large_meshes_with_long_records(tmp_path, side, frames, model, size):
    data_prep.from_xarray(lake(side, frames)[["u"]], tmp_path / "a.zarr", nodes=1.0)
    arguments = [f"data.store={tmp_path}/a.zarr", f"run.dir={tmp_path}/run", "model.drift=false"]
    assert planned([*arguments, *model]).settings.train.patch_nodes == size
