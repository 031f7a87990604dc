"""The latent FEN as a plain module."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.step import Operations
from data_prep.io.errors import UserError
from fen_dist.batch import Shape
from fen_dist.models.fen import FEN
from fen_dist.models.history import History
from fen_dist.models.latent import LatentFEN
from fen_dist.models.settings import ModelSettings
from fen_dist.solver.precision import autocast
from fen_dist.solver.settings import SolverSettings
from fen_dist.windows.arrays import inputs_from_arrays
from tests.meshes import gradient, random_model, relative, square, waves

EVERYTHING = {
    "name": "latent_fen",
    "terms": ["source", "transport", f"{__name__}.Growth"],
    "cycles": [7.0],
    "cycle_steps": 3,
    "context": 5,
    "pooling": True,
}


class Growth(torch.nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.rate = torch.nn.Parameter(torch.full((shape.features, 1, 1), 0.2))

    def forward(self, cells):
        return self.rate * cells.values


def with_past(inputs, times):
    """Give each window earlier frames, in which the field is its start times (1 + t / 10)."""
    factors = inputs.to_device(1 + np.array(times) / 10)[:, None, None]
    frames, times = inputs.state * factors, np.tile(times, (len(inputs.sizes), 1)).astype(float)
    return replace(inputs, frames=frames, observed=frames < np.inf, context_times=times)


def moving(*arguments, **options):
    return with_past(waves(*arguments, **options), [-4, -3, -2, -1, 0])


@pytest.mark.parametrize("drift", [False, True])
def test_a_new_model_is_persistence(drift):
    inputs = moving()
    forecast = LatentFEN(Shape(2, 2), ModelSettings(drift=drift))(inputs)
    torch.testing.assert_close(forecast.values, inputs.state.expand(3, -1, -1))


def test_a_class_refuses_the_settings_of_another_model():
    with pytest.raises(UserError, match="latent_fen is a LatentFEN"):
        FEN(Shape(2, 2), ModelSettings(width=8))


def test_the_past_is_resampled_from_uneven_frames():
    inputs = with_past(waves(), [-6, -6, -2.5, -0.3, 0])
    expected = inputs.state * torch.tensor([0.9, 0.7, 0.4])[:, None, None]
    torch.testing.assert_close(History(inputs).before(np.array([1, 3, 9])), expected)
    torch.testing.assert_close(History(inputs).trailing_mean(), inputs.state * (1 - 8.8 / 40))


def test_frames_before_a_long_gap_count_as_unknown():
    model = random_model(name="latent_fen", context=3)
    forecasts = [
        model(with_past(waves(), t)).values for t in ([-51, -50, 0], [0, 0, 0], [-2, -1, 0])
    ]
    torch.testing.assert_close(forecasts[0], forecasts[1])
    assert relative(forecasts[2], forecasts[1]) > 1e-4


@pytest.mark.parametrize("space", [1, 2, 3])
def test_neither_numbering_nor_batching_changes_a_forecast(space):
    rng, solver = np.random.default_rng(0), {"method": "rk4"}
    points, order = rng.random((80, space)), rng.permutation(80)
    values = np.sin(5 * points[:, :1])
    model = random_model(solver, Shape(1, space), **EVERYTHING)
    alone = model(inputs_from_arrays(points, values, [0, 1])).values
    both = model(inputs_from_arrays(points[order], [-values[order], values[order]], [[0, 1]] * 2))
    assert (alone[0, 0] - torch.tensor(values[:, 0])).abs().max() > 1e-2
    torch.testing.assert_close(both.values[..., 80:], alone[..., order], atol=1e-4, rtol=0)


def test_the_terms_add_up_to_the_rate_and_leave_fixed_nodes_alone():
    inputs, t = moving(fixed=np.random.default_rng(0).random((36, 2)) < 0.3), torch.tensor(0.7)
    model = random_model(size=1.0, **EVERYTHING)
    rates, whole = model.term_rates(inputs, t, inputs.state), model.bind(inputs)
    torch.testing.assert_close(sum(rates.values()), whole(t, whole.start)[:2], atol=1e-4, rtol=0)
    for rate in rates.values():
        assert rate.any() and not rate[inputs.fixed].any()


def test_its_velocity_carries_a_bump_that_far():
    points, velocity = square(30), np.array([0.02, 0.01])

    def bump(centre):
        return np.exp(-np.square(points - centre).sum(axis=1, keepdims=True) / 0.03)

    inputs, t = inputs_from_arrays(points, bump(0.4), [0, 10]), torch.tensor(0.0)
    model = LatentFEN(Shape(1, 2), ModelSettings(terms=["transport"])).eval().requires_grad_(False)
    bias = model.network.last.bias[-2:].fill_(1)
    bias.copy_(torch.tensor(velocity) / model.velocity(inputs, t, inputs.state)[0].median(1).values)
    assert abs(model(inputs).values[0].T.numpy() - bump(0.4 + 10 * velocity)).max() < 0.03


@pytest.mark.parametrize("drift", [False, True])
def test_no_weights_and_no_own_term_take_it_past_its_bounds(drift):
    model = random_model(size=0.5, drift=drift, **EVERYTHING).eval().requires_grad_(False)
    model.own_terms[0].term.rate.fill_(5)
    inputs = moving(times=[0, 30, 100])
    level = History(inputs).trailing_mean() if drift else 0
    assert 4.9 < (model(inputs).values - level).abs().max() < 5.01


def test_a_start_outside_the_training_range_is_not_cut_off():
    inputs = inputs_from_arrays(square(5), 30 * square(5), [0, 5])
    torch.testing.assert_close(LatentFEN(Shape(2, 2))(inputs).values[0], inputs.state)


@pytest.mark.parametrize("mode", ["recompute", "adjoint"])
def test_every_mode_gives_the_same_gradient(mode):
    inputs, solver = moving(5, [0, 1], dtype=torch.float64), {"method": "rk4", "step_size": 0.125}
    expected, found = (
        gradient(random_model({**solver, "gradient": own}, **EVERYTHING).double(), inputs)
        for own in ("direct", mode)
    )
    assert relative(found, expected) < (1e-3 if mode == "adjoint" else 1e-10)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_keeps_the_state_in_fp32(precision):
    model, inputs = random_model({"method": "rk4"}, **EVERYTHING), moving()
    expected = model(inputs).values
    with autocast(torch.device("cpu"), precision):
        found = model(inputs).values
    assert found.dtype == torch.float32 and 0 < relative(found, expected) < 1e-2


def test_the_rate_and_its_backward_pass_never_wait_for_the_device():
    rate = random_model(**EVERYTHING).bind(moving())
    with Operations() as counted:
        rate(torch.tensor(0.5), rate.start).sum().backward()
    assert counted.count > 0 and counted.waits == 0


@pytest.mark.slow
@pytest.mark.parametrize("side", [5, 6])  # A second size makes the compiler generalise.
def test_the_compiled_rate_gives_the_same_gradient(side):
    expected, found = (
        gradient(random_model({"method": "rk4", "compile": own}, name="latent_fen"), moving(side))
        for own in (False, True)
    )
    assert relative(found, expected) < 1e-4


def test_it_sees_which_values_were_filled():
    model, inputs = random_model(name="latent_fen"), moving()
    filled = replace(inputs, observed=inputs.frames > 0)
    assert relative(model(filled).values, model(inputs).values) > 1e-5
    new = LatentFEN(Shape(2, 2), ModelSettings(), SolverSettings())
    torch.testing.assert_close(new.bind(filled).start, new.bind(inputs).start)
