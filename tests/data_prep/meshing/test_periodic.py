"""`data.periodic`: meshes that close on themselves."""

import numpy as np
import pytest
import torch
import xarray as xr

import data_prep
import fen_dist
from data_prep.io.errors import UserError
from data_prep.meshing import Interpolation, triangulate
from data_prep.records import neighbours, volumes
from tests.trained import model_for, model_on


def scattered(space=2, count=150, cells=None, points=None):
    points = np.random.default_rng(0).random((count, space)) if points is None else points
    u = np.sin(2 * np.pi * (points[:, 0] - np.arange(20)[:, None] / 20))
    return data_prep.to_dataset(points, {"u": u}, cells=cells)


def grid(x, land=None):
    t, y, x = np.meshgrid(np.arange(20), np.arange(10) / 10, x, indexing="ij")
    u = np.sin(2 * np.pi * (x - t / 20)) + np.cos(2 * np.pi * y)
    u = u if land is None else np.where(land(x, y), np.nan, u)
    return xr.Dataset({"u": (("time", "y", "x"), u)}, {"y": y[0, :, 0], "x": x[0, 0]})


def mesh_of(dataset, folder, **settings):
    return data_prep.from_xarray(dataset, folder / "a.zarr", **settings).trajectories[0].mesh


def square_mesh(side=9):
    points = np.indices([side, side]).reshape(2, -1).T / (side - 1)
    return scattered(points=points, cells=triangulate(points))


TORI = {
    "a line": (scattered(1, 20), 1, None),
    "scattered points": (scattered(), 2, None),
    "a cube": (scattered(3, 400), 3, None),
    "a grid": (grid(np.arange(12) / 12), 2, None),
    "a grid that repeats its first column": (grid(np.linspace(0, 1, 13, dtype="f4")), 2, None),
    "part of a grid": (grid(np.arange(12) / 12), 2, 60),
    "a mesh": (square_mesh(), 2, None),
    "part of a mesh": (square_mesh(), 2, 40),
}


@pytest.mark.parametrize("case", TORI)
def test_a_torus_is_covered_once_and_has_no_boundary(case, tmp_path):
    dataset, space, nodes = TORI[case]
    mesh = mesh_of(dataset, tmp_path, periodic=[1] * space, nodes=nodes)
    assert volumes(*mesh.unrolled).sum() == pytest.approx(1)
    assert (neighbours(mesh.cells) >= 0).all()
    assert len(mesh.drawn_cells) < len(mesh.cells)


def test_a_channel_keeps_its_walls(tmp_path):
    mesh = mesh_of(grid(np.arange(12) / 12), tmp_path, periodic=[1, 0], fixed="boundary")
    assert volumes(*mesh.unrolled).sum() == pytest.approx(0.9)
    assert np.array_equal(mesh.fixed[:, 0], np.isin(mesh.points[:, 1], [0, 0.9]))


def test_no_cell_crosses_an_island_on_the_seam(tmp_path):
    def island(x, y):
        return (abs(x - 0.5) > 0.35) & (abs(y - 0.5) < 0.15)

    mesh = mesh_of(grid(np.arange(12) / 12, island), tmp_path, periodic=[1, 1])
    places = np.array([[0.98, 0.5], [0.02, 0.45], [0.98, 0.1], [0.5, 0.97], [7.5, -3.5]])
    assert Interpolation.to(mesh, places).inside.tolist() == [False, False, True, True, True]


@pytest.mark.parametrize(
    ("dataset", "settings", "cause"),
    [
        (scattered(), {"periodic": [1]}, "a period for each of x, y"),
        (scattered(), {"periodic": [0.5, 1]}, "more than data.periodic"),
        (scattered(), {"periodic": [3, 1]}, "does not close"),
        (scattered(count=5), {"periodic": [1, 1]}, "halfway around"),
        (scattered(), {"periodic": [-1, 1]}, "a length, or 0"),
        (grid(np.arange(12) / 12), {"periodic": [1.3, 1]}, "does not close"),
        (scattered().rename(x="lon", y="lat"), {"periodic": [1, 0]}, "data.geographic=false"),
    ],
)
def test_a_period_that_does_not_fit_is_refused(dataset, settings, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        mesh_of(dataset, tmp_path, **settings)


@pytest.mark.parametrize("name", ["latent_fen", "tfen", "flux_fen", "ct_mpnn"])
def test_moving_the_seam_changes_no_forecast(name, tmp_path):
    here = scattered()
    there = here.assign_coords(x=(here.x + 0.4) % 1, y=(here.y + 0.7) % 1)
    level, path = model_for(here, tmp_path, {"name": name, "position": False}, periodic=[1, 1])
    forecaster = fen_dist.load(path)
    if name == "latent_fen":  # The lone trajectory's node means would not move with the data.
        torch.nn.init.zeros_(forecaster.model.network.condition.weight)
    other = data_prep.from_xarray(there, tmp_path / "b.zarr", periodic=[1, 1])
    first, second = (forecaster.forecast(x, at="source").u.values for x in (level, other))
    assert abs(first - here.u.values[-1]).max() > 1e-2
    np.testing.assert_allclose(first, second, atol=5e-4)


def test_a_saved_model_forecasts_across_the_seam_from_raw_data(tmp_path):
    data = grid(np.linspace(0, 1, 13))
    level = data_prep.from_xarray(data, tmp_path / "a.zarr", periodic=[1, 1])
    forecaster = fen_dist.load(model_on(level, tmp_path))
    u = forecaster.forecast(data, at="source").u
    np.testing.assert_allclose(u.isel(x=0), u.isel(x=-1), atol=1e-6)
    assert np.isfinite(u).all() and np.isfinite(forecaster.dynamics(data).divergence).all()
    assert "degrees" in data_prep.describe(level.store)
