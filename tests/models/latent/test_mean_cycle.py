"""A cycle that is too fast for the ODE."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import data_prep
from fen_dist.models.history import History
from fen_dist.models.registry import build_model
from fen_dist.models.settings import ModelSettings
from fen_dist.runs.data_rules import with_data_rules
from fen_dist.scaling import Scaling
from fen_dist.solver.settings import SolverSettings
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows

TIDE = np.array([1.0, -0.7, 0.4, -0.7])


def six_hourly(folder, tide, weather):
    axis, frames = np.arange(5.0), np.arange(120)
    walk = np.random.default_rng(0).normal(size=(120, 5, 5)).cumsum(axis=0)
    values = tide * TIDE[frames % 4, None, None] * (1 + axis) + weather * walk
    coordinates = {"time": pd.date_range("2020", periods=120, freq="6h"), "y": axis, "x": axis}
    data = xr.DataArray(values, coordinates, ("time", "y", "x"))
    level = data_prep.from_xarray(data, folder / "a.zarr")
    return level, Scaling.fit(level.statistics, level.schema)


@pytest.mark.parametrize(("tide", "steps"), [(1, 4), (0, 0)])
def test_the_rule_finds_a_tide_and_none_in_weather_alone(tmp_path, tide, steps):
    level, scaling = six_hourly(tmp_path, tide, weather=0.5)
    found = with_data_rules(ModelSettings(), Windows.of_split(level, "train", 6), scaling)
    assert (found.mean_cycle, found.cycle_steps) == (steps, 0)


def test_an_untrained_model_continues_the_cycle_once_it_has_seen_three(tmp_path):
    level, scaling = six_hourly(tmp_path, tide=1, weather=0)
    model = build_model(scaling.shape, ModelSettings(mean_cycle=4), SolverSettings()).eval()
    loader = Loader.of(model, scaling)
    windows = Windows.of_split(level, "train", 7)[[11, 12, 50]]
    inputs, targets = loader.batch(loader.read(windows))
    with torch.no_grad():
        early, *later = inputs.by_window(model(inputs).values)
    np.testing.assert_allclose(later, inputs.by_window(targets.values)[1:], atol=1e-5)
    assert (early == inputs.by_window(inputs.state[None])[0]).all()


def test_most_of_what_weather_adds_to_the_mean_cycle_is_filtered_out(tmp_path):
    level, scaling = six_hourly(tmp_path, tide=0, weather=1)
    loader = Loader(scaling, 29)
    inputs, _ = loader.batch(loader.read(Windows.of_split(level, "train", 1)[30::8]))
    changes = inputs.frames.diff(dim=0).unflatten(0, (7, 4)).mean(dim=0)
    plain = changes - changes.mean(dim=0)
    assert History(inputs).mean_cycle(4).course.diff(dim=0).norm() < 0.6 * plain.norm()
