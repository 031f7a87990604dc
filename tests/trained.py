"""Small data sets, and model files for them that need no training."""

from dataclasses import replace

import numpy as np
import torch
import xarray as xr

import data_prep
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.models.registry import build_model
from fen_dist.models.settings import ModelSettings
from fen_dist.ranks import Ranks
from fen_dist.scaling import Scaling
from fen_dist.solver.settings import SolverSettings
from fen_dist.training.calibration import calibrate
from fen_dist.windows.splits import Windows


def sea(times=None, name="sst", columns=8, rows=6):
    """A warm wave that drifts east through a sea with land in one corner."""
    times = xr.date_range("2020-01-01", periods=20) if times is None else times
    lon, lat = np.linspace(20, 27, columns), np.linspace(-40, -35, rows)
    t, y, x = np.meshgrid(np.arange(len(times)), lat, lon, indexing="ij")
    field = np.where((x > 25.5) & (y > -36.5), np.nan, 290 + np.sin(x - 0.3 * t) * np.cos(y / 2))
    return xr.Dataset(
        {name: (("time", "lat", "lon"), field, {"units": "K"})},
        {"time": times, "lat": lat, "lon": lon},
    )


def model_for(dataset, folder, model=None, calibrated=False, **data):
    """Store `dataset`; return its level, and the path of a model with small random weights."""
    level = data_prep.from_xarray(dataset, folder / "data.zarr", **data)
    return level, model_on(level, folder, model, calibrated)


def model_on(level, folder, model=None, calibrated=False):
    scaling = Scaling.fit(level.statistics, level.schema)
    torch.manual_seed(0)
    settings = ModelSettings(**{"width": 6, **(model or {})})
    network = build_model(scaling.shape, settings, SolverSettings())
    for parameter in network.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    first, path = level.trajectories[0], folder / "model.safetensors"
    saved = SavedModel(network, scaling, level.schema, first.mesh, first.static, 3)
    if calibrated:
        val = Windows.of_split(level, "val", 2)
        saved = replace(saved, uncertainty=calibrate(network, saved.loader(), val, Ranks()))
    saved.save(str(path))
    return path
