"""Which run a command means, and what it takes from that run's record."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fen_dist import train
from tests.tiny import history, write_wave

pytestmark = pytest.mark.blank_report

SMALL = ["model.width=4", "train.horizon=2", "train.windows_per_epoch=2", "wandb.mode=disabled"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wave("wave.nc")


def test_a_key_that_is_left_unset_takes_the_runs_value():
    assert (
        train.main(["data.source=wave.nc", "run.dir=a", "data.nodes=30", *SMALL, "train.epochs=1"])
        == 0
    )
    assert train.main(["data.source=wave.nc", "run.dir=a", "train.epochs=2"]) == 0
    assert [(epoch["horizon"], epoch["windows"]) for epoch in history("a")] == [(2, 2)] * 2


def test_a_moved_run_uses_the_store_inside_it():
    assert train.main(["data.source=wave.nc", "run.dir=a", *SMALL, "train.epochs=1"]) == 0
    Path("a").rename("b")
    assert train.main(["data.source=wave.nc", "run.dir=b", "train.epochs=2"]) == 0
    assert len(history("b")) == 2 and not Path("a").exists()


def test_another_model_in_the_same_folder_is_refused_by_name(capsys):
    assert train.main(["data.source=wave.nc", "run.dir=a", *SMALL, "train.epochs=1"]) == 0
    assert train.main(["run.dir=a", "model.name=gwn"]) == 2
    assert "now gwn)" in capsys.readouterr().err


@pytest.mark.slow
def test_a_release_with_other_defaults_and_settings_resumes_the_same_default_folder(tmp_path):
    command = ["data.source=wave.nc", *SMALL]
    assert train.main([*command, "train.epochs=1"]) == 0
    later = tmp_path / "later"
    for folder in ("fen_dist", "data_prep", "configs"):
        shutil.copytree(Path(__file__).parents[2] / folder, later / folder)
    for name, pattern, new in (
        ("fen_dist/models/settings.py", r"(name: str = (setting\()?)\"\w+\"", r'\1"fen"'),
        ("fen_dist/training/settings.py", r"(seed: int = setting\()0", r"\g<1>5"),
        ("data_prep/settings.py", r"( +)(land: )", r"\1new: int = setting(1, added=True)\n\1\2"),
    ):
        text, count = re.subn(pattern, new, (later / name).read_text())
        assert count == 1
        (later / name).write_text(text)
    run = [sys.executable, "-m", "fen_dist.train", *command, "train.epochs=2"]
    subprocess.run(run, env={**os.environ, "PYTHONPATH": str(later)}, check=True)
    (folder,) = Path("runs").glob("wave-*")
    assert len(history(folder)) == 2 and len(list(Path("runs/stores").iterdir())) == 1
