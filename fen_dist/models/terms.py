"""The terms of the PDE. Each turns a network's outputs into rates at a cell's vertices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from fen_dist.fem.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Cells:
    """The state on a block of cells, at one moment."""

    mesh: Geometry
    values: Tensor
    """(feature, vertex, cell)"""

    @property
    def gradient(self) -> Tensor:
        """(feature, space, cell)"""
        return self.mesh.gradient(self.values)


@dataclass(frozen=True)
class Term:
    outputs: Callable[[int], int]
    """How many outputs it needs for each feature, given the dimension of space."""
    rate: Callable[[Tensor, Cells], Tensor]
    """Maps those outputs (feature, output, cell) to rates (feature, vertex or 1, cell)."""


def free_form_rate(rates: Tensor, cells: Cells) -> Tensor:
    """The network gives the rate at each vertex itself."""
    return rates


def transport_rate(velocity: Tensor, cells: Cells) -> Tensor:
    """Return -v . grad(u), which is the same at all of a cell's vertices."""
    return -(velocity * cells.gradient).sum(dim=1, keepdim=True)


TERMS = {
    "free_form": Term(lambda space: space + 1, free_form_rate),
    "transport": Term(lambda space: space, transport_rate),
}
