from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial import Delaunay

from data_prep.io.errors import UserError
from data_prep.records import Mesh, Trajectory
from fen_dist.batch import Shape
from fen_dist.models.baselines.graphs import Transition, nearest_edges
from fen_dist.models.baselines.pa_dgn import gru
from fen_dist.models.registry import build_model
from fen_dist.models.settings import ModelSettings
from fen_dist.scaling import Scaling
from fen_dist.solver.settings import SolverSettings
from fen_dist.windows.loader import Loader

NAMES = ["ct_mpnn", "gwn", "pa_dgn"]
SHAPE = Shape(features=2, space=2, static=1)
FORCED = replace(SHAPE, forcing=1)


def trajectory(nodes=14, seed=0, shape=SHAPE):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-1, 1, (nodes, 2))
    fixed = np.zeros((nodes, 2), bool)
    fixed[:3, 0] = True
    mesh = Mesh(
        points, Delaunay(points).simplices.astype(np.int64), fixed, 0.0 * fixed, 1.0 + fixed
    )
    return Trajectory(
        "",
        mesh,
        np.arange(20.0),
        {},
        rng.normal(size=(nodes, shape.static)),
        rng.normal(size=(20, nodes, 2)),
        rng.normal(size=(20, nodes, shape.forcing)),
        np.ones(20),
    )


def baseline(name, shape=SHAPE, solver=None, **settings):
    """A small model, moved away from its start as persistence."""
    torch.manual_seed(0)
    solver = solver or SolverSettings(method="rk4", eval_tolerance=1e-7)
    settings |= {"horizon": 2} if name == "gwn" else {}
    model = build_model(shape, ModelSettings(name=name, width=4, **settings), solver)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model.double().eval()


def batch(model, *trajectories, steps=3, dtype=torch.float64):
    prescribed = model.settings.prescribed
    loader = Loader(
        Scaling.identity(model.shape), model.context, prescribed=prescribed, dtype=dtype
    )
    return loader.batch([loader.window(x, 12, steps) for x in trajectories])


def forecast(model, *trajectories, steps=3):
    with torch.no_grad():
        return model(batch(model, *trajectories, steps=steps)[0]).values


@pytest.mark.parametrize("name", NAMES)
def test_a_window_does_not_depend_on_its_batch(name):
    model, windows = baseline(name, period=7.0), [trajectory(14), trajectory(23, seed=1)]
    alone = torch.cat([forecast(model, x) for x in windows], dim=-1)
    torch.testing.assert_close(forecast(model, *windows), alone, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("prescribed", [False, True])
def test_fixed_nodes_keep_or_follow_their_values(name, prescribed):
    data = trajectory()
    values = forecast(baseline(name, prescribed=prescribed), data).mT.numpy()
    expected = data.values[13:16] if prescribed else data.values[[12] * 3]
    np.testing.assert_allclose(values[:, data.mesh.fixed], expected[:, data.mesh.fixed], atol=1e-9)
    assert np.all(values[:, ~data.mesh.fixed] != data.values[12, ~data.mesh.fixed])


@pytest.mark.parametrize("name", NAMES)
def test_static_fields_matter_and_the_future_does_not(name):
    model, data = baseline(name), trajectory()
    other_future = replace(data, values=np.concatenate([data.values[:13], -data.values[13:]]))
    assert torch.equal(forecast(model, data), forecast(model, other_future))
    assert not torch.equal(
        forecast(model, data), forecast(model, replace(data, static=-data.static))
    )


@pytest.mark.parametrize("name", ["ct_mpnn", "pa_dgn"])
def test_forcing_acts_only_from_its_own_time_on(name):
    model, data = baseline(name, FORCED), trajectory(shape=FORCED)
    forcing = data.forcing.copy()
    forcing[15] += 3
    change = (forecast(model, replace(data, forcing=forcing)) - forecast(model, data)).abs()
    # A solver's step may straddle the frame at which the forcing begins to rise.
    assert change[:2].max() < 0.01 * change[2].max()


def test_graph_wavenet_refuses_forcing():
    with pytest.raises(UserError, match="cannot read forcing"):
        baseline("gwn", FORCED)


@pytest.mark.parametrize("name", ["gwn", "pa_dgn"])
def test_discrete_models_refuse_uneven_steps(name):
    data = trajectory()
    with pytest.raises(UserError, match="can only take steps of 1"):
        forecast(baseline(name), replace(data, times=data.times + (data.times > 13)))


@pytest.mark.parametrize("name", ["gwn", "pa_dgn"])
def test_discrete_models_read_their_oldest_frame_and_go_past_their_horizon(name):
    model, data = baseline(name), trajectory()
    values = data.values.copy()
    values[13 - model.context] += 1
    assert not torch.equal(forecast(model, replace(data, values=values)), forecast(model, data))
    torch.testing.assert_close(forecast(model, data, steps=7)[:3], forecast(model, data))


@pytest.mark.parametrize("name", NAMES)
def test_every_weight_learns_and_all_gradient_modes_agree(name):
    gradients = {}
    for mode in ("direct", "recompute", "adjoint"):
        solver = SolverSettings(method="rk4", step_size=0.5, gradient=mode)
        model = baseline(name, solver=solver).float().train()
        inputs, targets = batch(model, trajectory(), dtype=torch.float32)
        model.training_forecast(inputs, targets, 0.1).values.square().mean().backward()
        assert all(parameter.grad is not None for parameter in model.parameters())
        gradients[mode] = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
    for gradient in gradients.values():
        assert (gradient - gradients["direct"]).norm() < 1e-3 * gradients["direct"].norm()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_low_precision_gives_about_the_same_forecast(name, dtype):
    model = baseline(name, solver=SolverSettings(eval_tolerance=1e-2)).float()
    inputs, _ = batch(model, trajectory(), dtype=torch.float32)
    with torch.autocast("cpu", dtype):
        values = model(inputs).values
    values.sum().backward()
    torch.testing.assert_close(values, model(inputs).values, atol=0.05, rtol=0)


def test_ct_mpnn_is_its_formula_in_blocks_too(monkeypatch):
    monkeypatch.setattr("fen_dist.models.baselines.ct_mpnn.EDGES_IN_A_BLOCK", {"cpu": 20})
    shape = Shape(features=2, space=2)
    model, data = baseline("ct_mpnn", shape, position=False), trajectory(shape=shape)
    inputs, _ = batch(model, data)
    u, x = inputs.state, inputs.mesh.points
    expected = []
    for i in range(u.shape[1]):
        others = sorted({j for cell in data.mesh.cells if i in cell for j in cell} - {i})
        edges = [torch.cat([x[:, j] - x[:, i], u[:, i], u[:, j] - u[:, i]]) for j in others]
        mean = model.message(torch.stack(edges, dim=1)).mean(dim=1)
        expected.append(model.update(torch.cat([u[:, i], mean])[:, None]))
    rate = model.bind(inputs)
    assert len(rate.parts) > 1
    torch.testing.assert_close(rate(u.new_zeros(()), u), torch.cat(expected, 1) * ~inputs.fixed)


def test_pa_dgn_reads_the_truth_only_early_in_training():
    model = baseline("pa_dgn")
    inputs, targets = batch(model, trajectory())
    own, early = model(inputs).values, model.training_forecast(inputs, targets, 0.0).values
    assert torch.equal(model.training_forecast(inputs, targets, 0.9).values, own)
    assert torch.equal(early[0], own[0]) and not torch.equal(early[1], own[1])


@pytest.mark.parametrize("first", [True, False])
def test_the_gru_is_torchs(first):
    torch.manual_seed(0)
    cell, recurrent = torch.nn.GRUCell(3, 4), torch.nn.Linear(4, 4 * 3)
    recurrent.weight, recurrent.bias = cell.weight_hh, cell.bias_hh
    x, hidden = torch.randn(5, 3), None if first else torch.randn(5, 4)
    ours = gru(x @ cell.weight_ih.T + cell.bias_ih, recurrent, hidden)
    torch.testing.assert_close(ours, cell(x, hidden))


def test_a_transition_is_a_row_normalised_matrix_of_the_nearest_nodes():
    inputs, _ = batch(baseline("gwn"), trajectory())
    receivers, senders = nearest_edges(inputs, 3)
    distances = torch.cdist(inputs.mesh.points.T, inputs.mesh.points.T)
    assert torch.equal(senders.view(14, 3), distances.argsort()[:, 1:4])

    weights, dense = distances[receivers, senders], torch.zeros_like(distances)
    dense[receivers, senders] = weights
    transition, x = Transition(receivers, senders, weights, 14), inputs.state.T.clone()
    torch.testing.assert_close(transition(x), dense @ x / dense.sum(dim=1, keepdim=True))
    assert torch.autograd.gradcheck(transition, x.requires_grad_())
