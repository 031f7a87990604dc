"""The sum of the cells' contributions at the nodes."""

from collections.abc import Callable

import torch
from torch import Tensor

from fen_dist.fem.geometry import Geometry

NodeSum = Callable[[Tensor], Tensor]
"""Maps rates (row, vertex or 1, cell) to (row, node): sum(share * rate) / mass at each node."""


def node_sum(mesh: Geometry, library: str = "torch") -> NodeSum:
    """Prepare the mass-weighted sum from the cells of `mesh` to its nodes."""
    nodes = mesh.cells.flatten()
    weights = mesh.share / mesh.mass[mesh.cells]
    add_up = (_by_segments if library == "torch_scatter" else _by_scatter)(nodes, mesh.n_nodes)
    return lambda rates: add_up((rates * weights).flatten(1))


def _by_scatter(nodes: Tensor, n_nodes: int) -> Callable[[Tensor], Tensor]:
    return lambda x: x.new_zeros(len(x), n_nodes).scatter_add_(1, nodes.expand_as(x), x)


def _by_segments(nodes: Tensor, n_nodes: int) -> Callable[[Tensor], Tensor]:
    """Sum in a fixed order, which the atomic adds of `scatter_add_` on a GPU do not."""
    from torch_scatter import segment_csr

    ordered, order = nodes.sort(stable=True)
    bounds = torch.searchsorted(ordered, torch.arange(n_nodes + 1, device=nodes.device))
    return lambda x: segment_csr(x.T[order], bounds).T
