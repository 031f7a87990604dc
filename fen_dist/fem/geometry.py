"""What P1 elements need to know about a mesh of simplices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from data_prep.io.errors import require
from data_prep.records import neighbours


@dataclass(frozen=True, eq=False)
class Geometry:
    """A mesh, or a block of its cells. The last axis of every tensor runs over nodes or cells."""

    points: Tensor
    """(space, node)"""
    mass: Tensor
    """(node,): the lumped mass, which is each node's share of the domain."""
    cells: Tensor
    """(vertex, cell): node numbers."""
    share: Tensor
    """(cell,): the cell's volume over its number of vertices."""
    centres: Tensor
    """(space, cell)"""
    offsets: Tensor
    """(space, vertex, cell): from the cell's centre to each vertex."""
    hat_gradients: Tensor
    """(space, vertex, cell)"""
    normals: Tensor
    """(space, vertex, cell): the outward unit normal at a boundary node, and zero inside."""
    faces_out: Tensor
    """(vertex, cell): whether the face opposite the vertex lies on the boundary."""

    @classmethod
    def from_mesh(
        cls,
        points: np.ndarray,
        cells: np.ndarray,
        *,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
    ) -> Self:
        """Measure `points` (node, space) and `cells` (cell, vertex), in double precision."""
        n_vertices = points.shape[1] + 1
        require(
            cells.ndim == 2 and cells.shape[1] == n_vertices,
            f"Points in {points.shape[1]}-D need cells of {n_vertices} vertices, "
            f"but the cells are shaped {cells.shape}.",
        )
        corners = np.asarray(points, np.float64)[cells]
        centres = corners.mean(axis=1)
        edges = corners[:, 1:] - corners[:, :1]
        share = np.abs(np.linalg.det(edges)) / math.factorial(n_vertices)
        require(share.min() > 0, f"Cell {share.argmin()} has no volume. Remove it from the mesh.")
        mass = np.bincount(cells.ravel(), share.repeat(n_vertices), len(points))
        require(mass.min() > 0, f"Node {mass.argmin()} is in no cell. Remove it from the mesh.")
        # Column k of the inverse is the gradient of vertex k + 1's hat; the hats sum to one.
        hats = np.linalg.inv(edges)
        hats = np.concatenate([-hats.sum(axis=2, keepdims=True), hats], axis=2)
        # The integral of a hat's gradient is that of the hat times the normal, over the boundary.
        pieces = (share[:, None, None] * hats).transpose(1, 0, 2).reshape(n_vertices - 1, -1)
        normals = np.array([np.bincount(cells.ravel(), piece) for piece in pieces], np.float64)
        size = np.linalg.norm(normals, axis=0)
        normals = normals / np.where(
            size > 1e-9 * np.bincount(cells.ravel(), abs(pieces).sum(0)), size, np.inf
        )

        def tensor(array: np.ndarray, dtype: torch.dtype = dtype) -> Tensor:
            return torch.tensor(np.ascontiguousarray(array), dtype=dtype).to(device)

        return cls(
            points=tensor(points.T),
            mass=tensor(mass),
            cells=tensor(cells.T, torch.int64),
            share=tensor(share),
            centres=tensor(centres.T),
            offsets=tensor((corners - centres[:, None]).T),
            hat_gradients=tensor(hats.transpose(1, 2, 0)),
            normals=tensor(normals[:, cells.T]),
            faces_out=tensor(neighbours(cells).T < 0, torch.bool),
        )

    @classmethod
    def union(cls, meshes: Sequence[Self]) -> Self:
        """Put meshes side by side, with no cell between them."""
        if len(meshes) == 1:
            return meshes[0]
        firsts = np.cumsum([0, *(mesh.n_nodes for mesh in meshes[:-1])]).tolist()
        joined = {name: [vars(mesh)[name] for mesh in meshes] for name in vars(meshes[0])}
        joined["cells"] = [mesh.cells + first for mesh, first in zip(meshes, firsts, strict=True)]
        return cls(**{name: torch.cat(parts, dim=-1) for name, parts in joined.items()})

    @property
    def n_nodes(self) -> int:
        return self.points.shape[1]

    @property
    def n_cells(self) -> int:
        return self.cells.shape[1]

    def blocks(self, count: int) -> list["Geometry"]:
        """Split the cells into `count` blocks. Each keeps all the nodes, and their full mass."""
        per_cell = [x for name, x in vars(self).items() if name not in ("points", "mass")]
        return [
            Geometry(self.points, self.mass, *(part.contiguous() for part in parts))
            for parts in zip(*(x.tensor_split(count, dim=-1) for x in per_cell), strict=True)
        ]

    def gather(self, u: Tensor) -> Tensor:
        """Return the values at each cell's vertices: (row, node) in, (row, vertex, cell) out."""
        nodes = self.cells.view(1, -1).expand(len(u), -1)
        return u.gather(1, nodes).view(len(u), *self.cells.shape)

    def gradient(self, values: Tensor) -> Tensor:
        """Return grad(u) in each cell: (row, vertex, cell) in, (row, space, cell) out."""
        return (values.unsqueeze(1) * self.hat_gradients).sum(dim=2)

    def convergence(self, *, open_boundary: bool) -> Tensor:
        """(space, vertex, cell): dotted with a flux q, it gives -div(q) at the vertices, weakly.

        Node i gains the integral of q . grad(hat_i), less that of hat_i q . n over open faces. For
        the face opposite vertex k, the latter is -volume * q . grad(hat_k) at each other vertex.
        """
        hats = self.hat_gradients
        if open_boundary:
            outward = hats * self.faces_out
            hats = hats + outward.sum(dim=1, keepdim=True) - outward
        return len(self.cells) * hats


def spacing(volume: Tensor, space: int) -> Tensor:
    """The side of the grid whose simplices have this volume."""
    return (volume * math.factorial(space)) ** (1 / space)
