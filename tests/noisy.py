"""Stations whose errors are known in closed form, and a model that repeats the start frame."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

import fen_dist
from data_prep import DataSettings, prepare
from data_prep.convert.from_python import tables_as_files
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.models.registry import build_model
from fen_dist.models.settings import ModelSettings
from fen_dist.ranks import Ranks
from fen_dist.scaling import Scaling
from fen_dist.solver.settings import SolverSettings
from fen_dist.training.calibration import calibrate
from fen_dist.windows.splits import Windows

STATIONS, HORIZON, MEMORY, SHARED = 16, 4, 0.8, 0.5
SIZES = np.linspace(1, 3, STATIONS)
"""Each station's standard deviation."""


def red_noise(frames, seed=0):
    """Return (frame, station), with the correlations `MEMORY` in time and `SHARED` in space."""
    rng = np.random.default_rng(seed)
    own, common = rng.normal(size=(frames, STATIONS)), rng.normal(size=(frames, 1))
    noise = np.sqrt(1 - SHARED) * own + np.sqrt(SHARED) * common
    for frame in range(1, frames):
        noise[frame] = MEMORY * noise[frame - 1] + np.sqrt(1 - MEMORY**2) * noise[frame]
    return SIZES * noise


def as_table(values, step="D"):
    frames, count = values.shape
    places = (
        np.indices((5, 4)).reshape(2, -1)[:, :count]
        + np.random.default_rng(0).uniform(-0.2, 0.2, (20, 2))[:count].T
    )
    return pd.DataFrame(
        {
            "time": pd.date_range("2020-01-01", periods=frames, freq=step).repeat(count),
            "station": np.tile([f"S{number:02d}" for number in range(count)], frames),
            "lon": np.tile(8 + places[0], frames),
            "lat": np.tile(48 + places[1], frames),
            "u": values.ravel(),
        }
    )


def stored(table, folder, **data):
    with tables_as_files(table) as path:
        return prepare(DataSettings(source=path, store=f"{folder}/data.zarr", **data))


def persistence_on(level, folder):
    """Return the forecaster of a new model, whose rate is zero, with its uncertainty."""
    scaling, first = Scaling.fit(level.statistics, level.schema), level.trajectories[0]
    torch.manual_seed(0)
    model = build_model(scaling.shape, ModelSettings(width=4, context=8), SolverSettings())
    saved = SavedModel(model, scaling, level.schema, first.mesh, first.static, HORIZON)
    uncertainty = calibrate(model, saved.loader(), Windows.of_split(level, "val", HORIZON), Ranks())
    replace(saved, uncertainty=uncertainty).save(f"{folder}/model.safetensors")
    return fen_dist.load(f"{folder}/model.safetensors")


def error_size(steps):
    """Return (step, station): the standard deviation of persistence's error."""
    return SIZES * np.sqrt(2 * (1 - MEMORY ** np.array(steps)))[:, None]
