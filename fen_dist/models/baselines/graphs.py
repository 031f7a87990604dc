"""The baselines' graphs. No edge joins two windows."""

from itertools import permutations
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fen_dist.batch import Inputs
from fen_dist.fem.geometry import Geometry


def mesh_edges(mesh: Geometry) -> tuple[Tensor, Tensor]:
    """The receivers (sorted) and the senders of the mesh's edges, in both directions."""
    keys = torch.cat([i * mesh.n_nodes + j for i, j in permutations(mesh.cells, 2)]).unique()
    return keys // mesh.n_nodes, keys % mesh.n_nodes


def nearest_edges(inputs: Inputs, count: int) -> tuple[Tensor, Tensor]:
    """The receivers and the senders of edges to each node from its `count` nearest others."""
    from scipy.spatial import KDTree

    edges, first = [], 0
    for points in inputs.mesh.points.T.cpu().split(list(inputs.sizes)):
        candidates = min(len(points), 3 * count + 1)
        distance, other = KDTree(points.numpy()).query(points.numpy(), candidates)
        # A grid is full of ties. Node numbers break them, where rounding errors otherwise would.
        rank = np.cumsum(np.diff(distance, prepend=0) > 1e-3 * distance, axis=1)
        senders = np.take_along_axis(other, np.lexsort((other, rank)), 1)[:, 1 : count + 1]
        receivers = np.arange(len(points)).repeat(senders.shape[1])
        edges.append(first + np.stack([receivers, senders.ravel()]))
        first += len(points)
    joined = torch.from_numpy(np.concatenate(edges, axis=1)).to(inputs.window.device)
    return joined[0], joined[1]


class Transition:
    """The weighted mean over each node's senders: (node, ...) in and out."""

    def __init__(self, receivers: Tensor, senders: Tensor, weights: Tensor, nodes: int) -> None:
        weights = weights / weights.new_zeros(nodes).index_add_(0, receivers, weights)[receivers]
        self.matrix = _by_row(receivers, senders, weights, nodes)
        self.transposed = _by_row(senders, receivers, weights, nodes)

    def __call__(self, x: Tensor) -> Tensor:
        result: Tensor = _Product.apply(self, x.flatten(1))
        return result.view_as(x)


def _by_row(rows: Tensor, columns: Tensor, weights: Tensor, nodes: int) -> list[Tensor]:
    rows, order = rows.sort(stable=True)
    starts = torch.searchsorted(rows, torch.arange(nodes, device=rows.device))
    return [columns[order], starts, weights[order]]


def _multiply(matrix: list[Tensor], x: Tensor) -> Tensor:
    columns, starts, weights = matrix
    return nn.functional.embedding_bag(
        columns, x.detach().contiguous(), starts, mode="sum", per_sample_weights=weights.to(x.dtype)
    )


class _Product(torch.autograd.Function):
    # Torch's sparse product transposes the matrix in every backward pass, and lacks low precision.

    @staticmethod
    def forward(ctx: Any, transition: Transition, x: Tensor) -> Tensor:
        ctx.transition = transition
        return _multiply(transition.matrix, x)

    @staticmethod
    def backward(ctx: Any, *gradient: Tensor) -> tuple[None, Tensor]:
        return None, _multiply(ctx.transition.transposed, gradient[0])
