"""Time the whole training loop, loading and optimiser included, on waves that are held in memory.

    python -m benchmarks.throughput                            the suite; it wants a GPU
    python -m benchmarks.throughput nodes=10000,batch=4 ...    these cases

It needs only torch, torchdiffeq, NumPy and SciPy, so it runs on a bare GPU host.
"""

import copy
import sys
import time
from dataclasses import dataclass, fields

import numpy as np
import torch

from benchmarks.step import changes, jittered_grid
from data_prep.records import Level, Mesh, Schema, Statistics, Trajectory
from fen_dist.models.registry import build_model
from fen_dist.models.settings import ModelSettings
from fen_dist.ranks import Ranks
from fen_dist.scaling import Scaling
from fen_dist.solver.settings import SolverSettings
from fen_dist.training.loop import Training
from fen_dist.training.recipes import optimiser_recipe
from fen_dist.training.settings import ResolvedTrainSettings, TrainSettings
from fen_dist.windows.loader import Loader
from fen_dist.windows.order import CELLS_IN_A_SOLVE
from fen_dist.windows.splits import Windows

HORIZON = 10


@dataclass(frozen=True)
class Case:
    model: str = "latent_fen"
    nodes: int = 1000
    batch: int = 1
    steps: int = 20
    """In each of two epochs. The first warms up."""
    precision: str = "fp32"
    gradient: str = "auto"
    compile: int = 0
    pin_memory: int = 0
    cells_in_a_solve: int = 0
    patch_nodes: int = 0
    device: str = "cuda" if torch.cuda.is_available() else "cpu"

    @classmethod
    def parse(cls, text):
        kinds = {field.name: field.type for field in fields(cls)}
        pairs = (pair.split("=") for pair in text.split(","))
        return cls(**{key: kinds[key](value) for key, value in pairs})

    def __str__(self):
        return ",".join(changes(self))


def waves(nodes, windows):
    """Return a level of two travelling waves, each about 20 nodes long, with so many `windows`."""
    points, cells = jittered_grid(nodes, 2)
    train, held = windows + HORIZON, 1 + HORIZON
    times = np.arange(train + 2.0 * held)
    phases = points @ [[0.1, -0.07], [0.06, 0.1]] * np.sqrt(nodes)
    values = np.sin(phases - 0.2 * times[:, None, None]).astype(np.float32)
    mesh = Mesh(points, cells, np.zeros(phases.shape, bool), values.mean(0), values.std(0))
    edges = [0, train, train + held, len(times)]
    splits = {name: range(*edges[i : i + 2]) for i, name in enumerate(("train", "val", "test"))}
    none, observed = values[..., :0], np.full(len(times), phases.size)
    trajectory = Trajectory("waves", mesh, times, splits, none[0], values, none, observed)
    statistics = Statistics(np.zeros(2), np.ones(2), *np.empty((4, 0)), 1.0, np.zeros(2), 1.0)
    return Level("", "", "", Schema(("u", "v"), ("", "")), statistics, [trajectory])


class CheckpointInMemory:
    saved = None

    def save(self, checkpoint):
        self.saved = copy.deepcopy(checkpoint)

    def newest(self):
        return copy.deepcopy(self.saved)


def training(case, epochs=2, checkpoints=None):
    level = waves(case.nodes, case.batch * case.steps)
    scaling = Scaling.fit(level.statistics, level.schema)
    torch.manual_seed(0)
    solver = SolverSettings(
        gradient=case.gradient,
        compile=bool(case.compile),
        memory_gb=32.0 if case.device == "cuda" else 4.0,
    )
    unit = 0.3 * 2.6 / np.sqrt(case.nodes) if case.model == "tfen" else None  # As a run sets it.
    model = build_model(scaling.shape, ModelSettings(case.model, velocity_unit=unit), solver).to(
        case.device
    )
    settings = ResolvedTrainSettings(
        **optimiser_recipe(TrainSettings(), case.model),
        epochs=epochs,
        device=case.device,
        precision=case.precision,
        horizon=HORIZON,
        long_horizon=0,
        batch_size=case.batch,
        windows_per_epoch=case.batch * case.steps,
        patch_nodes=case.patch_nodes,
        micro_batch_cells=case.cells_in_a_solve or CELLS_IN_A_SOLVE[case.device],
        pin_memory=bool(case.pin_memory),
    )
    loader = Loader.of(model, scaling, pin_memory=settings.pin_memory)
    train, val = (Windows.of_split(level, split, HORIZON) for split in ("train", "val"))
    return Training(
        model,
        loader,
        train,
        val,
        settings,
        checkpoints or CheckpointInMemory(),
        Ranks(device=model.device),
    )


def measure(case):
    on_gpu = case.device == "cuda"
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    began = time.perf_counter()
    first, last = training(case).run().history
    print(
        f"{case!s:56} {1e3 * last['seconds'] / case.steps:7.1f} ms a step, "
        f"{last['windows'] / last['seconds']:6.1f} windows/s, {last['nfe']:4.1f} evaluations, "
        f"loss {last['train_loss']:.3f}, warm-up {first['seconds'] - last['seconds']:.1f} s, "
        f"all {time.perf_counter() - began:.0f} s"
        + (f", {torch.cuda.max_memory_allocated() / 1e9:.1f} GB" if on_gpu else ""),
        flush=True,
    )


SUITE = [
    *(Case(batch=batch, precision="bf16") for batch in (1, 8, 32)),
    Case(batch=8, precision="bf16", gradient="direct"),
    Case(batch=8, precision="bf16", pin_memory=1),
    Case(batch=8),
    *(Case(nodes=100_000, precision="bf16", compile=own) for own in (0, 1)),
    Case(nodes=100_000),
    Case(device="cpu"),
]

if __name__ == "__main__":
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    for chosen in [Case.parse(text) for text in sys.argv[1:]] or SUITE:
        measure(chosen)
