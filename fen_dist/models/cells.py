"""What a term of the PDE gets to see."""

from dataclasses import dataclass

from torch import Tensor

from fen_dist.fem.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Site:
    """All about a block of cells that is constant over a solve."""

    mesh: Geometry
    length: Tensor
    """(cell,): the length in which velocities, fluxes and gradients are of order one."""
    velocity_unit: float | None
    """`model.velocity_unit`"""
    closed: Tensor
    """(space, vertex, cell): `Geometry.convergence`, with no flux through the boundary."""
    convergence: Tensor
    """The same, with the boundary that `model.boundary` names."""
    node_mean: Tensor
    """(feature, vertex, cell): each node's training mean."""
    static: Tensor
    """(static field, vertex, cell)"""


@dataclass(frozen=True, eq=False)
class Cells:
    """The standardised state on a block of cells, at one moment."""

    site: Site
    time: Tensor
    """A scalar: typical frame steps since the start frame."""
    values: Tensor
    """(feature, vertex, cell)"""
    gradient: Tensor
    """(feature, space, cell)"""
    forcing: Tensor
    """(forcing field, vertex, cell)"""
