"""A tiny data set, and ways to look at the runs on it."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy
import xarray as xr

from data_prep.io import files
from fen_dist.cli.arguments import read_arguments


def load_settings(arguments):
    return read_arguments(arguments).settings


def write_wave(path, frames=32, speed=0.3):
    t, y, x = np.meshgrid(np.arange(frames), np.arange(6.0), np.arange(8.0), indexing="ij")
    u = np.sin(0.6 * (x - speed * t)) * np.cos(0.5 * y)
    days = np.datetime64("2020-01-01", "ns") + np.arange(frames) * np.timedelta64(1, "D")
    xr.Dataset(
        {"u": (("time", "y", "x"), u.astype("float32"))},
        {"time": days, "y": y[0, :, 0], "x": x[0, 0]},
    ).to_netcdf(path)
    return path


def lake(side, frames=12):
    """An uneven grid with a wall of land, two variables and forcing."""
    t, axis = np.arange(frames)[:, None, None], np.linspace(1, 3, side) ** 2
    u = np.sin(axis - 0.2 * t) * np.cos(axis[:, None])
    u[:, : side * 3 // 4, side // 2] = np.nan
    fields = {"u": u, "w": u**2, "rain": u + t / 10}
    coordinates = {"time": np.arange(frames), "y": axis, "x": axis}
    return xr.Dataset({k: (("time", "y", "x"), x) for k, x in fields.items()}, coordinates)


def prepared(folder):
    """Build the store, and return the arguments that train on it."""
    from fen_dist.prepare import main

    store = f"data.store={folder}/wave.zarr"
    source = write_wave(Path(folder) / "wave.nc")
    assert main([f"data.source={source}", store, "data.split=[0.53125,0.3125,0.15625]"]) == 0
    return [
        store,
        *("model.width=8", "model.depth=1", "train.horizon=3", "train.epochs=3"),
        *("train.batch_size=2", "train.lr=0.02", "train.device=cpu", "wandb.mode=disabled"),
    ]


def weights(run):
    """The bytes of each tensor in the run's model file."""
    tensors = safetensors.numpy.load(files.read(f"{run}/model.safetensors"))
    return {name: tensor.tobytes() for name, tensor in tensors.items()}


def history(run):
    """The run's history, without its timings."""
    records = map(json.loads, files.read(f"{run}/history.jsonl").splitlines())
    return [
        {key: x for key, x in record.items() if not any(w in key for w in ("second", "memory"))}
        for record in records
    ]


def metrics(run):
    return json.loads(files.read(f"{run}/metrics.json"))


def planned(arguments, workers=1):
    """The recorded plan of a run on CPUs."""
    from fen_dist.cli.locations import located_settings
    from fen_dist.runs.hardware import Hardware
    from fen_dist.runs.plan import make_plan, prepare_level

    settings = located_settings(arguments)
    plan = make_plan(settings, prepare_level(settings), Hardware.here("cpu"), workers)
    plan.record()
    return plan
