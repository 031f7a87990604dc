"""SOAP (Vyas and others, 2024): Adam in the eigenbasis of Shampoo's preconditioner."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

DECAY = 0.95
"""Of all running means."""
REFRESH_STEPS = 10
LARGEST_STEP = 10.0
"""Just after the basis turns, a direction's second moment can be far too small."""


class Soap(torch.optim.Optimizer):
    """Matrices are rotated; other parameters get plain Adam. All state is held in tensors."""

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    state = self.state[parameter]
                    state.update({} if state else _first_state(parameter))
                    parameter.sub_(_direction(parameter.grad, state), alpha=group["lr"])


def _first_state(parameter: Tensor) -> dict[str, Tensor]:
    state = {"step": torch.zeros(()), "mean": 0 * parameter, "square": 0 * parameter}
    for axis, size in enumerate(parameter.shape if parameter.ndim == 2 else ()):
        state[f"basis{axis}"] = torch.eye(size).to(parameter)
        state[f"gram{axis}"] = parameter.new_zeros(size, size)
    return state


def _direction(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    step = int(state["step"].add_(1))
    mean = state["mean"].lerp_(gradient, 1 - DECAY)
    if gradient.ndim != 2:
        return _adam(mean, gradient, state["square"], step)
    left, right = state["basis0"], state["basis1"]
    rotated = _adam(left.T @ mean @ right, left.T @ gradient @ right, state["square"], step)
    state["gram0"].addmm_(gradient, gradient.T, beta=DECAY)
    state["gram1"].addmm_(gradient.T, gradient, beta=DECAY)
    if step % REFRESH_STEPS == 3:
        _refresh(state)
    return left @ rotated @ right.T


def _adam(mean: Tensor, gradient: Tensor, square: Tensor, step: int) -> Tensor:
    square.lerp_(gradient.square(), 1 - DECAY)
    spread = (square * (1 - DECAY**step)).sqrt_().add_(1e-9)
    return (mean / spread).clamp_(-LARGEST_STEP, LARGEST_STEP)


def _refresh(state: dict[str, Tensor]) -> None:
    """Turn each basis by a step of the power iteration; the second moments follow its order."""
    for axis in range(2):
        gram, basis = state[f"gram{axis}"], state[f"basis{axis}"]
        turned = gram / (gram.trace() + 1e-30) @ basis + 1e-7 * basis
        order = (basis * turned).sum(dim=0).argsort(descending=True, stable=True)
        state[f"basis{axis}"] = torch.linalg.qr(turned[:, order]).Q.contiguous()
        state["square"] = state["square"].index_select(axis, order)
