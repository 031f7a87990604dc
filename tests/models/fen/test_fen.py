"""FEN as a plain module on NumPy points."""

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from benchmarks.step import Operations
from fen_dist.batch import Shape
from fen_dist.models.fen import FEN
from fen_dist.models.settings import TERMS, ModelSettings
from fen_dist.solver.settings import SolverSettings
from fen_dist.windows.arrays import inputs_from_arrays
from tests.meshes import gradient, random_model, relative, square, waves

MODELS = {
    "tfen": {"period": 7.0},
    "flux_fen": {"name": "flux_fen", "context": 1, "resolution": 0.3},
    "mixed": {"terms": list(TERMS), "conditioning": ["statistics", "lead_time"]},
}
RK4 = {"method": "rk4", "step_size": 0.5}


@pytest.mark.parametrize("name", ["fen", "tfen"])
def test_a_new_model_is_persistence(name):
    inputs = waves()
    forecast = FEN(Shape(2, 2), ModelSettings(name))(inputs)
    torch.testing.assert_close(forecast.values, inputs.state.expand(3, -1, -1), atol=1e-5, rtol=0)


@pytest.mark.parametrize("space", [1, 2, 3])
@pytest.mark.parametrize("model", MODELS)
def test_renumbering_the_nodes_changes_no_forecast(model, space):
    side = {1: 30, 2: 6, 3: 4}[space]
    points = np.indices([side] * space).reshape(space, -1).T / side  # A grid is full of ties.
    values, order = np.sin(5 * points[:, :1]), np.random.default_rng(0).permutation(len(points))
    fen = random_model(RK4, Shape(1, space), size=0.01, **{**MODELS[model], "resolution": 1 / side})
    forecast = fen(inputs_from_arrays(points, values, [0, 1])).values
    renumbered = fen(inputs_from_arrays(points[order], values[order], [0, 1])).values
    assert (forecast[0, 0] - torch.tensor(values[:, 0])).abs().max() > 1e-3
    torch.testing.assert_close(renumbered, forecast[..., order], atol=1e-5, rtol=0)


@pytest.mark.parametrize("model", MODELS)
def test_the_terms_add_up_to_the_rate_and_leave_fixed_nodes_alone(model):
    fixed = np.random.default_rng(0).random((36, 2)) < 0.3
    fen, inputs, t = random_model(**MODELS[model]), waves(fixed=fixed), torch.tensor(0.7)
    rates = fen.term_rates(inputs, t, inputs.state)
    torch.testing.assert_close(sum(rates.values()), fen.bind(inputs)(t, inputs.state))
    for rate in rates.values():
        assert rate.any() and not rate[inputs.fixed].any()


@pytest.mark.parametrize("variant", ["recompute", "adjoint", "blocks", "plain"])
@pytest.mark.parametrize("model", MODELS)
def test_every_path_gives_the_same_gradient(model, variant, monkeypatch):
    inputs, solver = waves(5, [0, 1], dtype=torch.float64), {"method": "rk4", "step_size": 0.25}
    expected = gradient(random_model(solver, **MODELS[model]).double(), inputs)
    if variant != "plain":
        monkeypatch.setattr(FEN, "block_cells", {"cpu": 13})
    solver["gradient"] = variant if variant in ("recompute", "adjoint") else "direct"
    other = random_model(solver, **MODELS[model], tuned=variant != "plain").double()
    assert relative(gradient(other, inputs), expected) < (1e-3 if variant == "adjoint" else 1e-10)


def test_the_whole_rate_passes_gradcheck():
    inputs = waves(3, dtype=torch.float64)
    rate = random_model(**MODELS["mixed"]).double().bind(inputs)
    u, t = inputs.state.clone().requires_grad_(), torch.tensor(0.5, dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda u: rate(t, u), u)


@pytest.mark.parametrize("model", MODELS)
def test_the_rate_and_its_backward_pass_never_wait_for_the_device(model):
    inputs = waves()
    rate, t = random_model(**MODELS[model]).bind(inputs), torch.tensor(0.5)
    with Operations() as counted:
        rate(t, inputs.state.clone().requires_grad_()).sum().backward()
    assert counted.count > 0 and counted.waits == 0


@pytest.mark.parametrize("model", MODELS)
def test_no_tensor_of_the_rate_is_left_on_the_host(model, monkeypatch):
    """Fake tensors refuse to mix devices, as real ones do. `meta` stands in for the GPU."""
    monkeypatch.setattr(FEN, "block_cells", {"meta": 2**19})
    monkeypatch.setattr("fen_dist.models.fast_mlp.mlp.current_precision", lambda device: "fp32")
    monkeypatch.setattr("fen_dist.models.fast_mlp.mlp.autocast", lambda *_: torch.enable_grad())
    fen = random_model(**{**MODELS[model], "resolution": None}).to("meta")
    with FakeTensorMode(allow_non_fake_inputs=True):
        inputs = waves(device="meta")
        u = inputs.state.clone().requires_grad_()
        rate = fen.bind(inputs)(u.new_zeros(()), u)
        rate.sum().backward()
    assert rate.device == u.grad.device == torch.device("meta")


@pytest.mark.slow
def test_the_compiled_rate_gives_the_same_gradient():
    inputs = waves()
    expected = gradient(random_model(RK4), inputs)
    assert relative(gradient(random_model({**RK4, "compile": True}), inputs), expected) < 1e-4


def moving_at(velocity, term, inputs):
    """A model with one term, whose velocity is the given constant."""
    solver = SolverSettings("dopri5", 1e-6, 1e-6, max_evaluations=10**5)
    model = FEN(
        Shape(1, 2), ModelSettings("tfen", terms=[term], width=1, depth=1), solver
    ).requires_grad_(False)
    bias, t = model.networks[term].layers[-1].bias, torch.tensor(0.0)
    bias.fill_(1)
    bias.copy_(torch.tensor(velocity) / model.velocity(inputs, t, inputs.state)[0, :, 0])
    return model


def bump(points):
    return np.exp(-np.square(points - 0.4).sum(axis=1, keepdims=True) / 0.03)


@pytest.mark.parametrize(("term", "order"), [("transport", 1.5), ("advection", 1.2)])
def test_a_carried_bump_converges_as_the_mesh_is_refined(term, order):
    sides, velocity, errors = [13, 25, 49], [0.2, 0.1], []
    for side in sides:
        points = square(side, jitter=0.1)
        inflow = (points == 0).any(axis=1, keepdims=True)
        inputs = inputs_from_arrays(points, bump(points), [0, 1], fixed=inflow)
        error = (
            moving_at(velocity, term, inputs)(inputs).values[0, 0].numpy()
            - bump(points - velocity)[:, 0]
        )
        errors.append(np.sqrt(np.mean(error**2)))
    assert -np.polyfit(np.log(sides), np.log(errors), 1)[0] > order
    assert errors[-1] < 0.01


@pytest.mark.parametrize("side", [9, 17, 25])
def test_advection_stays_within_its_first_range_at_a_free_inflow(side):
    points = square(side)
    inputs = inputs_from_arrays(points, bump(points + np.array([0.3, 0.0])), np.arange(5))
    model = moving_at([0.8, 0.3], "advection", inputs)
    values = model(inputs).values
    assert values.min() > -5e-3 and values.max() < inputs.state.max() + 5e-3
    assert moving_at([0.8, 0.3], "transport", inputs)(inputs).values.abs().max() > 2
