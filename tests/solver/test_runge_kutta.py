"""Our two methods beside torchdiffeq's and SciPy's, on a forced Van der Pol oscillator."""

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from torchdiffeq import odeint

from fen_dist.solver.runge_kutta import TABLEAUS, StepControl, solve

START = torch.tensor([1.0, 0.5], dtype=torch.float64)
TIMES = np.linspace(0, 6, 41)


def rate(t, u):
    return torch.stack([u[1], 2 * (1 - u[0] ** 2) * u[1] - u[0] + torch.sin(3 * t)])


def rms(error):
    return error.square().mean().sqrt()


@pytest.mark.parametrize("method", TABLEAUS)
@pytest.mark.parametrize("max_step", [np.inf, 0.2])
def test_it_takes_the_steps_of_torchdiffeq_and_has_its_gradient(method, max_step):
    start, ours, theirs = START.clone().requires_grad_(), [], []

    def noting(calls):
        return lambda t, u: (calls.append(float(t)), rate(t, u))[1]

    control = StepControl(1e-3, 1e-4, rms, 0.15, max_step)
    found, rejected = solve(noting(ours), start, TIMES, TABLEAUS[method], control)
    options = {"first_step": 0.15, "max_step": max_step, "step_t": TIMES[-1:]}
    expected = odeint(
        noting(theirs),
        start,
        torch.tensor(TIMES),
        rtol=1e-3,
        atol=1e-4,
        method=method,
        options=options,
    )
    assert ours == pytest.approx(theirs) and (rejected or max_step < 1)
    gradients = (torch.autograd.grad(x[-1].sum(), start) for x in (found, expected))
    torch.testing.assert_close(*gradients)
    compared = slice(None) if method == "dopri5" else -1
    torch.testing.assert_close(found[compared], expected[compared])


@pytest.mark.parametrize(("method", "scipys"), [("bosh3", "RK23"), ("dopri5", "RK45")])
def test_it_interpolates_within_a_step_as_scipy_does(method, scipys):
    loose = {"rtol": 1e3, "atol": 1e3, "first_step": 0.25, "max_step": 0.25}
    found, _ = solve(rate, START, TIMES, TABLEAUS[method], StepControl(norm=rms, **loose))
    expected = solve_ivp(
        lambda t, u: rate(torch.tensor(t, dtype=torch.float64), torch.tensor(u)),
        (0, 6),
        START,
        scipys,
        TIMES,
        **loose,
    )
    np.testing.assert_allclose(found, expected.y.T, atol=1e-10)
