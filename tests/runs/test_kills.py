"""Runs whose process is killed, signalled or out of disk space."""

import os
import random
import resource
import signal
import sys
import threading

import pytest
import torch

from fen_dist.cli.launch import launch
from fen_dist.cli.locations import located_settings
from fen_dist.train import main
from fen_dist.training.checkpoints import Checkpoints
from tests.processes import forks
from tests.tiny import history, weights

pytestmark = pytest.mark.slow


def train(arguments, fault=None, *details):
    """The exit status of the command, in a process in which `fault(*details)` is set up."""
    process = forks.Process(target=_command, args=(arguments, fault, details))
    process.start()
    process.join(300)
    process.kill()
    return process.exitcode


def _command(arguments, fault, details):
    torch.set_num_threads(1)
    if not fault:
        launch(located_settings(arguments))
        return
    fault(*details)
    sys.exit(main(arguments))


def signal_in_a_checkpoint(number, operations):
    """Just before the n-th time that a checkpoint's file is opened, renamed or removed."""

    def audit(event, arguments):
        nonlocal operations
        if event in ("open", "os.rename", "os.remove") and "/checkpoints/" in str(arguments[0]):
            operations -= 1
            if operations == 0:
                os.kill(os.getpid(), number)

    sys.addaudithook(audit)


def kill_after(seconds):
    timer = threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGKILL))
    timer.daemon = True
    timer.start()


@pytest.fixture(scope="module")
def arguments(tiny):
    return [*tiny, "train.epochs=8", "train.first_horizon=1", "train.checkpoint_seconds=1e-9"]


@pytest.fixture(scope="module")
def unbroken(arguments, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert train([*arguments, f"run.dir={folder}", "train.checkpoint_seconds=300"]) == 0
    return folder


def test_twenty_kills_at_random_moments_change_no_bit(arguments, unbroken, tmp_path):
    moments, kills, runs, half_written = random.Random(0), 0, [tmp_path / "0"], 0
    while kills < 20:
        if kills % 2:
            fault = kill_after, moments.uniform(0, 0.6)
        else:
            fault = signal_in_a_checkpoint, signal.SIGKILL, moments.randint(1, 20)
        status = train([*arguments, f"run.dir={runs[-1]}"], *fault)
        assert status in (0, -signal.SIGKILL)
        kills += status != 0
        half_written += any(runs[-1].glob("checkpoints/.*.partial"))
        if (runs[-1] / "metrics.json").exists():
            runs.append(tmp_path / str(len(runs)))
    assert half_written
    for run in runs:
        assert train([*arguments, f"run.dir={run}"]) == 0
        assert weights(run) == weights(unbroken)
        assert history(run) == history(unbroken)
        assert [x["epoch"] for x in history(run)] == list(range(1, 9))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_at_a_checkpoint_from_which_the_run_resumes(
    arguments, unbroken, tmp_path, number
):
    arguments = [*arguments, f"run.dir={tmp_path}", "train.checkpoint_seconds=300"]
    assert train(arguments, signal_in_a_checkpoint, number, 1) == 130
    progress = Checkpoints(f"{tmp_path}/checkpoints").newest().progress
    assert (progress.epoch, progress.sums.steps) == (1, 1)
    assert train(arguments) == 0
    assert weights(tmp_path) == weights(unbroken)


def fill_the_disk(room, errors):
    """The kernel cuts every longer write short, and then fails it, as a full disk does."""
    sys.stderr = errors.open("w", buffering=1)
    sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))


def test_a_full_disk_loses_no_earlier_checkpoint(arguments, unbroken, tmp_path):
    arguments, folder = [*arguments, f"run.dir={tmp_path}/run"], tmp_path / "run/checkpoints"
    assert train(arguments, signal_in_a_checkpoint, signal.SIGTERM, 20) == 130
    before = {path: path.read_bytes() for path in folder.iterdir()}
    room = max(map(len, before.values())) - 1
    assert train(arguments, fill_the_disk, room, tmp_path / "errors") == 1
    assert "A checkpoint could not be written" in (tmp_path / "errors").read_text()
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert train(arguments) == 0
    assert weights(tmp_path / "run") == weights(unbroken)
