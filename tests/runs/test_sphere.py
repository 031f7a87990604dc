"""Training, scores, forecasts and the report on the whole globe."""

import numpy as np
import pytest
import torch
import xarray as xr

import data_prep
import fen_dist
from data_prep.io.errors import UserError
from fen_dist.scaling import Scaling
from fen_dist.windows.loader import Loader
from tests.globe import globe, wind
from tests.meshes import random_model
from tests.tiny import metrics


def fit(data, folder, model="latent_fen", epochs=1, **settings):
    train = {"epochs": epochs, "horizon": 3, "long_horizon": 0, "device": "cpu"}
    chosen = {"wandb": {"mode": "disabled"}, "model": {"name": model, "width": 16}, "train": train}
    return fen_dist.fit(data, folder, **chosen | settings)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("globe")
    level = data_prep.from_xarray(globe(90), folder / "a.zarr", nodes=200)
    return fit(level.store, folder / "run", epochs=3), folder / "run"


def test_a_wind_over_the_poles_is_forecast_on_the_source_grid_as_well_as_elsewhere(run):
    forecaster, folder = run
    forecast = forecaster.forecast(globe(90).isel(time=slice(80)), at="source")
    truth = globe(90).sel(time=forecast.time)
    assert forecast.u.dims == truth.u.dims and not forecast.u_q95.isnull().any()
    error = np.hypot(forecast.u - truth.u, forecast.v - truth.v).mean(["time", "lon"])
    assert error.sel(lat=[90, 80, -80, -90]).max() < 2 * error.median()
    # At a pole, all columns give one vector.
    assert np.hypot(forecast.u, forecast.v).sel(lat=90).std("lon").max() < 1e-3
    scores = metrics(folder)["test"]
    assert scores["mae"] < 0.4 * scores["persistence_mae"]
    assert "Flow field" in (folder / "report.html").read_text()


def test_the_velocity_is_eastward_and_northward_and_exports_make_a_globe(run, tmp_path):
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

    assert run[0].dynamics().direction.values.tolist() == ["east", "north"]
    run[0].write(run[0].forecast(steps=1), tmp_path / "a.pvd")
    reader = vtkXMLUnstructuredGridReader()
    reader.SetFileName(str(next(tmp_path.rglob("*.vtu"))))
    reader.Update()
    np.testing.assert_allclose(np.abs(reader.GetOutput().GetBounds()), 1, atol=0.03)


@pytest.mark.parametrize("nodes", [1.0, 150])
def test_scores_on_a_grid_are_weighted_by_area(run, tmp_path, nodes):
    data = globe(90)
    data["h"] = (
        data.h * 0
        + np.arange(90)[:, None, None] * np.sin(np.radians(data.lat.values))[:, None] ** 2
    )
    data["u"], data["v"] = (x.copy(data=np.zeros(x.shape)) for x in (data.u, data.v))
    level = data_prep.from_xarray(data, tmp_path / "a.zarr", nodes=nodes)
    scores = run[0].evaluate(level, windows=2)
    # The mean of sin(latitude)^2 is 1/3 over the sphere, and 1/2 over the grid's points.
    assert scores["persistence_mae"] == pytest.approx(2 / 3, rel=0.02)
    assert scores["source_persistence_mae"] == pytest.approx(2 / 3, rel=0.02)


@pytest.mark.parametrize("name", ["latent_fen", "fen", "tfen", "flux_fen"])
def test_a_forecast_does_not_depend_on_the_longitude_at_which_a_pole_is_given(tmp_path, name):
    level = data_prep.from_xarray(globe(8), tmp_path / "a.zarr", inputs=["h"])
    scaling, (trajectory,) = Scaling.fit(level.statistics, level.schema), level.trajectories
    model = random_model(shape=scaling.shape, name=name).eval()
    loader = Loader.of(model, scaling)
    inputs = loader.inputs([loader.start(trajectory, 2, trajectory.times[3:5])])
    pole = int(inputs.mesh.points[2].argmax())
    with torch.no_grad():
        before = model(inputs).values
        # Seen from 90 degrees further east, north has become east.
        x, y = inputs.mesh.points[:2, pole].tolist()
        inputs.mesh.points[:2, pole] = torch.tensor([-y, x])
        for values in (inputs.frames, inputs.node_mean):
            values[..., pole] = values[..., pole].flip(-1) * torch.tensor([1, -1])
        inputs.node_std[:, pole] = inputs.node_std[:, pole].flip(0)
        after = model(inputs).values
    after[..., pole] = after[..., pole].flip(-1) * torch.tensor([-1, 1])
    assert (before - inputs.state).abs().mean() > 1e-2
    np.testing.assert_allclose(after, before, atol=1e-4)


@pytest.mark.parametrize("name", [pytest.param("fen", marks=pytest.mark.blank_report), "tfen"])
def test_the_papers_models_learn_a_wind_that_fades_on_the_sphere(tmp_path, name):
    fading = xr.DataArray(0.9 ** np.arange(6), dims="time")
    start = globe(6, speed=0)
    runs = [
        (size * fading * start[["u", "v"]]).assign_coords(start.coords)
        for size in np.cos(np.arange(20))
    ]
    level = data_prep.from_xarray(runs, tmp_path / "a.zarr", nodes=60, vectors=[["u", "v"]])
    fit(level.store, tmp_path / "run", name, epochs=3)
    scores = metrics(tmp_path / "run")["test"]
    assert scores["mae"] < 0.6 * scores["persistence_mae"] and not scores["diverged"]


def test_a_baseline_says_that_it_has_no_vectors(run, tmp_path):
    with pytest.raises(UserError, match=r"ct_mpnn cannot treat.*data\.vectors=\[\]"):
        fit(str(run[1].parent / "a.zarr"), tmp_path / "run", "ct_mpnn")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["ct_mpnn", "gwn", "pa_dgn"])
def test_a_baseline_takes_scalars(tmp_path, name):
    level = data_prep.from_xarray(globe(30).h, tmp_path / "a.zarr", nodes=40)
    forecast = fit(level.store, tmp_path / "run", name).forecast(at="source")
    assert forecast.h.shape == (3, 19, 36) and np.isfinite(forecast.h).all()


def test_a_new_mesh_forecasts_at_any_place_with_members(run):
    places = [[0, 90], [90, 90], [180, 10], [-180, 10]]
    forecast = run[0].forecast(globe(40), nodes=400, at=places, members=3, steps=1)
    u, v = forecast.u.values[0], forecast.v.values[0]
    np.testing.assert_allclose([u, v], wind(*np.transpose(places), angle=4.0), atol=0.1)
    np.testing.assert_allclose([u[1], v[1], u[2]], [v[0], -u[0], u[3]], atol=1e-3)
    assert np.isfinite(forecast.u_members).all()
