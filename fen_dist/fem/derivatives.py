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
    def blocks(space: int) -> int:
        """How many times as many columns D z has as z."""
        return space + 3

    def __call__(self, z: Tensor) -> Tensor:
        """(node, field) in; (node, block * field) out, with the fields running fastest."""
        if not z.shape[1]:
            return z
        result: Tensor = _Differentiate.apply(
            z.contiguous(), *self.matrix.tensors, *self.transpose.tensors
        )
        return result.view(len(z), -1)


_READY: WeakKeyDictionary[Geometry, dict[float | None, Derivatives]] = WeakKeyDictionary()


def _on_one(mesh: Geometry, resolution: float | None) -> Derivatives:
    ready = _READY.setdefault(mesh, {})
    if resolution not in ready:
        found, like = stencils(mesh, resolution), mesh.points
        # Putting z's own rows into the matrix saves a copy in each evaluation.
        count = mesh.n_nodes
        order = np.column_stack(
            [np.arange(count), np.arange(count, count + found.matrix.shape[0]).reshape(count, -1)]
        )
        matrix = sparse.vstack([sparse.eye_array(count), found.matrix], format="csr")[order.ravel()]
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
