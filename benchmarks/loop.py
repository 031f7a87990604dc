"""The paper's T-FEN through `train`, on a prepared store: its speed beside the textbook's, what the
loop adds to its solves, and what bf16 costs.

python -m benchmarks.loop STORE
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch

from data_prep.store import open_level
from fen_dist.models.base import ContinuousModel
from fen_dist.runs.folder import RunFolder
from fen_dist.train import train


def run(*settings):
    with tempfile.TemporaryDirectory() as folder:
        train(
            ["paper", f"data.store={sys.argv[1]}", f"run.dir={folder}", "train.epochs=1", *settings]
        )
        return json.loads((Path(folder) / "history.jsonl").read_text())


def against_textbook():
    """Time the command's second epoch and the textbook's step by turns, in separate processes."""

    def output(*arguments):
        return subprocess.check_output([sys.executable, "-m", *map(str, arguments)])

    short = ["train.first_horizon=null", "train.windows_per_epoch=40", "train.val_windows=1"]
    ours, theirs = [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            where = f"data.store={sys.argv[1]}", f"run.dir={folder}"
            output("fen_dist.train", "paper", *where, *short, "train.epochs=2")
            epoch, run = RunFolder(folder).history()[-1], RunFolder(folder).read_json("data.json")
        ours.append(1e3 * epoch["seconds"] / epoch["windows"] / epoch["nfe"])
        nodes = len(open_level(sys.argv[1], run["level"]).trajectories[0].mesh.points)
        size = "--nodes", nodes, "--features", len(epoch["val_mae_by_feature"])
        theirs.append(json.loads(output("benchmarks.textbook_fen", *size))["train_ms"])
    own, other = statistics.median(ours), statistics.median(theirs)
    return f"An evaluation takes {own:.1f} ms, and the textbook's {other:.1f}: {other / own:.2f}x."


def overhead():
    """Compare an epoch's seconds with those spent in forward solves and backward passes."""
    solving = 0.0

    def timing(function):
        def timed(*arguments):
            nonlocal solving
            start = time.perf_counter()
            result = function(*arguments)
            solving += time.perf_counter() - start
            return result

        return timed

    forward, backward = ContinuousModel.training_forecast, torch.Tensor.backward
    with (
        mock.patch.object(ContinuousModel, "training_forecast", timing(forward)),
        mock.patch.object(torch.Tensor, "backward", timing(backward)),
    ):
        epoch = run("train.first_horizon=null", "train.windows_per_epoch=60", "train.val_windows=1")
    return f"Loading, optimiser and logging add {epoch['seconds'] / solving - 1:.1%}."


def low_precision():
    """Tiny, because a CPU without bf16 hardware is some 30 times slower at it."""
    tiny = [
        "data.nodes=100",
        "model.width=32",
        "train.first_horizon=null",
        "train.windows_per_epoch=60",
    ]
    exact, low = (run(*tiny, f"train.precision={name}") for name in ("fp32", "bf16"))
    return (
        f"bf16 against fp32: {low['nfe']:.0f} and {exact['nfe']:.0f} evaluations, "
        f"validation MAE {low['val_mae'] / exact['val_mae'] - 1:+.2%}."
    )


if __name__ == "__main__":
    print(*[against_textbook(), overhead(), low_precision()], sep="\n")
