"""A trajectory's data at its own nodes, of which the mesh may have only some."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from data_prep.records import Domain, Mesh, Schema

if TYPE_CHECKING:
    from data_prep.store import StoredSources


@dataclass(frozen=True, eq=False)
class Source:
    domain: Domain
    usable: Callable[[], np.ndarray]
    """Returns which of its nodes are not land."""
    values: Callable[[slice], np.ndarray]
    """Returns the trajectory's frames at all nodes, shaped (frame, node, feature)."""
    held_out: np.ndarray | None = None
    """(node,): true at the stations of `data.hold_out`."""

    @classmethod
    def in_store(cls, sources: "StoredSources", index: int) -> Self:
        nodes, values = sources.nodes(index), partial(sources.values, index)
        return cls(nodes.domain, lambda: nodes.usable, values, sources.held_out(index))

    def nodes_of(self, mesh: Mesh, schema: Schema) -> Domain:
        """The mesh with the data's very coordinates, so that its nodes can select from the data."""
        domain = self.domain
        nodes, coordinates = (
            np.asarray(mesh.source_nodes),
            np.empty((len(mesh.points), len(domain.axes))),
        )
        if (absent := nodes < 0).any():
            coordinates[absent] = schema.unproject(mesh.points[absent])
        index = np.unravel_index(nodes[~absent], domain.shape)
        for number, axis in enumerate(domain.axes):
            coordinates[~absent, number] = domain.spread(axis, axis.values)[index]
        labels = domain.labels and tuple(domain.labels[n] if n >= 0 else "" for n in nodes)
        return schema.domain(coordinates, mesh.drawn_cells, labels)
