"""What P1 elements need to know about a mesh of simplices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from data_prep.io.errors import require
from data_prep.records import Period, corners, neighbours, shortest, sphere

_PER_NODE = ("points", "mass")
_PER_CELL = (
    "cells",
    "share",
    "centres",
    "offsets",
    "hat_gradients",
    "normals",
    "faces_out",
    "faces_cut",
)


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
    faces_cut: Tensor
    """(vertex, cell): whether a patch ends there, though the domain goes on."""
    spacing: float
    """The mean node spacing. A patch has that of its whole mesh, and a union that of its first."""
    period: Period = ()

    @classmethod
    def from_mesh(
        cls,
        points: np.ndarray,
        cells: np.ndarray,
        period: Period = (),
        *,
        cut: np.ndarray | None = None,
        cell_volume: float | None = None,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
    ) -> Self:
        """Measure `points` (node, space) and `cells` (cell, vertex), in double precision.

        Triangles in 3-D lie on a sphere about the origin. Each has its own tangent plane, and the
        area of its piece of the sphere. A patch gives the nodes at its `cut`, and the whole mesh's
        mean `cell_volume`.
        """
        space = points.shape[1]
        require(
            cells.ndim == 2 and (cells.shape[1] == space + 1 or cells.shape[1] == space == 3),
            f"Points in {space}-D need cells of {space + 1} vertices, "
            f"but the cells are shaped {cells.shape}.",
        )
        n_vertices, flat = cells.shape[1], cells.shape[1] == space + 1
        vertices = corners(np.asarray(points, np.float64), cells, period)
        centres = vertices.mean(axis=1)
        edges = vertices[:, 1:] - vertices[:, :1]
        if flat:
            share = np.abs(np.linalg.det(edges)) / math.factorial(n_vertices)
        else:
            share = sphere.triangle_areas(vertices) / n_vertices
        require(share.min() > 0, f"Cell {share.argmin()} has no volume. Remove it from the mesh.")
        mass = np.bincount(cells.ravel(), share.repeat(n_vertices), len(points))
        require(mass.min() > 0, f"Node {mass.argmin()} is in no cell. Remove it from the mesh.")
        # Column k of the inverse is the gradient of vertex k + 1's hat; the hats sum to one.
        hats = np.linalg.inv(edges) if flat else edges.mT @ np.linalg.inv(edges @ edges.mT)
        hats = np.concatenate([-hats.sum(axis=2, keepdims=True), hats], axis=2)
        # The integral of a hat's gradient is that of the hat times the normal, over the boundary.
        pieces = (share[:, None, None] * hats).transpose(1, 0, 2).reshape(space, -1)
        normals = np.array([np.bincount(cells.ravel(), piece) for piece in pieces], np.float64)
        faces_out = neighbours(cells) < 0
        faces_cut = np.zeros_like(faces_out)
        if cut is not None:
            faces_cut = faces_out & (
                cut[cells].sum(1, keepdims=True) - cut[cells] == n_vertices - 1
            )
            faces_out, normals = faces_out & ~faces_cut, normals * ~cut
        # Inside a curved surface the same integral is not zero, but the mean curvature.
        normals *= (
            np.bincount(cells.ravel(), (faces_out.sum(1, keepdims=True) - faces_out).ravel()) > 0
        )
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
            offsets=tensor((vertices - centres[:, None]).T),
            hat_gradients=tensor(hats.transpose(1, 2, 0)),
            normals=tensor(normals[:, cells.T]),
            faces_out=tensor(faces_out.T, torch.bool),
            faces_cut=tensor(faces_cut.T, torch.bool),
            spacing=spacing(cell_volume or share.mean() * n_vertices, n_vertices - 1),
            period=period,
        )

    @classmethod
    def union(cls, meshes: Sequence[Self]) -> Self:
        """Put meshes side by side, with no cell between them."""
        if len(meshes) == 1:
            return meshes[0]
        firsts = np.cumsum([0, *(mesh.n_nodes for mesh in meshes[:-1])]).tolist()
        joined = {name: [vars(mesh)[name] for mesh in meshes] for name in (*_PER_NODE, *_PER_CELL)}
        joined["cells"] = [mesh.cells + first for mesh, first in zip(meshes, firsts, strict=True)]
        tensors = {name: torch.cat(parts, dim=-1) for name, parts in joined.items()}
        return cls(**tensors, spacing=meshes[0].spacing, period=meshes[0].period)

    @property
    def n_nodes(self) -> int:
        return self.points.shape[1]

    @property
    def n_cells(self) -> int:
        return self.cells.shape[1]

    @property
    def dimension(self) -> int:
        """That of the cells, which may be less than that of the space."""
        return len(self.cells) - 1

    @property
    def on_sphere(self) -> bool:
        return self.dimension < len(self.points)

    def blocks(self, count: int) -> list["Geometry"]:
        """Split the cells into `count` blocks. Each keeps all the nodes, and their full mass."""
        parts = {name: vars(self)[name].tensor_split(count, dim=-1) for name in _PER_CELL}
        return [
            replace(self, **{name: own[block].contiguous() for name, own in parts.items()})
            for block in range(count)
        ]

    def between(self, start: Tensor, end: Tensor) -> Tensor:
        """Return the shortest offsets (space, pair) from some nodes to others."""
        offsets = self.points[:, end] - self.points[:, start]
        if not self.period:
            return offsets
        return torch.from_numpy(shortest(offsets.T.cpu().numpy(), self.period).T).to(offsets)

    def gather(self, u: Tensor) -> Tensor:
        """Return the values at each cell's vertices: (row, node) in, (row, vertex, cell) out."""
        nodes = self.cells.view(1, -1).expand(len(u), -1)
        return u.gather(1, nodes).view(len(u), *self.cells.shape)

    def gradient(self, values: Tensor) -> Tensor:
        """Return grad(u) in each cell: (row, vertex, cell) in, (row, space, cell) out."""
        return (values.unsqueeze(1) * self.hat_gradients).sum(dim=2)

    def convergence(self, *, open_boundary: bool, open_cuts: bool = True) -> Tensor:
        """(space, vertex, cell): dotted with a flux q, it gives -div(q) at the vertices, weakly.

        Node i gains the integral of q . grad(hat_i), less that of hat_i q . n over open faces. For
        the face opposite vertex k, the latter is -volume * q . grad(hat_k) at each other vertex.
        """
        hats = self.hat_gradients
        outward = hats * (self.faces_out & open_boundary | self.faces_cut & open_cuts)
        return len(self.cells) * (hats + outward.sum(dim=1, keepdim=True) - outward)


def spacing(volume: float, dimension: int) -> float:
    """The side of the grid whose simplices have this volume."""
    return float((volume * math.factorial(dimension)) ** (1 / dimension))
