"""What the training loop adds to its solves, and what bf16 costs, on a prepared store.

python -m benchmarks.loop STORE
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch

from fen_dist.models.base import ContinuousModel
from fen_dist.train import train


def run(*settings):
    with tempfile.TemporaryDirectory() as folder:
        train(
            ["paper", f"data.store={sys.argv[1]}", f"run.dir={folder}", "train.epochs=1", *settings]
        )
        return json.loads((Path(folder) / "history.jsonl").read_text())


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
    print(*[overhead(), low_precision()], sep="\n")
