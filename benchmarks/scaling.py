"""How training scales with workers, from the store, settings and weights of a finished run.

    python -m benchmarks.scaling workers RUN_DIR   one one-core Ray Train worker against two
    python -m benchmarks.scaling estimate RUN_DIR  the spread of window costs, and what it implies
    python -m benchmarks.scaling meshes FOLDER     writes data on meshes of many sizes to train on

Trained weights matter: an untrained model takes the same few solver steps on every window.
"""

import argparse
import math
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import xarray as xr

from fen_dist.config.settings import RunSettings
from fen_dist.distributed.cluster import connect
from fen_dist.distributed.ray_train import fit
from fen_dist.ranks import Ranks
from fen_dist.runs.execute import set_up_training
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.hardware import Hardware
from fen_dist.runs.paths import absolute
from fen_dist.runs.plan import Plan, make_plan, prepare_level
from fen_dist.runs.workers import Workers
from fen_dist.windows.order import share_out

BYTES_A_SECOND = 10e9 / 8
SECONDS_A_HOP = 50e-6


def continuation(run: str, folder: str, **train: object) -> Plan:
    """A new run from the weights of `run`, at a learning rate that leaves them as they are."""
    settings = RunFolder(run).settings()
    assert settings, f"There is no run at {run}."
    fixed = {"init_from": run, "lr": 1e-9, "first_horizon": None, "max_time": None, "clock": "wall"}
    settings = replace(
        settings, run=RunSettings(folder), train=replace(settings.train, **fixed, **train)
    )
    plan = make_plan(settings, prepare_level(settings), Hardware.here("cpu"))
    plan.record()
    return plan


def train_only(plan, ranks, callbacks, stop):
    return set_up_training(plan, ranks, callbacks, stop).run().history


def compare_workers(run: str, windows: int, each: int) -> None:
    """Both train on the same windows, `each` to a worker and step. The first epoch warms up."""
    rates = []
    with connect():
        for count in (1, 2):
            with tempfile.TemporaryDirectory() as folder:
                budget = {"epochs": 4, "windows_per_epoch": windows, "val_windows": 2}
                plan = continuation(run, folder, batch_size=count * each, **budget)
                epochs = fit(plan, Workers(count, count, cpus=1), work=train_only)[1:]
            done, seconds, waited = (
                sum(epoch[key] for epoch in epochs)
                for key in ("windows", "seconds", "waiting_seconds")
            )
            rates.append(done / seconds)
            print(f"{count} worker(s): {rates[-1]:.2f} windows/s, {waited / seconds:.1%} waiting")
    print(f"Two workers train {rates[1] / rates[0]:.2f} times as fast as one.")


def window_costs(run: str, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Each window's CPU seconds, cells and evaluations; and the gradient's bytes."""
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        training = set_up_training(continuation(run, folder), Ranks())
    windows, costs = training.train.spaced(count), []
    for index in [0, *range(len(windows))]:
        (example,) = training.loader.read(windows[[index]])
        before = time.process_time()
        outcome = training.stepper.gradient([example], entries=1)
        costs.append((time.process_time() - before, outcome.counts.evaluations))
    seconds, evaluations = np.array(costs[1:]).T
    return seconds, windows.cells, evaluations, sum(p.nbytes for p in training.stepper.parameters)


def estimate(run: str, count: int) -> None:
    seconds, cells, evaluations, size = window_costs(run, count)
    for name, x in {"seconds": seconds, "cells": cells, "evaluations": evaluations}.items():
        print(f"A window's {name}: mean {x.mean():.3g}, spread {x.std() / x.mean():.1%}")
    print(f"The gradient has {size / 1e3:.0f} kB.")
    print("Estimated efficiency, with windows shared out in turn / by cells / by work / by time:")
    random = np.random.default_rng(0)
    for workers in (2, 8, 64, 256):
        # An all-reduce by halving and doubling.
        meeting = 2 * (1 - 1 / workers) * size / BYTES_A_SECOND
        meeting += 2 * math.log2(workers) * SECONDS_A_HOP
        for each in (1, 8):
            batches = random.integers(len(seconds), size=(100, workers * each))
            shares = []
            for guide in (np.ones(len(seconds)), cells, cells * evaluations, seconds):
                slowest = [
                    max(seconds[batch[mine]].sum() for mine in share_out(guide[batch], workers))
                    for batch in batches
                ]
                shares.append(each * seconds[batches].mean() / (np.mean(slowest) + meeting))
            print(f"{workers:4} workers, {each} each:", " / ".join(f"{x:.0%}" for x in shares))


def write_meshes(folder: Path) -> None:
    """Twenty drifting waves of different speeds, on 144 to 1,600 nodes."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for number in range(20):
        axis, speed = np.linspace(0, 1, random.integers(12, 41)), random.uniform(0.01, 0.1)
        t, y, x = np.meshgrid(np.arange(16.0), axis, axis, indexing="ij")
        u = np.sin(9 * (x - speed * t)) * np.cos(5 * y)
        fields = {"u": (("time", "y", "x"), u), "speed": (("y", "x"), np.full_like(u[0], speed))}
        xr.Dataset(fields, {"time": t[:, 0, 0], "y": axis, "x": axis}).to_netcdf(
            folder / f"{number}.nc"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["workers", "estimate", "meshes"])
    parser.add_argument("run")
    parser.add_argument("--windows", type=int, default=96, help="measured, or in an epoch")
    parser.add_argument("--each", type=int, default=1, help="windows to a worker and step")
    options = parser.parse_args()
    folder = absolute("RUN_DIR", options.run)
    if options.what == "workers":
        compare_workers(folder, options.windows, options.each)
    elif options.what == "estimate":
        estimate(folder, options.windows)
    else:
        write_meshes(Path(folder))
