"""Apply the recovered derivatives to fields shaped (node, field)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from fen_dist.fem.geometry import Geometry
from fen_dist.fem.recovery import stencils

ALL = slice(None)
NODES_IN_A_BLOCK = {"cpu": 4096, "cuda": 2**19}
"""On a CPU, about what its cache holds of a network's activations."""


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A sparse matrix that multiplies by `embedding_bag`, which on a CPU beats `sparse.mm`."""

    columns: Tensor
    starts: Tensor
    weights: Tensor
    width: int

    @classmethod
    def of(cls, matrix: sparse.csr_array, like: Tensor) -> Self:
        numbers = (torch.tensor(x.astype(np.int32)) for x in (matrix.indices, matrix.indptr[:-1]))
        columns, starts = (x.to(like.device) for x in numbers)
        return cls(columns, starts, torch.tensor(matrix.data).to(like), matrix.shape[1])

    @classmethod
    def block_diagonal(cls, blocks: Sequence[Self]) -> Self:
        columns, starts, width, entries = [], [], 0, 0
        for block in blocks:
            columns.append(block.columns + width)
            starts.append(block.starts + entries)
            width, entries = width + block.width, entries + len(block.columns)
        weights = torch.cat([block.weights for block in blocks])
        return cls(torch.cat(columns), torch.cat(starts), weights, width)

    @property
    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.columns, self.starts, self.weights


@dataclass(frozen=True, eq=False)
class Derivatives:
    """D z = (z, grad z, laplacian(z) / 2, local mean - z), in the unit `length`."""

    matrix: SparseRows
    transpose: SparseRows
    length: Tensor
    """(node, 1)"""
    grading: Tensor
    """(node, 1): see `Stencils`."""
    node_blocks = (ALL,)

    @classmethod
    def on(cls, meshes: Sequence[Geometry], resolution: float | None = None) -> "Derivatives":
        """Return the operator on these meshes side by side. Each keeps its own while it lives."""
        parts = [_on_one(mesh, resolution) for mesh in meshes]
        if len(parts) == 1:
            return parts[0]
        return cls(
            SparseRows.block_diagonal([part.matrix for part in parts]),
            SparseRows.block_diagonal([part.transpose for part in parts]),
            torch.cat([part.length for part in parts]),
            torch.cat([part.grading for part in parts]),
        )

    @staticmethod
    def blocks(directions: int) -> int:
        """How many times as many columns D z has as z."""
        return directions + 3

    def __call__(self, z: Tensor, nodes: slice = ALL) -> Tensor:
        """(node, field) in; (node, block * field) out, with the fields running fastest."""
        if not z.shape[1]:
            return z[nodes]
        result: Tensor = _Differentiate.apply(
            z.contiguous(), *self.matrix.tensors, *self.transpose.tensors
        )
        return result.view(len(z), -1)


class BlockDerivatives:
    """The same for a block of a large mesh's nodes at a time, and with no backward pass.

    It holds a third as much: no transpose, and each stencil's members once.
    """

    def __init__(self, mesh: Geometry, resolution: float | None) -> None:
        found, like = stencils(mesh, resolution), mesh.points
        self.members = torch.from_numpy(found.members).to(like.device)
        self.weights, self.length, self.grading = (
            torch.from_numpy(x).to(like)
            for x in (found.weights, found.length[:, None], found.grading[:, None])
        )
        size = NODES_IN_A_BLOCK[like.device.type]
        self.node_blocks = tuple(slice(n, n + size) for n in range(0, mesh.n_nodes, size))

    def __call__(self, z: Tensor, nodes: slice) -> Tensor:
        if not z.shape[1]:
            return z[nodes]
        weights = self.weights[nodes]
        columns = self.members[nodes, None].expand_as(weights).flatten(0, 1)
        rows = embedding_bag(columns, z, mode="sum", per_sample_weights=weights.flatten(0, 1))
        return torch.cat([z[nodes], rows.view(len(weights), -1)], dim=1)


def derivatives_on(
    meshes: Sequence[Geometry], resolution: float | None
) -> Derivatives | BlockDerivatives:
    """Return the operator that suits these meshes, and whether a gradient is being recorded."""
    mesh, *others = meshes
    is_small = mesh.n_nodes <= 2 * NODES_IN_A_BLOCK[mesh.points.device.type]
    if others or is_small or torch.is_grad_enabled():
        return Derivatives.on(meshes, resolution)
    ready = _READY_IN_BLOCKS.setdefault(mesh, {})
    if resolution not in ready:
        ready[resolution] = BlockDerivatives(mesh, resolution)
    return ready[resolution]


_READY: WeakKeyDictionary[Geometry, dict[float | None, Derivatives]] = WeakKeyDictionary()
_READY_IN_BLOCKS: WeakKeyDictionary[Geometry, dict[float | None, BlockDerivatives]] = (
    WeakKeyDictionary()
)


def _on_one(mesh: Geometry, resolution: float | None) -> Derivatives:
    ready = _READY.setdefault(mesh, {})
    if resolution not in ready:
        found, like = stencils(mesh, resolution), mesh.points
        rows = found.matrix
        # Putting z's own rows into the matrix saves a copy in each evaluation.
        count = mesh.n_nodes
        order = np.column_stack(
            [np.arange(count), np.arange(count, count + rows.shape[0]).reshape(count, -1)]
        )
        matrix = sparse.vstack([sparse.eye_array(count), rows], format="csr")[order.ravel()]
        ready[resolution] = Derivatives(
            SparseRows.of(matrix, like),
            SparseRows.of(matrix.T.tocsr(), like),
            torch.tensor(found.length[:, None]).to(like),
            torch.tensor(found.grading[:, None]).to(like),
        )
    return ready[resolution]


def _product(x: Tensor, columns: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(columns, x.detach(), starts, mode="sum", per_sample_weights=weights)


class _Differentiate(torch.autograd.Function):
    # The backward pass of `embedding_bag` would sort the columns in every call. The matrix and its
    # transpose come as plain tensors, since torch.compile cannot trace a record of them here.

    @staticmethod
    def forward(ctx: Any, z: Tensor, *matrices: Tensor) -> Tensor:
        ctx.save_for_backward(*matrices[3:])
        return _product(z, *matrices[:3])

    @staticmethod
    def backward(ctx: Any, *gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _product(gradient[0].contiguous(), *ctx.saved_tensors), *[None] * 6
