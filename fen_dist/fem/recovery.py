"""Derivatives at the nodes, recovered from the values on a stencil around each.

A stencil's values are interpolated by a Gaussian kernel with a quadratic trend (universal kriging,
or RBF-FD), and the interpolant is differentiated. That is linear in the values, so all of it is
one sparse matrix. Unlike the gradient in a cell, it does not suffer from slivers.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from data_prep.records import shortest, sphere
from fen_dist.fem.geometry import Geometry
from fen_dist.fem.rings import adjacency, within_rings

RINGS = 3
STENCIL_NODES = {1: 7, 2: 24, 3: 40}
"""The nearest nodes within the rings that make a stencil, by the cells' dimension."""
WIDEST = {1: 8.0, 2: 3.0, 3: 1.5}
"""On a mesh finer than the resolution, stencils widen by up to this factor."""
MOST_STENCIL_NODES = 64
KERNEL_VARIANCE = 1.2**2
"""In squared node spacings."""
NUGGET = 0.02
"""The variance of the values' noise. It keeps nodes that lie close together from large weights."""
TREND_VARIANCES = (100.0, 1.0, 0.1)
"""The prior of the constant, the linear and the quadratic part. It makes a unit slope come out as
0.99. With a looser one, features a few nodes wide move less exactly, and forecasts are worse."""
EVEN_SPACINGS = (0.6, 1.6)
"""Scattered points differ this much from their mean spacing. Beyond it, a mesh is graded."""
_NODES_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Stencils:
    """For each node: the gradient, half the Laplacian, and the local mean less its own value."""

    members: np.ndarray
    """(node, member): the node itself, and then its nearest."""
    weights: np.ndarray
    """(node, direction + 2, member). Derivatives are taken in the unit `length`. The directions
    are the axes or, on the sphere, those of `sphere.smooth_components`."""
    length: np.ndarray
    """(node,): the resolution; on a graded mesh, a length that follows the grading."""
    grading: np.ndarray
    """(node,): the logarithm of `length` over the resolution."""

    @property
    def matrix(self) -> sparse.csr_array:
        """(node * (direction + 2), node)"""
        columns = np.broadcast_to(self.members[:, None], self.weights.shape).flatten()
        starts = np.arange(0, columns.size + 1, self.members.shape[1])
        shape = len(starts) - 1, len(self.members)
        matrix = sparse.csr_array((self.weights.flatten(), columns, starts), shape)
        matrix.eliminate_zeros()
        return matrix


def stencils(mesh: Geometry, resolution: float | None = None) -> Stencils:
    """Work out the stencils for the node spacing `resolution`, by default the mesh's own."""
    points = mesh.points.T.double().cpu().numpy()
    neighbours = adjacency(mesh.cells.T.cpu().numpy(), mesh.n_nodes)
    own, grading = mesh.spacing, _grading(mesh, neighbours)
    resolution = resolution or own
    widening = float(np.clip(round(resolution / own, 1), 1, WIDEST[mesh.dimension]))
    size = round(STENCIL_NODES[mesh.dimension] * widening**mesh.dimension)
    # A kernel narrower than the mesh's spacing would take every value for noise.
    unit = max(resolution, own)

    directions = sphere.DIRECTIONS if mesh.on_sphere else mesh.dimension
    all_members = np.zeros((mesh.n_nodes, min(size, MOST_STENCIL_NODES)), np.int32)
    shape = mesh.n_nodes, directions + 2, all_members.shape[1]
    all_weights = np.zeros(shape, np.float64 if mesh.points.element_size() == 8 else np.float32)
    for nodes in np.array_split(np.arange(mesh.n_nodes), math.ceil(mesh.n_nodes / _NODES_AT_ONCE)):
        members, real = within_rings(neighbours, nodes, round(RINGS * widening))
        if mesh.on_sphere:
            offsets = sphere.offsets(points[nodes], points[members])
        else:
            offsets = shortest(points[members] - points[nodes, None], mesh.period)
        offsets /= unit * grading[nodes, None, None]
        near = np.arange(len(nodes))[:, None], _nearest(offsets, real, size)
        weights = _weights(offsets[near], real[near])
        gradient = weights[:, :-2] * (resolution / unit)
        if mesh.on_sphere:
            gradient = sphere.smooth_components(points[nodes]) @ gradient
        weights = np.concatenate([gradient, weights[:, -2:] * (resolution / unit) ** 2], axis=1)
        weights *= real[near][:, None]
        weights[..., 0] -= weights.sum(axis=-1)  # A constant then has no derivative.
        count = weights.shape[-1]
        all_members[nodes, :count], all_weights[nodes, :, :count] = members[near], weights
    return Stencils(all_members, all_weights, resolution * grading, np.log(grading))


def _grading(mesh: Geometry, neighbours: sparse.csr_array) -> np.ndarray:
    """Return each node's spacing over the mean one, leaving out what is mere scatter."""
    local = np.log(mesh.mass.double().cpu().numpy()) / mesh.dimension
    for _ in range(4):
        local = neighbours @ local / neighbours.sum(axis=1)
    ratio = np.exp(local) / mesh.spacing
    return np.asarray(ratio / ratio.clip(*EVEN_SPACINGS))


def _nearest(offsets: np.ndarray, real: np.ndarray, size: int) -> np.ndarray:
    """Return the places of the `size` nearest members, the node itself first, thinned if many."""
    # Rounding makes a grid's ties exact, so that they fall alike in any unit of length.
    distances = np.where(real, np.square(offsets).sum(axis=-1).round(3), np.inf)
    distances[real & ~offsets.any(axis=-1)] = -1
    nearest = distances.argsort(axis=1, kind="stable")[:, :size]
    return nearest[:, :: math.ceil(nearest.shape[1] / MOST_STENCIL_NODES)]


def _weights(x: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Return (node, dimension + 2, member), for members at the offsets `x` (node, member, dim)."""
    dim, variance = x.shape[-1], KERNEL_VARIANCE
    constant, linear, quadratic = TREND_VARIANCES
    squares, products = np.square(x).sum(axis=-1, keepdims=True), x @ x.mT
    # In place, since these passes over (node, member, member) take most of the time.
    exponents = products - squares / 2
    exponents -= squares.mT / 2
    covariance = torch.from_numpy(exponents).div_(variance).exp_().numpy()
    covariance += constant
    products *= linear + quadratic / 4 * products
    covariance += products
    np.einsum("nii->ni", covariance)[:] += np.where(real, NUGGET, 1e12)
    # Each functional, applied to the covariance between the node and a member.
    kernel = np.exp(-squares / (2 * variance))
    gradient = x * (kernel / variance + linear)
    half_laplacian = (squares / variance - dim) * kernel / (2 * variance) + quadratic / 4 * squares
    blurred = (variance / (variance + 1)) ** (dim / 2) * np.exp(-squares / (2 * (variance + 1)))
    mean = blurred + constant + quadratic / 4 * squares
    return np.linalg.solve(covariance, np.concatenate([gradient, half_laplacian, mean], axis=-1)).mT
