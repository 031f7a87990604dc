"""du/dt as a model hands it to the solver."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class RatePart:
    """The share of du/dt that comes from one block of the mesh."""

    rate: Callable[[Tensor, Tensor], Tensor]
    """Maps the time (a scalar) and the state (feature, node) to sums at the nodes (row, node)."""
    weights: Sequence[Tensor] = ()
    """Every other tensor that `rate` reads and that needs a gradient. None derives from another."""
    activation_bytes: int = 0
    """About how much autograd keeps for one call."""
    replayable: bool = False
    """Whether `rate` launches the same kernels in every call, and never waits for the device."""


@dataclass(frozen=True, eq=False)
class Rate:
    """du/dt for one batch: a sum of parts, so that the backward pass can redo one at a time."""

    parts: Sequence[RatePart]
    finish: Callable[[Tensor, Tensor, Tensor], Tensor]
    """Maps the time, the state and the sum of the parts to du/dt. It runs no network."""
    start: Tensor | None = None
    """(row, node): the start frame and, below it, hidden fields that evolve with it."""

    def __call__(self, t: Tensor, u: Tensor) -> Tensor:
        return self.finish(t, u, total(part.rate(t, u) for part in self.parts))

    def seeing(self, state: Callable[[Tensor, Tensor], Tensor]) -> "Rate":
        """The same rate, evaluated at `state(t, u)` in place of `u`."""

        def moved(part: RatePart) -> RatePart:
            return replace(part, rate=lambda t, u: part.rate(t, state(t, u)))

        parts = [moved(part) for part in self.parts]
        return Rate(parts, lambda t, u, sums: self.finish(t, state(t, u), sums), self.start)


def total(tensors: Iterable[Tensor]) -> Tensor:
    """Like `sum`, without adding the first tensor to zero."""
    return reduce(torch.add, tensors)
