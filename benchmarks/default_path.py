"""The speed of what a user gets with no settings.

python -m benchmarks.default_path AGULHAS_STORE [MEASURE ...]
"""

import subprocess
import sys
import tempfile

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.step import jittered_grid, product_peak, timed
from fen_dist.batch import Shape
from fen_dist.models.latent import LatentFEN
from fen_dist.models.settings import ModelSettings
from fen_dist.runs.folder import RunFolder
from fen_dist.windows.arrays import inputs_from_arrays

SPLITS = ("val", "test")
SHORT = ["train.epochs=2", "train.windows_per_epoch=60", "train.val_windows=1"]


def train(*settings):
    """Return the wall time of the command, its history and its metrics."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "fen_dist.train", f"run.dir={folder}/run", *settings]
        seconds, _ = timed(subprocess.check_output, command)
        run = RunFolder(f"{folder}/run")
        return seconds, run.history(), run.read_json("metrics.json")


def accuracy(store):
    for seconds in (5, 10):
        budget = f"train.max_time={seconds}", "train.clock=cpu", "train.worker_cpus=1"
        metrics = train(f"data.store={store}", *budget)[2]
        scores = (f"{x} {metrics[x]['mae'] / metrics[x]['persistence_mae']:.3f}" for x in SPLITS)
        print(f"After {seconds} CPU-seconds, over persistence:", ", ".join(scores))


def products(_):
    """Set a step and a forecast against their matrix products at the machine's peak."""

    def run(model, inputs, training):
        with torch.set_grad_enabled(training):
            values = model(inputs).values
        if training:
            values.abs().mean().backward()

    peak = product_peak("cpu")
    for nodes in (1000, 10_000):
        points, cells = jittered_grid(nodes, 2)
        inputs = inputs_from_arrays(points, np.sin(6 * points), np.arange(11.0), cells=cells)
        model = LatentFEN(Shape(2, 2), ModelSettings())
        torch.nn.init.normal_(model.network.last.weight, std=0.1)
        for name, training in {"A training step": True, "A forecast": False}.items():
            with FlopCounterMode(display=False) as counter:
                run(model, inputs, training)
            seconds = np.median([timed(run, model, inputs, training)[0] for _ in range(9)])
            ratio = seconds * peak / counter.get_total_flops()
            print(f"{name} at {nodes:,} nodes: {ratio:.1f}x, at {peak / 1e9:.0f} GFLOP/s")


def busy_core(store):
    for model in ("latent_fen", "tfen"):
        settings = f"data.store={store}", f"model.name={model}", *SHORT
        alone = train(*settings)[1][-1]["seconds"]
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                beside = train(*settings)[1][-1]["seconds"]
            finally:
                other.kill()
        print(f"{model} beside a busy core: {beside / alone:.2f} times as long")


def overhead(_):
    """Time a job so small that it hardly trains or scores, less a process that only imports."""
    imports = [sys.executable, "-c", "import fen_dist.train, fen_dist.cli.launch"]
    with tempfile.TemporaryDirectory() as folder:
        tiny = f"data.store={folder}/demo.zarr", "demo", "data.nodes=30", "train.horizon=1"
        tiny += "train.epochs=1", "train.windows_per_epoch=1"
        train(*tiny)  # This builds the store.
        whole = np.median([train(*tiny)[0] for _ in range(3)])
    bare = np.median([timed(subprocess.check_call, imports)[0] for _ in range(3)])
    print(f"A tiny job takes {whole:.1f} s, and the imports {bare:.1f} s")


def demo(_):
    print(f"The command of `make demo` takes {train('train.epochs=2')[0]:.0f} s")


MEASURES = {f.__name__: f for f in (accuracy, products, busy_core, overhead, demo)}

if __name__ == "__main__":
    for name in sys.argv[2:] or MEASURES:
        MEASURES[name](sys.argv[1])
