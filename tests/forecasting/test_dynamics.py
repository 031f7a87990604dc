import numpy as np
import pytest
import torch
import xarray as xr
from scipy.spatial import Delaunay

import fen_dist
from data_prep.meshing.interpolation import Interpolation
from data_prep.records import EARTH_RADIUS, Mesh
from fen_dist.forecasting.dynamics import recovered_divergence
from tests.trained import model_for, sea


def random_mesh(space):
    points = np.random.default_rng(0).uniform(size=(60, space))
    return Mesh(points, Delaunay(points).simplices, *[np.zeros((60, 1))] * 3)


def test_the_terms_add_up_to_the_forecasts_slope_in_the_datas_units(tmp_path):
    data = 50 * sea(xr.date_range("2020-01-01", periods=20, freq="6h"))
    forecaster = fen_dist.load(model_for(data, tmp_path)[1])
    result = forecaster(data, times=[0.002]).sst[0]
    slope = (result - data.sst[-1].sel(lon=result.lon, lat=result.lat)) / 0.002
    rate = forecaster.dynamics(data).rate.sum("term")[0]
    np.testing.assert_allclose(rate, slope, atol=0.01 * float(abs(slope).max()))


@pytest.mark.parametrize("name", ["latent_fen", "tfen"])
def test_the_velocity_in_metres_a_second_explains_the_transport_term(name, tmp_path):
    data = sea()
    data["sst"] = data.sst.fillna(0) * 0 + data.lat
    forecaster = fen_dist.load(model_for(data, tmp_path, {"name": name})[1])
    model = forecaster.model
    bias = model.network.last.bias if name == "latent_fen" else [*model.parameters()][-1]
    bias.data[-2:] += torch.tensor([1.0, 0.5])
    dynamics = forecaster.dynamics(data).sel(feature="sst")
    degrees_a_day = np.degrees(dynamics.velocity.sel(direction="north") * 86400 / EARTH_RADIUS)
    ratio = dynamics.rate.sel(term="transport") / -degrees_a_day
    # Recovered gradients lean towards zero at the boundary.
    np.testing.assert_allclose(ratio.median() if name == "latent_fen" else ratio, 1, rtol=0.04)
    assert dynamics.velocity.units == "m / s"


def test_the_divergence_of_a_linear_field_is_exact_on_an_irregular_mesh():
    mesh, matrix = random_mesh(2), np.array([[0.7, -3.0], [2.0, 0.1]])
    velocity = mesh.points[mesh.cells].mean(axis=1) @ matrix
    np.testing.assert_allclose(recovered_divergence(velocity[..., None], mesh), 0.8)


def test_interpolation_is_exact_for_linear_fields_and_finds_what_is_inside():
    for space in (2, 3):
        mesh, points = random_mesh(space), np.random.default_rng(1).uniform(-0.2, 1.2, (500, space))
        values = Interpolation.to(mesh, points)(mesh.points)
        inside = Delaunay(mesh.points).find_simplex(points) >= 0
        np.testing.assert_allclose(values[inside], points[inside])
        assert np.isnan(values[~inside]).all()
        assert np.isfinite(Interpolation.to(mesh, points, extend=True)(mesh.points)).all()
