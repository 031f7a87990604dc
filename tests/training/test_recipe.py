"""The loss, the schedule, clipping and the time limit, against closed forms."""

import json

import numpy as np
import pytest
import safetensors.numpy
import xarray as xr

from fen_dist.ranks import Ranks
from fen_dist.runs.execute import set_up_training
from fen_dist.train import main
from fen_dist.training.schedule import learning_rate
from fen_dist.training.settings import TrainSettings
from tests.tiny import history, metrics, planned, write_wave

pytestmark = pytest.mark.blank_report

TRAIN_FRAMES, VAL_FRAMES = range(22), range(22, 27)
ONE_STEP = ["train.epochs=1", "train.windows_per_epoch=2"]


@pytest.fixture
def fields(tmp_path):
    """Two variables whose spreads differ some 40 times."""
    wave = xr.load_dataset(write_wave(tmp_path / "wave.nc"))
    fields = wave.assign(p=100 * wave.u**2)
    fields.to_netcdf(tmp_path / "two.nc")
    return fields


def first_epoch(folder, *settings):
    """With a rate of next to zero, a new model stays the persistence forecast."""
    places = [f"data.source={folder}/two.nc", f"run.dir={folder}/run", "wandb.mode=disabled"]
    still = ["model.name=tfen", "model.width=4", "train.lr=1e-30", "train.epochs=1"]
    assert main([*settings, *places, *still, "train.horizon=3"]) == 0
    return history(folder / "run")[0]


def persistence_error(field, frames, power=1):
    return np.mean([abs(field[i + 1 : i + 4] - field[i]) ** power for i in frames[:-3]])


@pytest.mark.parametrize("weight", [1, 0, 2.5])
@pytest.mark.parametrize("presets", [[], ["paper"]])
def test_the_loss_is_the_weighted_l1_error_standardised_or_in_the_datas_units(
    fields, tmp_path, presets, weight
):
    epoch = first_epoch(tmp_path, *presets, f"train.feature_weights.p={weight}")
    for key, frames in (("train_loss", TRAIN_FRAMES), ("val_loss", VAL_FRAMES)):
        expected = 0
        for field, share in ((fields.u.values, 1), (fields.p.values, weight)):
            unit = 1 if presets else field[TRAIN_FRAMES].std()
            expected += share * persistence_error(field, frames) / unit
        assert epoch[key] == pytest.approx(expected, rel=1e-4)


def test_the_loss_can_be_the_squared_error(fields, tmp_path):
    epoch = first_epoch(tmp_path, "train.loss=mse", "train.feature_weights.p=2.5")
    for key, frames in (("train_loss", TRAIN_FRAMES), ("val_loss", VAL_FRAMES)):
        u, p = (
            persistence_error(x, frames, power=2) / x[TRAIN_FRAMES].var()
            for x in (fields.u.values, fields.p.values)
        )
        expected = u + 2.5 * p if key == "train_loss" else u**0.5 + 2.5 * p**0.5
        assert epoch[key] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("setting", "steps"),
    [("model.name=latent_fen", 8), ("train.long_horizon=5", 5), ("model.name=tfen", 3)],
)
def test_every_16th_step_takes_long_windows_of_the_training_split(tiny, tmp_path, setting, steps):
    arguments = [*tiny, f"run.dir={tmp_path}", "train.epochs=5", setting]
    training, seen = set_up_training(planned(arguments), Ranks()), []
    read = training.loader.window

    def window(trajectory, start, horizon):
        if start in trajectory.splits["train"]:
            assert start + horizon in trajectory.splits["train"]
            seen.append(horizon)
        return read(trajectory, start, horizon)

    object.__setattr__(training.loader, "window", window)
    training.run()
    assert seen[::2] == 2 * [*15 * [3], steps] + 3 * [3]


def test_the_papers_recipe_learns(tiny, tmp_path):
    assert main(["paper", *tiny, f"run.dir={tmp_path}", "train.first_horizon=2"]) == 0
    assert [epoch["horizon"] for epoch in history(tmp_path)] == [2, 3, 3]
    test = metrics(tmp_path)["test"]
    assert test["mae"] < 0.8 * test["persistence_mae"]


@pytest.mark.parametrize(
    ("step", "progress", "share"),
    [(0, 0, 1 / 30), (14, 0.1, 0.5), (29, 0.2, 1), (99, 0.5, 1), (99, 0.75, 0.5), (99, 1.1, 0)],
)
def test_the_rate_rises_for_30_steps_holds_and_falls_over_the_second_half(step, progress, share):
    assert learning_rate(TrainSettings(lr=0.2), step, progress) == pytest.approx(0.2 * share)
    assert learning_rate(TrainSettings(lr=0.2, schedule="constant"), step, progress) == 0.2


def after_one_step(tiny, run, *settings):
    assert main([*tiny, f"run.dir={run}", "model.name=tfen", *ONE_STEP, *settings]) == 0
    return safetensors.numpy.load_file(run / "checkpoints/00000001.safetensors")


@pytest.mark.parametrize(("schedule", "rate"), [("trapezoid", 0.02 / 30), ("constant", 0.02)])
def test_the_optimiser_gets_the_scheduled_rate(tiny, tmp_path, schedule, rate):
    """Adam's first step moves each weight by the rate, and the last layer starts at zero."""
    tensors = after_one_step(tiny, tmp_path, f"train.schedule={schedule}")
    moved = tensors["model/networks.free_form.layers.1.bias"]
    np.testing.assert_allclose(abs(moved), rate, rtol=1e-3)


def test_a_gradient_is_clipped_to_the_norm_that_is_set(tiny, tmp_path):
    def gradient(clip):
        """Adam's first moment begins as a tenth of it."""
        tensors = after_one_step(tiny, tmp_path / clip, f"train.clip={clip}")
        return 10 * np.concatenate(
            [tensors[k].ravel() for k in sorted(tensors) if "exp_avg" in k and "sq" not in k]
        )

    whole = gradient("null")
    assert np.linalg.norm(whole) > 0.02
    np.testing.assert_allclose(gradient("0.01"), 0.01 * whole / np.linalg.norm(whole), rtol=1e-3)


def test_a_time_limit_alone_is_used_up_whatever_the_patience(tiny, tmp_path):
    given = [x for x in tiny if not x.startswith(("train.epochs", "train.lr"))]
    still = ["train.lr=1e-30", "train.patience=1", "train.windows_per_epoch=2"]
    assert main([*given, f"run.dir={tmp_path}", *still, "train.max_time=0.5"]) == 0
    assert metrics(tmp_path)["seconds"] >= 0.5


def test_a_time_limit_ends_the_run_in_the_epoch_that_reaches_it(tiny, tmp_path):
    endless = ["train.epochs=100000", "train.patience=null", "train.val_windows=1"]
    assert main([*tiny, f"run.dir={tmp_path}", *endless, "train.max_time=0.3"]) == 0
    lines = (tmp_path / "history.jsonl").read_text().splitlines()
    seconds = [json.loads(line)["seconds"] for line in lines]
    assert sum(seconds[:-1]) < 0.3 <= sum(seconds)
