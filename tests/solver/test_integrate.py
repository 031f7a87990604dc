from typing import get_args, get_type_hints

import numpy as np
import pytest
import torch

from fen_dist.solver.integrate import integrate
from fen_dist.solver.precision import autocast
from fen_dist.solver.rate import Rate, RatePart
from fen_dist.solver.runge_kutta import SolverFailure
from fen_dist.solver.settings import SolverSettings
from fen_dist.windows.arrays import inputs_from_arrays
from tests.meshes import gradient, random_model, relative, square, waves

METHODS = get_args(get_type_hints(SolverSettings)["method"])
CPU = torch.device("cpu")


def solve(function, inputs, **settings):
    rate = Rate([RatePart(function)], lambda t, u, sums: sums)
    return integrate(rate, inputs, SolverSettings(**settings))


@pytest.mark.parametrize("method", METHODS)
def test_each_window_decays_exponentially_at_its_own_uneven_times(method):
    times = np.array([[5, 5.3, 7, 7.5], [1e9, 1e9 + 1, 1e9 + 1.13, 1e9 + 4]])
    inputs = inputs_from_arrays(square(3), np.ones((2, 9, 1)), times)
    forecast = solve(
        lambda t, u: -u / 4, inputs, method=method, rtol=1e-5, atol=1e-5, step_size=0.1
    )
    expected = np.exp(-(times[:, 1:] - times[:, :1]) / 4)
    np.testing.assert_allclose(forecast.values[:, 0, ::9].T, expected, atol=6e-3)


def test_a_hard_window_keeps_its_tolerance_among_many_easy_ones():
    def error(windows):
        inputs = inputs_from_arrays(square(3), np.zeros((windows, 9, 1)), [[0, 3]] * windows)
        hard = inputs.window == 0
        forecast = solve(lambda t, u: hard * torch.cos(9 * t + 0 * u), inputs, rtol=1e-4, atol=1e-4)
        return forecast.values[0, 0, 0].item(), forecast.evaluations

    assert error(64) == error(1)


@pytest.mark.parametrize("mode", ["recompute", "adjoint"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_works_with_every_gradient_mode(method, mode):
    inputs = waves(4, [0, 0.5, 1])
    solver = {"method": method, "rtol": 1e-4, "atol": 1e-4, "step_size": 0.125}
    direct = gradient(random_model({**solver, "gradient": "direct"}), inputs)
    other = gradient(random_model({**solver, "gradient": mode}), inputs)
    # The adjoint is the gradient of the exact solution; the others are that of the steps taken.
    assert relative(other, direct) < (5e-2 if mode == "adjoint" else 1e-5)


def saved_bytes(model, inputs):
    storages = {}

    def pack(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        forecast = model(inputs)
    assert forecast.values.requires_grad
    return sum(storages.values())


@pytest.mark.parametrize("method", METHODS)
def test_every_method_keeps_its_gradient_when_auto_recomputes_the_later_evaluations(method):
    inputs = waves(4, [0, 6])
    solver = {"method": method, "rtol": 1e-5, "atol": 1e-5, "step_size": 0.25}
    direct = random_model({**solver, "gradient": "direct"})
    (part,) = direct.bind(inputs).parts
    auto = random_model({**solver, "memory_gb": 17 * part.activation_bytes / 1e9})
    recompute = random_model({**solver, "gradient": "recompute"})
    assert saved_bytes(recompute, inputs) < saved_bytes(auto, inputs) < saved_bytes(direct, inputs)
    assert relative(gradient(auto, inputs), gradient(direct, inputs)) < 1e-5


def test_auto_keeps_activations_only_as_far_as_they_fit():
    def kept(**solver):
        return saved_bytes(random_model({"method": "rk4", **solver}, width=64), waves(8, range(11)))

    direct, recompute = kept(gradient="direct"), kept(gradient="recompute")
    assert recompute < direct / 20
    assert kept(memory_gb=1) == direct
    assert recompute < kept(memory_gb=direct / 2e9) < 0.6 * direct
    assert kept(memory_gb=direct / 20e9) == recompute


def test_a_stiff_problem_runs_out_of_its_budget_over_all_output_times():
    with pytest.raises(SolverFailure, match="more than 100 evaluations"):
        solve(lambda t, u: -40 * u, waves(3, range(11)), max_evaluations=100)


@pytest.mark.parametrize("function", [lambda t, u: u * np.nan, lambda t, u: u.square() + 9])
def test_divergence_is_a_solver_failure_and_no_bare_assertion(function):
    with pytest.raises(SolverFailure, match="without bound"):
        solve(function, waves(3))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_low_precision_does_not_chase_a_tolerance_that_it_cannot_reach(precision):
    model, inputs = random_model({"method": "dopri5", "rtol": 1e-7, "atol": 1e-7}), waves()
    exact = model(inputs)
    with autocast(CPU, precision):
        low = model(inputs)
    assert low.values.dtype == torch.float32
    assert low.evaluations <= 1.5 * exact.evaluations
    assert 0 < relative(low.values, exact.values) < 1e-2


@pytest.mark.parametrize("mode", ["direct", "recompute", "adjoint"])
def test_gradients_in_bf16_are_close_to_those_in_fp32(mode):
    model, inputs = random_model({"method": "rk4", "gradient": mode}), waves(4)
    exact = gradient(model, inputs)
    model.zero_grad()
    with autocast(CPU, "bf16"):
        loss = model(inputs).values.square().mean()
    loss.backward()
    assert relative(torch.cat([p.grad.flatten() for p in model.parameters()]), exact) < 3e-2


def test_evaluation_has_its_own_tighter_solver():
    inputs = waves()
    exact = random_model({"method": "dopri8", "rtol": 1e-7, "atol": 1e-7})(inputs).values
    model = random_model({"method": "euler"})
    assert relative(model.eval()(inputs).values, exact) < 3e-4
    assert relative(model.train()(inputs).values, exact) > 3e-3
