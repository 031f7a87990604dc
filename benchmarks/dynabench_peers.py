"""The CPU time to an MSE of 1 at step 16 on DynaBench's wave, beside the `dynabench` package's.

    pip install --no-deps dynabench einops
    python -m benchmarks.dynabench_peers FOLDER latent_fen|grind|point_transformer

FOLDER is that of `benchmarks.dynabench`. All train on one thread, on the same simulations, and are
scored on the same validation windows. The peers learn single steps with Adam at 1e-3.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import fen_dist
from benchmarks.dynabench import SIMULATIONS, simulation, store_of
from benchmarks.dynabench_data import seeds
from benchmarks.training import trained

STEPS, CONTEXT, BATCH, STARTS = 16, 8, 2, (20, 140)
OWN_SECONDS, PEER_SECONDS = (1, 2, 4, 8, 16), (10, 20, 40, 80, 160, 320)


def simulations(folder, split):
    return [simulation(folder, "wave", seed) for seed in seeds(split)[: SIMULATIONS[split]]]


def tensors(data):
    """Return the values (frame, point, 1) and the points (point, 2)."""
    arrays = data.u0.values[..., None], np.column_stack([data.x, data.y])
    return [torch.tensor(x, dtype=torch.float32) for x in arrays]


def error(folder, last_step):
    """`last_step(data, start)` is a forecast's, shaped (point,)."""
    squares = [
        (np.asarray(last_step(data, start)) - data.u0.values[start + STEPS]) ** 2
        for data in simulations(folder, "val")
        for start in STARTS
    ]
    return float(np.mean(squares))


def latent_fen(folder):
    def last_step(data, start):
        return forecaster.forecast(data, start=start, steps=STEPS, at="source", quantiles=[]).u0[-1]

    short = ["dynabench", "train.windows_per_epoch=50", "train.val_windows=11"]
    for seconds in OWN_SECONDS:
        with tempfile.TemporaryDirectory() as run:
            store = store_of(folder, "wave", periodic=True)
            trained(store, run, [*short, f"train.max_time={seconds}"])
            forecaster = fen_dist.load(run)
            yield seconds, error(folder, last_step)


def grind(folder):
    from dynabench.model import NeuralPDE
    from dynabench.model.grind import GrIND

    model = GrIND(NeuralPDE(1, solver={"method": "rk4"}, use_adjoint=False))
    return _fitted(folder, model, lambda past, points: model(past[:, -1], points)[:, 0])


def point_transformer(folder):
    from dynabench.model import PointTransformerV1

    model = PointTransformerV1(CONTEXT, 1, 900, num_blocks=2, transformer_dim=64)
    return _fitted(folder, model, lambda past, points: model(past[..., 0].mT, points))


def _fitted(folder, model, step):
    """`step` takes the past (window, frame, point, 1) and the points to the next frame."""

    @torch.no_grad()
    def last_step(data, start):
        values, points = tensors(data)
        past = values[None, start + 1 - CONTEXT : start + 1]
        for _ in range(STEPS):
            past = torch.cat([past[:, 1:], step(past, points[None])[:, None]], dim=1)
        return past[0, -1, :, 0]

    values, points = map(torch.stack, zip(*map(tensors, simulations(folder, "train")), strict=True))
    optimiser, spent = torch.optim.Adam(model.parameters(), 1e-3), 0.0
    for seconds in PEER_SECONDS:
        model.train()
        while spent < seconds:
            began, chosen = time.process_time(), torch.randint(len(values), (BATCH,))
            first = int(torch.randint(values.shape[1] - CONTEXT, ()))
            frames = values[chosen, first : first + CONTEXT + 1]
            optimiser.zero_grad()
            (step(frames[:, :-1], points[chosen]) - frames[:, -1]).square().mean().backward()
            optimiser.step()
            spent += time.process_time() - began
        model.eval()
        yield seconds, error(folder, last_step)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    sides = {side.__name__: side for side in (latent_fen, grind, point_transformer)}
    for seconds, mse in sides[sys.argv[2]](Path(sys.argv[1])):
        print(f"{sys.argv[2]} after {seconds} CPU-seconds: {mse:.3g}", flush=True)
