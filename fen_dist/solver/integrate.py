"""One solve for a whole batch of windows."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchdiffeq import odeint, odeint_adjoint

from fen_dist.batch import Forecast, Inputs
from fen_dist.solver.precision import autocast, current_precision
from fen_dist.solver.rate import Rate, total
from fen_dist.solver.recompute import evaluate, evaluate_compiled, recomputed
from fen_dist.solver.settings import ADAPTIVE, TOLERANCE_FLOOR, SolverSettings


class SolverFailure(Exception):
    """A forecast diverged, or ran out of its budget of evaluations."""


def for_evaluation(settings: SolverSettings) -> SolverSettings:
    """The solver of every reported score, whatever the model was trained with."""
    tolerance = settings.evaluation_tolerance
    return replace(settings, method="dopri5", rtol=tolerance, atol=tolerance)


def integrate(
    rate: Rate, inputs: Inputs, settings: SolverSettings, parameters: Iterable[Tensor] = ()
) -> Forecast:
    """Solve du/dt = rate(t, u) from the start frame to each window's lead times.

    `parameters` are the model's own (leaf) parameters, which the adjoint method needs.
    """
    u0 = inputs.state if rate.start is None else rate.start
    # Rounding merges lead times that differ only because frame times are floats.
    grid, position = np.unique(inputs.lead_times.round(6), return_inverse=True)
    times = np.union1d(0.0, grid)
    position = position.reshape(inputs.lead_times.shape) + len(times) - len(grid)

    floor = TOLERANCE_FLOOR[current_precision(u0.device)]
    t = inputs.to_device(times, torch.float64)
    budget = round(settings.max_evaluations * max(1.0, times[-1] / 10))
    arguments: dict[str, Any] = {
        "method": settings.method,
        "rtol": max(settings.rtol, floor),
        "atol": max(settings.atol, floor),
    }
    function: _Counted
    options: dict[str, Any]
    if settings.method in ADAPTIVE:
        function = _Adaptive(rate, settings, budget)
        # torchdiffeq's own guess costs an evaluation, and is 1e-6 for a new model, whose rate is 0.
        options = {"first_step": min(1.0, (max(settings.rtol, settings.atol, floor) / 1e-4) ** 0.2)}
        if inputs.forcing.shape[1] or inputs.prescribed is not None:
            options["max_step"] = 1.0  # A longer step could pass over a frame of the forcing.
        arguments["options"] = {**options, "norm": _worst_window(inputs, len(u0)), "step_t": t[-1:]}
    else:
        function = _Counted(rate, settings, budget)
        on_grid = np.allclose(times / settings.step_size, np.round(times / settings.step_size))
        options = {"step_size": settings.step_size, "interp": "linear" if on_grid else "cubic"}
        arguments["options"] = options

    with autocast(u0.device, "fp32"):
        if settings.gradient == "adjoint" and torch.is_grad_enabled():
            function.budget *= 1 + len(times)  # The backward solve restarts at every output.
            arguments |= {"adjoint_options": options, "adjoint_params": tuple(parameters)}
            solution = odeint_adjoint(function, u0, t, **arguments)
        else:
            solution = odeint(function, u0, t, **arguments)

    rows = inputs.to_device(position.T, torch.int64)[:, inputs.window]
    values, hidden = solution.gather(0, rows.unsqueeze(1).expand(-1, len(u0), -1)), None
    if rate.start is not None:
        features = len(inputs.state)
        values, hidden = values[:, :features], torch.cat([u0[None], values])[:, features:]
    return Forecast(values, function.evaluations, function.rejected_steps, hidden)


def _worst_window(inputs: Inputs, rows: int) -> Callable[[Tensor], Tensor]:
    """The largest of the windows' RMS errors, so that each window meets the tolerance."""
    entries = inputs.to_device(np.array(inputs.sizes) * rows)

    def norm(error: Tensor) -> Tensor:
        squares = error.detach().square().sum(dim=0)
        by_window = torch.zeros_like(entries).scatter_add_(0, inputs.window, squares)
        return (by_window / entries).max().sqrt()

    return norm


def _evaluations_to_keep(rate: Rate, settings: SolverSettings) -> float:
    """How many evaluations keep their activations; later ones are redone in the backward pass."""
    if settings.compile or settings.gradient == "recompute":
        return 0
    if settings.gradient == "direct":
        return math.inf
    fit = (settings.memory_gb or 4) * 1e9 / max(sum(x.activation_bytes for x in rate.parts), 1)
    if settings.gradient == "adjoint":
        return math.inf if fit >= 1 else 0  # It holds one evaluation at a time.
    # Filling the memory with the first few evaluations of a solve would save next to no time.
    return fit if fit >= 16 else 0


class _Counted:
    """du/dt within a budget. torchdiffeq's own step cap starts afresh at every output time."""

    def __init__(self, rate: Rate, settings: SolverSettings, budget: int) -> None:
        self.rate, self.budget = rate, budget
        self.evaluations = self.rejected_steps = 0
        self.run = evaluate_compiled if settings.compile else evaluate
        self.kept = _evaluations_to_keep(rate, settings)

    def __call__(self, t: Tensor, u: Tensor) -> Tensor:
        self.evaluations += 1
        if self.evaluations > self.budget:
            raise SolverFailure(f"The solver needed more than {self.budget:,} evaluations")
        t, run = t.detach(), self.run
        if torch.is_grad_enabled() and self.evaluations > self.kept:
            run = partial(recomputed, run)
        return self.rate.finish(t, u, total(run(part, t, u) for part in self.rate.parts))


class _Adaptive(_Counted):
    """Adds torchdiffeq's step callbacks, which come just before its bare assertions."""

    def callback_step(self, t: Tensor, u: Tensor | tuple[Tensor, ...], dt: Tensor) -> None:
        state = u if isinstance(u, Tensor) else torch.cat([x.flatten() for x in u])
        if not (t + dt > t) & state.detach().abs().max().isfinite():
            raise SolverFailure("The solution grew without bound")

    callback_step_adjoint = callback_step

    def callback_reject_step(self, t: Tensor, u: Tensor, dt: Tensor) -> None:
        self.rejected_steps += 1
