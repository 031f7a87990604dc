"""The terms of the PDE. Each turns a network's outputs into rates at the cells' vertices.

Outputs are shaped (feature, output, cell), and rates (feature, vertex or 1, cell). The constants
make a new network's steps small, and an output of order one a large effect.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from fen_dist.batch import Shape
from fen_dist.models.cells import Cells, Site
from fen_dist.models.settings import TERMS

GAIN = 0.3
LIMITER_SLACK = 4.0
"""Large enough that the limiter leaves a linear field alone on a mesh of fair quality."""


def free_form_rate(rates: Tensor, cells: Cells) -> Tensor:
    """The network gives the rate at each vertex itself."""
    return rates


def transport_rate(velocity: Tensor, cells: Cells) -> Tensor:
    """Return -v . grad(u), which is the same at all of a cell's vertices."""
    return -(velocity * cells.gradient).sum(dim=1, keepdim=True)


def transport_velocity(outputs: Tensor, cells: Cells) -> Tensor:
    return outputs * unit if (unit := cells.site.velocity_unit) else outputs


def source_rate(outputs: Tensor, _: Cells | Site) -> Tensor:
    """One rate for the whole cell."""
    return GAIN * outputs


def advection_velocity(outputs: Tensor, cells: Cells) -> Tensor:
    return GAIN * cells.site.length * outputs


def advection_rate(outputs: Tensor, cells: Cells) -> Tensor:
    """Return transport's rate, then how far it may fall and how far it may rise, stacked.

    What flows in through the boundary has the boundary's value: du/dn = 0 there.
    A vertex may move towards its cell's extremes only as fast as the flow crosses the cell.
    """
    velocity, u, mesh = advection_velocity(outputs, cells), cells.values, cells.site.mesh
    crossings = (
        LIMITER_SLACK / 2 * _dot(velocity, mesh.hat_gradients).abs().sum(dim=1, keepdim=True)
    )
    floor, ceiling = u.amin(dim=1, keepdim=True), u.amax(dim=1, keepdim=True)
    inflow = _dot(velocity, mesh.normals).clamp(max=0)
    rate = transport_rate(velocity, cells) + inflow * _dot(cells.gradient, mesh.normals)
    return torch.cat([rate, crossings * (floor - u), crossings * (ceiling - u)])


def limited_advection(sums: Tensor) -> Tensor:
    """Keep a local maximum from rising and a local minimum from falling, at an inflow too."""
    rate, least, most = sums.chunk(3)
    return rate.clamp(least, most)


def diffusivity(outputs: Tensor, cells: Cells) -> Tensor:
    return cells.site.length.square() / len(cells.site.mesh.cells) * softplus(3 * outputs - 4)


def diffusion_rate(outputs: Tensor, cells: Cells) -> Tensor:
    """Return div(D grad(u)) with D >= 0, and no flux through the boundary."""
    return _dot(-diffusivity(outputs, cells) * cells.gradient, cells.site.closed)


def relaxation_rate(outputs: Tensor, cells: Cells) -> Tensor:
    """Return -k (u - the node's training mean) with k >= 0."""
    return 0.2 * softplus(2 * outputs - 2) * (cells.site.node_mean - cells.values)


def flux_rate(outputs: Tensor, site: Site) -> Tensor:
    """Return -div(q)."""
    return _dot(GAIN * site.length / len(site.mesh.cells) * outputs, site.convergence)


def _dot(vectors: Tensor, at_vertices: Tensor) -> Tensor:
    """(feature, space, cell) with (space, vertex, cell) gives (feature, vertex, cell)."""
    return (vectors.unsqueeze(2) * at_vertices).sum(dim=1)


@dataclass(frozen=True)
class StateTerm:
    """Its network reads the evolving state, at every evaluation."""

    outputs: Callable[[Shape], int]
    """How many outputs it needs for each feature."""
    rate: Callable[[Tensor, Cells], Tensor]
    velocity: Callable[[Tensor, Cells], Tensor] | None = None
    limiter: Callable[[Tensor], Tensor] | None = None
    """Maps the sums of `rate` at the nodes, which are then three times as many rows, to a rate."""


@dataclass(frozen=True)
class MemoryTerm:
    """Its network reads the context frames, once. With no feedback it cannot be unstable."""

    outputs: Callable[[Shape], int]
    rate: Callable[[Tensor, Site], Tensor]
    """Linear in the outputs."""


free_form = StateTerm(lambda shape: shape.vertices, free_form_rate)
transport = StateTerm(
    lambda shape: shape.space,
    lambda outputs, cells: transport_rate(transport_velocity(outputs, cells), cells),
    transport_velocity,
)
source = StateTerm(lambda _: 1, source_rate)
advection = StateTerm(
    lambda shape: shape.space, advection_rate, advection_velocity, limited_advection
)
diffusion = StateTerm(lambda _: 1, diffusion_rate)
relaxation = StateTerm(lambda _: 1, relaxation_rate)
trend = MemoryTerm(lambda _: 1, source_rate)
flux = MemoryTerm(lambda shape: shape.space, flux_rate)

STATE_TERMS = {x: term for x in TERMS if isinstance(term := globals()[x], StateTerm)}
MEMORY_TERMS = {x: term for x in TERMS if isinstance(term := globals()[x], MemoryTerm)}
