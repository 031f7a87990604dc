"""The two adaptive methods that every run uses, with the step size kept on the host.

They take the steps that torchdiffeq takes, and are tested against it and against SciPy. Its loop
holds each scalar in a tensor: that took a third of a training step on a GPU, and a fifth on a CPU.
Its bosh3 also interpolates only to first order within a step, and a step spans several frames.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

SAFETY, LEAST_FACTOR, MOST_FACTOR = 0.9, 0.2, 10.0
_NODES_AT_ONCE = 2**17


class SolverFailure(Exception):
    """A forecast diverged, or ran out of its budget of evaluations."""


@dataclass(frozen=True)
class Tableau:
    """An embedded method whose last stage is the solution, and the next step's first stage."""

    order: int
    stages: Sequence[Sequence[float]]
    """Each later stage's weights of the rates before it."""
    error: Sequence[float]
    middle: Sequence[float] | None = None
    """The weights of the step's midpoint, for a quartic interpolant. Without, it is cubic."""

    def dense(self, x: np.ndarray) -> np.ndarray:
        """Return (share, rate): the weights that give the solution at these shares of a step."""
        x, end = x[:, None], np.append(self.stages[-1], 0)
        first, last = np.eye(len(end))[[0, -1]]
        hermite = x**2 * (3 - 2 * x) * end + x * (1 - x) * ((1 - x) * first - x * last)
        if self.middle is None:
            return np.asarray(hermite)
        missed = np.array(self.middle) - end / 2 - (first - last) / 8
        return np.asarray(hermite + 16 * (x * (1 - x)) ** 2 * missed)


TABLEAUS = {
    # Bogacki and Shampine (1989).
    "bosh3": Tableau(
        order=3,
        stages=[[1 / 2], [0, 3 / 4], [2 / 9, 1 / 3, 4 / 9]],
        error=[-5 / 72, 1 / 12, 1 / 9, -1 / 8],
    ),
    # Dormand and Prince (1980), with the error estimate and the midpoint of Shampine (1986).
    "dopri5": Tableau(
        order=5,
        stages=[
            [1 / 5],
            [3 / 40, 9 / 40],
            [44 / 45, -56 / 15, 32 / 9],
            [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
            [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
            [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
        ],
        error=[71 / 86400, 0, -142 / 50085, 71 / 2880, -5751 / 169600, 44 / 1575, -1 / 60],
        middle=[
            6025192743 / 60171106304,
            0,
            51252292925 / 130801643196,
            -2691868925 / 90256659456,
            187940372067 / 3189068634112,
            -1776094331 / 39487288512,
            11237099 / 470086768,
        ],
    ),
}


@dataclass(frozen=True)
class StepControl:
    rtol: float
    atol: float
    norm: Callable[[Tensor], Tensor]
    first_step: float
    max_step: float = math.inf

    @torch.no_grad()
    def ratio(self, error: Tensor, before: Tensor, after: Tensor) -> float:
        """Divide `error` by the tolerance, return its norm: a step's one wait for the device."""
        parts = (x.split(_NODES_AT_ONCE, dim=-1) for x in (error, before, after))
        for own, start, end in zip(*parts, strict=True):
            own.div_(self.atol + self.rtol * start.abs().maximum(end.abs()))
        return float(self.norm(error))

    def next_step(self, step: float, ratio: float, order: int) -> float:
        factor = SAFETY / ratio ** (1 / order) if ratio else MOST_FACTOR
        factor = min(max(factor, 1 if ratio < 1 else LEAST_FACTOR), MOST_FACTOR)
        return min(step * factor, self.max_step)


def solve(
    rate: Callable[[Tensor, Tensor], Tensor],
    u: Tensor,
    times: np.ndarray,
    tableau: Tableau,
    control: StepControl,
    rows: int | None = None,
) -> tuple[Tensor, int]:
    """Return the solution at `times`, from `u` at the first; and the number of rejected steps.

    With `rows`, only so many of the solution's are kept.
    """
    t, last, step, rejected = float(times[0]), float(times[-1]), control.first_step, 0
    solution, rates = [u[None, :rows].clone()], [rate(u.new_full((), t), u)]
    while t < last:
        end = min(t + step, last)
        step = end - t
        for weights in tableau.stages:
            stage = _advanced(u, step, weights, rates)
            rates.append(rate(u.new_full((), t + step * sum(weights)), stage))
        with torch.no_grad():
            ratio = control.ratio(_advanced(u.new_zeros(()), step, tableau.error, rates), u, stage)
        if ratio <= 1:
            if len(passed := times[(times > t) & (times <= end)]):
                mixing = step * tableau.dense((passed - t) / step)
                solution.append(_between(u, mixing, rates, rows))
            t, u, rates = end, stage, rates[-1:]
        elif math.isnan(ratio) or step < 10 * math.ulp(t):
            raise SolverFailure("The solution grew without bound")
        else:
            rates, rejected = rates[:1], rejected + 1
        step = control.next_step(step, ratio, tableau.order)
    return torch.cat(solution), rejected


def _advanced(u: Tensor, step: float, weights: Sequence[float], rates: list[Tensor]) -> Tensor:
    (first, rate), *others = (pair for pair in zip(weights, rates, strict=True) if pair[0])
    u = u.add(rate, alpha=step * first)
    for weight, rate in others:
        u.add_(rate, alpha=step * weight)
    return u


def _between(u: Tensor, weights: np.ndarray, rates: list[Tensor], rows: int | None) -> Tensor:
    if rows is not None:
        u, rates = u[:rows], [rate[:rows] for rate in rates]
    mixing = torch.tensor(weights, dtype=u.dtype).to(u.device, non_blocking=True)
    return u + torch.tensordot(mixing, torch.stack(rates), dims=1)
