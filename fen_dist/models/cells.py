"""What a term of the PDE gets to see."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from fen_dist.batch import Inputs
from fen_dist.fem.geometry import Geometry
from fen_dist.models.settings import ModelSettings
from fen_dist.models.time_inputs import TimeInterpolant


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
    moments: Tensor
    """(2, feature + forcing field, 1, cell): see `Inputs`."""
    time_unit: float
    """That of the model's rates, in the data's time unit."""

    @classmethod
    def of(cls, mesh: Geometry, inputs: Inputs, settings: ModelSettings) -> Self:
        """Return the site on `mesh`, which is the inputs' own or a block of it."""
        window = inputs.window[mesh.cells[0]]
        own, wanted = (x[window] for x in inputs.spacings(settings.resolution))
        # A cell far thinner than its mesh's others gets a shorter length, or it would be stiff.
        thickness = mesh.hat_gradients.square().sum(dim=0).amax(dim=0).rsqrt()
        return cls(
            mesh=mesh,
            length=1.2 * wanted * (3 * thickness / own).clamp(max=1),
            velocity_unit=settings.velocity_unit,
            closed=mesh.convergence(open_boundary=False, open_cuts=False),
            convergence=mesh.convergence(open_boundary=settings.boundary == "open"),
            node_mean=mesh.gather(inputs.node_mean),
            static=mesh.gather(inputs.static),
            moments=inputs.to_device(inputs.moments).permute(1, 2, 0)[:, :, None, window],
            time_unit=inputs.time_step / inputs.rate_unit,
        )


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

    @classmethod
    def of(cls, site: Site, t: Tensor, u: Tensor, forcing: TimeInterpolant | None) -> Self:
        values = site.mesh.gather(u)
        known = site.mesh.gather(forcing(t)) if forcing else site.static[:0]
        return cls(site, t, values, site.mesh.gradient(values), known)

    @property
    def data_values(self) -> Tensor:
        """(feature, vertex, cell), in the data's units."""
        mean, std = self.site.moments[:, : len(self.values)]
        return mean + std * self.values

    @property
    def data_forcing(self) -> Tensor:
        """(forcing field, vertex, cell), in the data's units."""
        mean, std = self.site.moments[:, len(self.values) :]
        return mean + std * self.forcing

    def from_data_rates(self, rates: Tensor) -> Tensor:
        """Return a term's result for `rates` (feature, vertex, cell) in the data's units, per day
        for dated data and otherwise per the data's time unit."""
        return rates * self.site.time_unit / self.site.moments[1, : len(self.values)]
