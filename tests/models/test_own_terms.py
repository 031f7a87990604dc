"""A user's term can be written in the data's units."""

import numpy as np
import pytest
import torch
import xarray as xr

import data_prep
from fen_dist.forecasting.forecaster import Forecaster
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.models.registry import build_model
from fen_dist.models.settings import ModelSettings
from fen_dist.scaling import Scaling
from fen_dist.solver.settings import SolverSettings
from tests.trained import sea


class Cooling(torch.nn.Module):
    """Newton's law, towards the air's temperature, at 3 a day."""

    def forward(self, cells):
        return cells.from_data_rates(-3 * (cells.data_values - cells.data_forcing))


@pytest.mark.parametrize("scale_time", [True, False])
@pytest.mark.parametrize(("name", "term"), [("latent_fen", "source"), ("tfen", "free_form")])
def test_cooling_follows_its_closed_form(tmp_path, name, term, scale_time):
    data = sea(xr.date_range("2020-01-01", periods=40, freq="2h"))
    data["air"] = 289.5 + 0 * data.sst + 1e-4 * np.arange(40)[:, None, None] % 2e-4
    level = data_prep.from_xarray(data, tmp_path / "a.zarr", variables=["sst"], inputs=["air"])
    scaling = Scaling.fit(level.statistics, level.schema, scale_time=scale_time)
    settings = ModelSettings(name, terms=[term, f"{__name__}.Cooling"], width=4)
    model, record = build_model(scaling.shape, settings, SolverSettings()), level.trajectories[0]
    saved = SavedModel(model, scaling, level.schema, record.mesh, record.static, 3)
    expected = (
        289.5 + (record.values[30:31][..., 0] - 289.5) * np.exp(-3 * np.arange(1, 4) / 12)[:, None]
    )
    np.testing.assert_allclose(Forecaster(saved)(level, start=30).sst, expected, atol=2e-3)
