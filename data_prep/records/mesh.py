"""A mesh, and how its nodes are chosen from the source's."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from data_prep.io.formats import digest
from data_prep.records import periodic, simplices

DEFAULT_NODES = {
    "grid": {"store": 2_000, "forecast": 5_000},
    "stations": {"store": 2_000, "forecast": 50_000},
    "mesh": {"store": 50_000, "forecast": 500_000},
}
"""The most nodes that each kind of source keeps by default. One forecast can afford more."""


@dataclass(frozen=True, eq=False)
class Mesh:
    """Simplices in 1, 2 or 3 dimensions, in an order that does not depend on the source's."""

    points: np.ndarray
    """(node, space) float64. Longitudes and latitudes are projected, or put on the sphere."""
    cells: np.ndarray
    """(cell, dim + 1) int64."""
    fixed: np.ndarray
    """(node, feature) bool: the value is prescribed."""
    node_mean: np.ndarray
    """(node, feature) float64, over the training split; NaN where it has no value."""
    node_std: np.ndarray
    source_nodes: np.ndarray | None = None
    """(node,) int64: each node's place among the source's nodes (`Domain.coordinates`)."""
    period: periodic.Period = field(default=(), kw_only=True)
    by_area: bool = field(default=False, kw_only=True)

    @property
    def on_sphere(self) -> bool:
        return simplices.on_sphere(self.points, self.cells)

    @cached_property
    def weights(self) -> np.ndarray:
        """(node,): how much each counts in losses and scores. Their mean is one."""
        if not self.by_area:
            return np.ones(len(self.points))
        shares = simplices.volumes(self.points, self.cells).repeat(self.cells.shape[1])
        areas = np.bincount(self.cells.ravel(), shares)
        return np.asarray(areas / areas.mean())

    @property
    def unrolled(self) -> tuple[np.ndarray, np.ndarray]:
        """Points and cells that can be measured: on a periodic mesh, each cell has its own."""
        if not self.period:
            return self.points, self.cells
        corners = periodic.corners(self.points, self.cells, self.period)
        return np.concatenate(corners), np.arange(self.cells.size).reshape(self.cells.shape)

    @property
    def drawn_cells(self) -> np.ndarray:
        """The cells that cross no seam. The others would be drawn across the whole domain."""
        return self.cells[~periodic.crosses_seam(self.points, self.cells, self.period).any(axis=1)]


@dataclass(frozen=True)
class NodeChoice:
    """How a level's nodes are chosen."""

    nodes: int | float
    """A count, or a share of the usable nodes."""
    sampler: str = "farthest"
    seed: int = 0
    hold_out: float | tuple[str, ...] = ()
    """Stations that are left out: a share of them, or their names."""

    @property
    def name(self) -> str:
        if self.hold_out:
            return (
                f"{replace(self, hold_out=()).name}-without-{digest(self.hold_out, self.seed)[:6]}"
            )
        if isinstance(self.nodes, float) and self.nodes == 1:
            return "all"
        plain = (self.sampler, self.seed) == ("farthest", 0)
        return str(self.nodes) if plain else f"{self.nodes}-{self.sampler}-{self.seed}"

    def count(self, usable: int) -> int:
        """Return how many of the `usable` nodes are taken."""
        wanted = max(round(self.nodes * usable), 1) if isinstance(self.nodes, float) else self.nodes
        return min(wanted, usable)
