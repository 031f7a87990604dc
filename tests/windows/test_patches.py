"""Pieces of a large mesh, and the whole of one in blocks."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import xarray as xr

import data_prep
from data_prep.records import curve, simplices
from fen_dist.fem import derivatives
from fen_dist.scaling import Scaling
from fen_dist.windows.loader import Loader
from fen_dist.windows.patches import Patches
from fen_dist.windows.splits import Windows
from tests.globe import globe
from tests.meshes import random_model, relative
from tests.tiny import lake


@pytest.fixture(scope="module")
def level(tmp_path_factory):
    store = tmp_path_factory.mktemp("lake") / "a.zarr"
    return data_prep.from_xarray(lake(96), store, nodes=1.0, inputs=["rain"])


def all_patches(level, size):
    patches, (whole,) = Patches(size), level.trajectories
    count = patches.count(whole.mesh)
    return [patches.cut(whole, (number + 0.5) / count) for number in range(count)]


def inputs_of(level, trajectory, model):
    loader = Loader.of(model, Scaling.fit(level.statistics, level.schema))
    return loader.inputs([loader.start(trajectory, 4, trajectory.times[5:7])])


def test_the_cores_share_out_the_nodes_and_hold_their_values(level):
    (whole,), patches = level.trajectories, all_patches(level, 600)
    cores = np.concatenate([x.mesh.nodes[x.mesh.weights > 0] for x in patches])
    assert sorted(cores) == list(range(len(whole.mesh.points)))
    for patch in patches:
        assert 600 <= len(patch.mesh.points) < 750
        np.testing.assert_array_equal(patch.values[2:9], whole.values[2:9][:, patch.mesh.nodes])
        np.testing.assert_array_equal(patch.forcing[:3], whole.forcing[:3][:, patch.mesh.nodes])


def test_only_the_core_is_scored(level):
    windows = Windows.of_split(level, "train", 2).patch_sample(Patches(600), 1)
    loader = Loader(Scaling.fit(level.statistics, level.schema))
    observed, mesh = loader.batch(loader.read(windows))[1].observed, windows.trajectory(0).mesh
    assert (observed.numpy() == (mesh.weights > 0)).all() and not mesh.weights[mesh.cut].any()


def test_a_cut_is_no_coast(level):
    model = random_model(shape=Scaling.fit(level.statistics, level.schema).shape)
    coast = np.unique(simplices.boundary_faces(level.trajectories[0].mesh.cells)[0])
    for patch in all_patches(level, 2000):
        mesh, on_coast = inputs_of(level, patch, model).mesh, np.isin(patch.mesh.nodes, coast)
        assert on_coast[mesh.cells[mesh.normals.any(dim=0)]].all()
        # Even between closed walls, an even flux gathers nowhere but at those walls.
        gathered = torch.zeros(mesh.n_nodes).index_add_(
            0,
            mesh.cells.flatten(),
            (mesh.convergence(open_boundary=False)[0] * mesh.share).flatten(),
        )
        assert gathered[~on_coast].abs().max() < 1e-4 * gathered.abs().max().clamp(min=0.01)


@pytest.mark.parametrize("name", ["latent_fen", "tfen", "flux_fen"])
def test_a_core_is_forecast_as_in_the_whole_mesh(level, name):
    shape = Scaling.fit(level.statistics, level.schema).shape
    model = random_model(shape=shape, name=name, size=0.02, resolution=0.03).eval()
    with torch.no_grad():
        inputs = inputs_of(level, level.trajectories[0], model)
        change = model(inputs).values - inputs.state
        for patch in all_patches(level, 3000)[::3]:
            own, core = inputs_of(level, patch, model), patch.mesh.weights > 0
            ours = (model(own).values - own.state)[..., core]
            assert relative(ours, change[..., patch.mesh.nodes[core]]) < 5e-3


def test_a_large_mesh_is_stored_in_boxes_of_which_a_patch_reads_its_own(level, tmp_path):
    (whole,), store = level.trajectories, shutil.copytree(level.store, tmp_path / "a.zarr")
    boxes = np.split(whole.mesh.points, range(curve.BOX_NODES, 9000, curve.BOX_NODES))
    assert sum(np.ptp(box, axis=0).prod() for box in boxes) < 1.05 * 8**2
    opened = xr.open_zarr(store, group="levels/all/0", consolidated=False)
    expected = lake(96).u.sel(x=opened.node_x.compute(), y=opened.node_y.compute())
    np.testing.assert_array_equal(opened.state.sel(feature="u"), expected)

    patch = all_patches(data_prep.prepare(data_prep.DataSettings(store=str(store))), 600)[0]
    others = set(range(len(boxes))) - set(patch.mesh.nodes // curve.BOX_NODES)
    for box in others:
        shutil.rmtree(store / f"levels/all/0/state/c/0/{box}")
    assert len(others) >= 3
    np.testing.assert_array_equal(patch.values[:], whole.values[:][:, patch.mesh.nodes])


@pytest.mark.parametrize(
    "settings", [{}, {"drift": True, "cycles": [5], "cycle_steps": 2, "pooling": True}]
)
def test_blocks_of_nodes_give_what_all_at_once_do(level, monkeypatch, settings):
    shape = Scaling.fit(level.statistics, level.schema).shape
    model = random_model(shape=shape, name="latent_fen", **settings).eval()
    inputs, results = inputs_of(level, level.trajectories[0], model), []
    inputs = replace(inputs, fixed=inputs.state > 1)
    for block in (1000, 10**6):
        monkeypatch.setitem(derivatives.NODES_IN_A_BLOCK, "cpu", block)
        with torch.no_grad():
            at_start = inputs, torch.zeros(()), inputs.state
            terms = model.term_rates(*at_start).values()
            results.append([model(inputs).values - inputs.state, *terms, model.velocity(*at_start)])
    assert all(relative(*pair) < 1e-4 for pair in zip(*results, strict=True))


@pytest.mark.parametrize("kind", ["periodic", "sphere", "solid"])
def test_patches_cover_a_mesh_of_any_kind(tmp_path, kind):
    cube = xr.DataArray(np.ones((2, 12, 12, 12)), dims=("time", "z", "y", "x"))
    data, settings = {
        "periodic": (lake(30).u.fillna(0).assign_coords(x=range(30)), {"periodic": [30, 0]}),
        "sphere": (globe(), {}),
        "solid": (cube.assign_coords({dim: np.arange(12.0) for dim in "xyz"}), {}),
    }[kind]
    level = data_prep.from_xarray(data, tmp_path / "a.zarr", **settings)
    loader, whole = Loader(Scaling.fit(level.statistics, level.schema)), level.trajectories[0].mesh
    mass, weights = np.zeros((2, len(whole.points)))
    for patch in (trajectory.mesh for trajectory in all_patches(level, 300)):
        weights[patch.nodes] += patch.weights
        mass[patch.nodes] += loader.scaled(patch).tensors[0].mass.numpy() * (patch.weights > 0)
    np.testing.assert_array_equal(weights, whole.weights)
    np.testing.assert_allclose(mass, loader.scaled(whole).tensors[0].mass, rtol=1e-6)
