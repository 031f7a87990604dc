"""Files of format 1, as 0.1.0 wrote them. They are never regenerated."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import xarray as xr
import yaml

import fen_dist
from data_prep.convert import pipeline
from data_prep.settings import DataSettings
from fen_dist import describe, evaluate, tune
from fen_dist.cli.locations import located_settings
from fen_dist.train import main
from tests.sweeps.reading import lines, trials
from tests.tiny import history, write_wave

FILES = Path(__file__).parent / "v1"
SECTIONS = {"schema", "reading", "settings", "statistics", "trajectories", "files", "scaling"}
SECTIONS |= {"data", "model", "solver", "train", "progress", "sums"}


def retire_a_key(tree):
    """Add what a later release would find if it had dropped a key."""
    tree["retired"] = 1
    for name in SECTIONS & tree.keys():
        for part in tree[name] if isinstance(tree[name], list) else [tree[name]]:
            if isinstance(part, dict):
                retire_a_key(part)


def rewrite(folder, change):
    """Apply `change` to the contents of each manifest, model header, run and checkpoint."""

    def changed(text):
        change(tree := json.loads(text))
        return json.dumps(tree)

    for path in (*folder.rglob("manifest.json"), *folder.rglob("trial.json")):
        path.write_text(changed(path.read_text()))
    for path in folder.rglob("config.yaml"):
        change(tree := yaml.safe_load(path.read_text()))
        path.write_text(yaml.safe_dump(tree))
    for path in folder.rglob("model.safetensors"):
        tensors = safetensors.numpy.load_file(path)
        tensors["header"] = np.frombuffer(changed(tensors["header"].tobytes()).encode(), np.uint8)
        safetensors.numpy.save_file(tensors, path)
    for path in folder.rglob("checkpoints/*.json"):
        marker = json.loads(path.read_text())
        marker["state"] = changed(marker["state"])
        content = path.with_suffix(".safetensors").read_bytes() + marker["state"].encode()
        path.write_text(json.dumps({**marker, "sha256": hashlib.sha256(content).hexdigest()}))


def drop_keys(tree):
    """Make a file look as if these keys had been added after it was written."""
    for part in (tree.get("settings"), tree.get("schema", {}).get("reading"), tree.get("data")):
        for key in ("land", "missing"):
            (part or {}).pop(key, None)
    if tree.get("model", {}).get("name") == "tfen":
        del tree["model"]["name"]


@pytest.fixture(params=[None, retire_a_key, drop_keys])
def change(request):
    return request.param


@pytest.fixture
def old(change, tmp_path, monkeypatch):
    folder = shutil.copytree(FILES, tmp_path / "old")
    if change:
        rewrite(folder, change)
    monkeypatch.chdir(folder)  # The recorded paths are relative.
    return folder


def level(old):
    return pipeline.prepare(DataSettings(store=str(old / "wave.zarr")))


def test_an_old_store_holds_its_values(old, tmp_path):
    assert describe.main(["data.store=wave.zarr"]) == 0
    (trajectory,) = level(old).trajectories
    x, y = (xr.DataArray(axis) for axis in trajectory.mesh.points.T)
    source = xr.load_dataset(write_wave(tmp_path / "wave.nc")).u.sel(x=x, y=y)
    np.testing.assert_allclose(trajectory.values[0:32][..., 0], source, atol=1e-6)


def test_an_old_store_takes_later_frames(old):
    (before,), fingerprint = level(old).trajectories, level(old).fingerprint
    settings = json.loads((old / "wave.zarr/manifest.json").read_text())["settings"]
    source = xr.load_dataset(write_wave(old / "wave.nc", frames=150)).u
    data = DataSettings("wave.nc", "wave.zarr", split=settings["split"])
    after = pipeline.prepare(data, append=True)
    x, y = (xr.DataArray(axis) for axis in before.mesh.points.T)
    np.testing.assert_allclose(
        after.trajectories[0].values[:][..., 0], source.sel(x=x, y=y), atol=1e-6
    )
    assert after.fingerprint == fingerprint and describe.main(["data.store=wave.zarr"]) == 0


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


@pytest.mark.blank_report
def test_an_old_run_gains_its_band_and_keeps_its_forecast(old):
    before = fen_dist.load("tfen").forecast()
    assert main(["run.dir=tfen"]) == 0
    after = fen_dist.load("tfen").forecast()
    assert list(before.data_vars) == ["u"] and after.u.equals(before.u)
    assert (after.u_q05 < after.u_q95).all()


def test_an_old_run_is_evaluated(old):
    before = json.loads((old / "tfen/metrics.json").read_text())["test"]["mae"]
    assert evaluate.main(["run.dir=tfen"]) == 0
    after = json.loads((old / "tfen/evaluation.json").read_text())["forecast"]["mae"]
    assert after == pytest.approx(before, rel=1e-3)


@pytest.mark.parametrize("data", [[], ["data.store=wave.zarr"]])
@pytest.mark.blank_report
def test_a_run_that_stopped_in_mid_epoch_ends_as_it_would_have(old, data):
    unbroken = (old / "unfinished/unbroken.jsonl").read_text().splitlines()
    assert main([*data, "run.dir=unfinished"]) == 0
    for ours, theirs in zip(lines("unfinished"), map(json.loads, unbroken), strict=True):
        for key in ("horizon", "windows", "train_loss", "val_loss"):
            assert ours[key] == pytest.approx(theirs[key], rel=1e-3)


@pytest.mark.slow
def test_an_old_sweep_goes_on_in_mid_trial(old, ray_cluster):
    before = lines("sweep/trials/000"), lines("sweep/trials/001")
    assert tune.main(["run.dir=sweep"]) == 0
    assert [(row["status"], row["epochs"]) for row in trials("sweep")] == [("finished", "6")] * 3
    assert (lines("sweep/trials/000"), lines("sweep/trials/001")[:2]) == before
    assert fen_dist.load("sweep").model.settings.name == "tfen"


@pytest.mark.parametrize("folders", json.loads((FILES / "default_folders.json").read_text()))
def test_a_command_finds_the_default_folders_of_an_earlier_release(folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in ("store", "run", "sweep"):
        Path(folders[kind]).mkdir(parents=True)
    for kind in ("run", "sweep"):
        settings = located_settings(folders["arguments"], sweep=kind == "sweep")
        assert settings.run.dir == str(tmp_path / folders[kind])
        assert settings.data.store == str(tmp_path / folders["store"])


@pytest.mark.blank_report
def test_every_key_of_format_1_is_still_written(tiny, tmp_path):
    """So a field that is renamed must keep its key, and one that is retired is listed here."""

    def paths(tree):
        parts = tree.items() if isinstance(tree, dict) else ()
        parts = [(key, x[0] if isinstance(x, list) and x else x) for key, x in parts]
        return {(key, *below) for key, x in parts for below in {(), *paths(x)}}

    def keys_in(store, run):
        header = safetensors.numpy.load_file(run / "model.safetensors")["header"].tobytes()
        state = json.loads(max(run.glob("checkpoints/*.json")).read_text())["state"]
        texts = (store / "manifest.json").read_text(), header, state
        return set().union(*(paths(json.loads(text)) for text in texts))

    assert main([*tiny, f"run.dir={tmp_path}", "train.epochs=1"]) == 0
    now = keys_in(Path(tiny[0].partition("=")[2]), tmp_path)
    gone = keys_in(FILES / "wave.zarr", FILES / "tfen") - now
    assert {path[-1] for path in gone} == {"tuned", "node_sum", "memory_gb", "compile", "chunk"}
