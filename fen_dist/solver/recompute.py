"""Evaluations of du/dt that keep only the state, and run again in the backward pass."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from fen_dist.solver.rate import RatePart

Evaluate = Callable[[RatePart, Tensor, Tensor], Tensor]


def evaluate(part: RatePart, t: Tensor, u: Tensor) -> Tensor:
    return part.rate(t, u)


def evaluate_compiled(part: RatePart, t: Tensor, u: Tensor) -> Tensor:
    return _compiled()(part, t, u.contiguous())


@cache
def _compiled() -> Evaluate:
    return torch.compile(evaluate)


def recomputed(run: Evaluate, part: RatePart, t: Tensor, u: Tensor) -> Tensor:
    """Return `run(part, t, u)`, keeping none of its activations."""
    weights = [weight for weight in part.weights if weight.requires_grad]
    result: Tensor = _Recomputed.apply(run, part, t, u, *weights)
    return result


class _Recomputed(torch.autograd.Function):
    # Unlike torch.utils.checkpoint, this builds no graph in the forward pass.

    @staticmethod
    def forward(
        ctx: Any, run: Evaluate, part: RatePart, t: Tensor, u: Tensor, *weights: Tensor
    ) -> Tensor:
        ctx.run, ctx.part, ctx.weights = run, part, weights
        ctx.save_for_backward(t, u)
        return run(part, t, u.detach())

    @staticmethod
    def backward(ctx: Any, *grad_rate: Tensor) -> tuple[Tensor | None, ...]:
        t, u = ctx.saved_tensors
        u = u.detach().requires_grad_()
        with torch.enable_grad():
            rate = ctx.run(ctx.part, t, u)
        grads = torch.autograd.grad(rate, [u, *ctx.weights], grad_rate, allow_unused=True)
        return None, None, None, *grads
