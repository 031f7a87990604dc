import json
import shutil
import threading

import pytest
import xarray as xr

from fen_dist import prepare
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.ranks import Ranks
from fen_dist.runs.execute import execute, set_up_training
from fen_dist.train import main
from fen_dist.training.events import Callback
from fen_dist.training.failures import TrainingInterrupted
from tests.tiny import history, lake, metrics, planned, weights, write_wave

pytestmark = pytest.mark.blank_report


def train(arguments, stop_after=None):
    """Run without the command's report; stop within an epoch, after (epoch, step)."""
    stop = threading.Event()

    class Stop(Callback):
        def on_step(self, event):
            if (event.epoch, event.step + 1) == stop_after:
                stop.set()

    if stop_after is None:
        return execute(planned(arguments), Ranks())
    with pytest.raises(TrainingInterrupted, match="epoch {}, after step {} ".format(*stop_after)):
        execute(planned(arguments), Ranks(), [Stop()], stop)
    return None


@pytest.fixture(scope="module")
def unbroken(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train([*tiny, f"run.dir={folder}"])
    return folder


@pytest.mark.parametrize(
    "recipe", [[], ["train.precision=fp16"], ["model.name=gwn", "model.context=2"]]
)
def test_a_stop_in_mid_curriculum_changes_no_bit(tiny, tmp_path, recipe):
    arguments = [*tiny, *recipe, "train.first_horizon=1", "train.windows_per_epoch=8"]
    train([*arguments, f"run.dir={tmp_path}/unbroken"])
    for place in [(1, 4), (2, 2), None]:
        train([*arguments, f"run.dir={tmp_path}/run"], place)
    assert [x["horizon"] for x in history(tmp_path / "run")] == [1, 2, 3]
    assert history(tmp_path / "run") == history(tmp_path / "unbroken")
    assert weights(tmp_path / "run") == weights(tmp_path / "unbroken")


@pytest.mark.parametrize("suffix", ["safetensors", "json"])
@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_checkpoint_falls_back_and_says_so(
    tiny, unbroken, tmp_path, capsys, suffix, damage
):
    arguments = [*tiny, f"run.dir={tmp_path}"]
    train(arguments, (3, 3))
    newest = max((tmp_path / "checkpoints").glob(f"*.{suffix}"))
    content = bytearray(newest.read_bytes())
    content[-20] ^= 1
    newest.write_bytes(content[:100] if damage == "cut" else content)
    assert main(arguments) == 0
    output = capsys.readouterr().out
    assert "00000003.safetensors is damaged" in output
    assert "Resuming after 2 epoch(s) and 0 step(s)" in output
    assert weights(tmp_path) == weights(unbroken)


def test_a_run_with_only_damaged_checkpoints_is_not_silently_begun_again(tiny, tmp_path, capsys):
    train([*tiny, f"run.dir={tmp_path}"], (1, 2))
    (tmp_path / "checkpoints/00000001.safetensors").unlink()
    assert main([*tiny, f"run.dir={tmp_path}"]) == 2
    assert "Every checkpoint" in capsys.readouterr().err


def test_a_checkpoint_of_a_later_format_asks_for_an_upgrade(tiny, tmp_path, capsys):
    train([*tiny, f"run.dir={tmp_path}"], (1, 2))
    (tmp_path / "checkpoints/00000001.json").write_text(json.dumps({"format": 2}))
    assert main([*tiny, f"run.dir={tmp_path}"]) == 2
    assert "newer fen_dist" in capsys.readouterr().err


def test_checkpoints_come_on_a_timer_and_old_ones_are_pruned(tiny, tmp_path):
    train([*tiny, f"run.dir={tmp_path}", "train.epochs=1", "train.checkpoint_seconds=1e-9"])
    assert sorted(x.name for x in (tmp_path / "checkpoints").iterdir()) == [
        f"0000000{number}.{suffix}" for number in (6, 7, 8) for suffix in ("json", "safetensors")
    ]


def test_a_finished_run_goes_on_with_more_epochs_and_shows_no_stale_scores(tiny, tmp_path):
    arguments = [*tiny, f"run.dir={tmp_path}"]
    before = train([*arguments, "train.epochs=2"])
    first_epochs = history(tmp_path)
    train([*arguments, "train.epochs=5"], (3, 3))
    assert not (tmp_path / "metrics.json").exists()
    assert (tmp_path / "model.safetensors").exists()
    train([*arguments, "train.epochs=5"])
    assert history(tmp_path)[:2] == first_epochs and metrics(tmp_path)["epochs"] == 5
    assert metrics(tmp_path)["val"]["mae"] < before["val"]["mae"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("model.width=9", "model.width (was 8, now 9)"),
        ("train.seed=1", "train.seed (was 0, now 1)"),
        ("train.lr=0.5", "train.lr (was 0.02, now 0.5)"),
        ("data.nodes=30", "data.nodes"),
    ],
)
def test_other_settings_in_the_same_folder_are_refused_by_name(
    tiny, unbroken, capsys, change, named
):
    before = (unbroken / "config.yaml").read_text()
    assert main([*tiny, f"run.dir={unbroken}", change]) == 2
    assert named in capsys.readouterr().err
    assert (unbroken / "config.yaml").read_text() == before


def test_a_relative_run_dir_works_outside_a_job(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert planned([*tiny, "run.dir=runs/a"]).folder.url == str(tmp_path / "runs/a")
    assert (tmp_path / "runs/a/config.yaml").exists()


def test_init_from_starts_a_new_run_with_the_weights_and_scaling_of_another(
    tiny, unbroken, tmp_path
):
    source = write_wave(tmp_path / "other.nc", frames=40, speed=0.5)
    other = [*tiny, f"data.source={source}", f"data.store={tmp_path}/other.zarr"]
    child = set_up_training(
        planned([*other, f"run.dir={tmp_path}/a", f"train.init_from={unbroken}"]), Ranks()
    )
    fresh = set_up_training(planned([*other, f"run.dir={tmp_path}/b"]), Ranks())
    parent = SavedModel.load(str(unbroken))
    for name, tensor in parent.model.state_dict().items():
        assert child.model.state_dict()[name].equal(tensor)
    times = child.train.level.trajectories[0].times[:1]
    means = [
        x.moments(times)[0] for x in (parent.scaling, child.loader.scaling, fresh.loader.scaling)
    ]
    assert means[0] == means[1] != means[2]
    assert child.run().history[0]["train_loss"] < fresh.run().history[0]["train_loss"]


def test_init_from_names_the_settings_that_would_fit(tiny, unbroken, tmp_path, capsys):
    arguments = [*tiny, f"run.dir={tmp_path}/run", f"train.init_from={unbroken}", "model.width=9"]
    assert main(arguments) == 2
    assert "Set model.width=8" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_run_resumes_after_its_parent_is_gone(tiny, unbroken, tmp_path):
    parent = shutil.copytree(unbroken, tmp_path / "parent")
    whole, broken = (
        [*tiny, f"run.dir={tmp_path}/{name}", f"train.init_from={parent}"] for name in "ab"
    )
    assert main(whole) == 0
    train(broken, (2, 2))
    shutil.rmtree(parent)
    assert main(broken) == 0
    assert weights(tmp_path / "b") == weights(tmp_path / "a")


def test_a_run_trains_on_after_another_file_was_appended(tmp_path):
    whole = xr.load_dataset(write_wave(tmp_path / "whole.nc", frames=36))
    first, second, store = tmp_path / "a.nc", tmp_path / "b.nc", f"data.store={tmp_path}/s.zarr"
    whole.isel(time=slice(32)).to_netcdf(first)
    whole.isel(time=slice(32, None)).to_netcdf(second)
    small = ["model.width=4", "train.horizon=2", "train.windows_per_epoch=2", "wandb.mode=disabled"]
    run = f"run.dir={tmp_path}/run"
    before = train([f"data.source={first}", store, run, *small, "train.epochs=1"])
    assert prepare.main([f"data.source=[{first},{second}]", store]) == 0
    after = train([run, "train.epochs=2"])
    assert (after["epochs"], after["test"]["windows"]) == (2, before["test"]["windows"] + 4)
    assert main([f"data.source={first}", store, f"run.dir={tmp_path}/new", *small]) == 2


def test_no_run_tests_on_what_its_parent_or_grandparent_trained_on(tmp_path, capsys):
    small = ["model.width=4", "train.horizon=2", "train.windows_per_epoch=2", "train.epochs=1"]

    def arguments(name, speed, split, *more):
        source = write_wave(tmp_path / f"{name}.nc", frames=40, speed=speed)
        data = [f"data.source={source}", f"data.split={split}", f"run.dir={tmp_path}/{name}"]
        return [*data, *small, "wandb.mode=disabled", *more]

    late, early = [0.8, 0.1, 0.1], [0.5, 0.1, 0.4]
    train(arguments("first", 0.3, late))
    train(arguments("other", 0.5, early, f"train.init_from={tmp_path}/first"))
    for parent in ("first", "other"):
        again = arguments(f"after_{parent}", 0.3, early, "data.nodes=20")
        assert main([*again, f"train.init_from={tmp_path}/{parent}"]) == 2
        assert "from 2020-01-01 to 2020-02-01, which overlaps" in capsys.readouterr().err


@pytest.mark.parametrize("model", ["latent_fen", "tfen"])
def test_a_stop_among_patches_changes_no_bit(tiny, tmp_path, model):
    lake(16, frames=30).to_netcdf(tmp_path / "lake.nc")
    arguments = [*tiny[1:], f"data.source={tmp_path}/lake.nc", f"data.store={tmp_path}/lake.zarr"]
    arguments += [f"model.name={model}", "train.patch_nodes=90", "train.windows_per_epoch=24"]
    arguments += ["train.epochs=2", "train.val_windows=3"]
    scores = train([*arguments, f"run.dir={tmp_path}/unbroken"])
    for place in [(1, 4), (2, 9), None]:
        train([*arguments, f"run.dir={tmp_path}/run"], place)
    assert history(tmp_path / "run") == history(tmp_path / "unbroken")
    assert weights(tmp_path / "run") == weights(tmp_path / "unbroken")
    assert scores["test"]["mae"] < scores["test"]["persistence_mae"]
    assert len((tmp_path / "run/node_scores.csv").read_text().splitlines()) == 1 + 16 * 16 - 12
