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
from fen_dist.solver import replay, runge_kutta
from fen_dist.solver.precision import autocast, current_precision
from fen_dist.solver.rate import Rate, total
from fen_dist.solver.recompute import evaluate, evaluate_compiled, recomputed
from fen_dist.solver.runge_kutta import TABLEAUS, SolverFailure, StepControl
from fen_dist.solver.settings import ADAPTIVE, TOLERANCE_FLOOR, SolverSettings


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

    function = _Counted(rate, settings, round(settings.max_evaluations * max(1.0, times[-1] / 10)))
    control = _step_control(inputs, settings, len(u0))
    adjoint = settings.gradient == "adjoint" and torch.is_grad_enabled()
    # Only training looks at the course of the hidden fields.
    kept = None if torch.is_grad_enabled() else len(inputs.state)
    with autocast(u0.device, "fp32"):
        if settings.method in TABLEAUS and not adjoint:
            tableau = TABLEAUS[settings.method]
            solution, rejected = runge_kutta.solve(function, u0, times, tableau, control, kept)
        else:
            differentiated = tuple(parameters) if adjoint else None
            solution = _by_torchdiffeq(function, u0, times, settings, control, differentiated)[
                :, :kept
            ]
            rejected = function.rejected_steps

    if (position == position[0]).all():
        values = solution[inputs.to_device(position[0], torch.int64)]
    else:
        rows = inputs.to_device(position.T, torch.int64)[:, inputs.window]
        values = solution.gather(0, rows.unsqueeze(1).expand(-1, solution.shape[1], -1))
    if rate.start is None or kept:
        return Forecast(values, function.evaluations, rejected)
    values, hidden = values.split([len(inputs.state), len(u0) - len(inputs.state)], dim=1)
    hidden = torch.cat([u0[None, len(inputs.state) :], hidden])
    return Forecast(values, function.evaluations, rejected, hidden)


def _step_control(inputs: Inputs, settings: SolverSettings, rows: int) -> StepControl:
    floor = TOLERANCE_FLOOR[current_precision(inputs.state.device)]
    rtol, atol = max(settings.rtol, floor), max(settings.atol, floor)
    # The usual guess costs an evaluation, and is 1e-6 for a new model, whose rate is 0.
    first_step = min(1.0, (max(rtol, atol) / 1e-4) ** 0.2)
    # A longer step could pass over a frame of the forcing.
    forced = inputs.forcing.shape[1] or inputs.prescribed is not None
    return StepControl(
        rtol, atol, _worst_window(inputs, rows), first_step, 1 if forced else math.inf
    )


def _by_torchdiffeq(
    function: "_Counted",
    u0: Tensor,
    times: np.ndarray,
    settings: SolverSettings,
    control: StepControl,
    adjoint_parameters: tuple[Tensor, ...] | None,
) -> Tensor:
    t = torch.tensor(times, dtype=torch.float64, device=u0.device)
    arguments: dict[str, Any] = {
        "method": settings.method,
        "rtol": control.rtol,
        "atol": control.atol,
    }
    options: dict[str, Any]
    if settings.method in ADAPTIVE:
        options = {"first_step": control.first_step, "max_step": control.max_step}
        arguments["options"] = {**options, "norm": control.norm, "step_t": t[-1:]}
    else:
        on_grid = np.allclose(times / settings.step_size, np.round(times / settings.step_size))
        options = {"step_size": settings.step_size, "interp": "linear" if on_grid else "cubic"}
        arguments["options"] = options
    solver = odeint
    if adjoint_parameters is not None:
        function.budget *= 1 + len(times)  # The backward solve restarts at every output.
        solver = partial(odeint_adjoint, adjoint_options=options, adjoint_params=adjoint_parameters)
    solution: Tensor = solver(
        _WithCallbacks(function) if settings.method in ADAPTIVE else function, u0, t, **arguments
    )
    return solution


def _worst_window(inputs: Inputs, rows: int) -> Callable[[Tensor], Tensor]:
    """The largest of the windows' RMS errors, so that each window meets the tolerance.

    It may overwrite its argument, which in both solvers is a quotient that is not used again.
    """
    entries = inputs.to_device(np.array(inputs.sizes) * rows)

    def norm(error: Tensor) -> Tensor:
        if len(entries) == 1:
            return error.detach().square_().mean().sqrt()
        squares = error.detach().square().sum(dim=0)
        by_window = torch.zeros_like(entries).scatter_add_(0, inputs.window, squares)
        return (by_window / entries).max().sqrt()

    return norm


def _evaluations_to_keep(rate: Rate, settings: SolverSettings) -> float:
    """How many evaluations keep their activations; later ones are redone in the backward pass."""
    if settings.gradient == "recompute":
        return 0
    if settings.gradient == "direct":
        return math.inf
    fit = (settings.memory_gb or 4) * 1e9 / max(sum(x.activation_bytes for x in rate.parts), 1)
    if settings.gradient == "adjoint":
        return math.inf if fit >= 1 else 0  # It holds one evaluation at a time.
    # Filling the memory with the first few evaluations of a solve would save next to no time.
    return fit if fit >= 16 else 0


class _Counted:
    """du/dt within a budget, with each part's gradient found in the way that the settings ask."""

    def __init__(self, rate: Rate, settings: SolverSettings, budget: int) -> None:
        self.rate, self.budget = rate, budget
        self.evaluations = self.rejected_steps = 0
        self.run = evaluate_compiled if settings.compile else evaluate
        self.kept = _evaluations_to_keep(rate, settings)
        recomputes = settings.gradient in ("auto", "recompute") or not torch.is_grad_enabled()
        self.may_replay = recomputes and not settings.compile and len(rate.parts) == 1
        self.replay: replay.Replay | None = None

    def __call__(self, t: Tensor, u: Tensor) -> Tensor:
        self.evaluations += 1
        if self.evaluations > self.budget:
            raise SolverFailure(f"The solver needed more than {self.budget:,} evaluations")
        t, run, parts = t.detach(), self.run, self.rate.parts
        if self.evaluations == 1 and self.may_replay and replay.pays(parts[0], u.device):
            self.replay = replay.Replay(parts[0], u)
        if self.replay:
            return self.rate.finish(t, u, self.replay(t, u))
        if torch.is_grad_enabled() and self.evaluations > self.kept:
            run = partial(recomputed, run)
        return self.rate.finish(t, u, total(run(part, t, u) for part in parts))


class _WithCallbacks:
    """Adds torchdiffeq's step callbacks, which come just before its bare assertions."""

    def __init__(self, function: _Counted) -> None:
        self.function = function

    def __call__(self, t: Tensor, u: Tensor) -> Tensor:
        return self.function(t, u)

    def callback_step(self, t: Tensor, u: Tensor | tuple[Tensor, ...], dt: Tensor) -> None:
        state = u if isinstance(u, Tensor) else torch.cat([x.flatten() for x in u])
        if not (t + dt > t) & state.detach().abs().max().isfinite():
            raise SolverFailure("The solution grew without bound")

    callback_step_adjoint = callback_step

    def callback_reject_step(self, t: Tensor, u: Tensor, dt: Tensor) -> None:
        self.function.rejected_steps += 1
