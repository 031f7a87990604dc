"""Derivatives at the nodes, recovered from the values on a patch of the mesh around each.

A patch's values are interpolated by a Gaussian kernel with a quadratic trend (universal kriging,
or RBF-FD), and the interpolant is differentiated. That is linear in the values, so all of it is
one sparse matrix. Unlike the gradient in a cell, it does not suffer from slivers.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from data_prep.records import shortest
from fen_dist.fem.geometry import Geometry, spacing
from fen_dist.fem.patches import adjacency, within_rings

RINGS = 3
PATCH_NODES = {1: 7, 2: 24, 3: 40}
"""The nearest nodes within the rings that make a patch, by the cells' dimension."""
WIDEST = {1: 8.0, 2: 3.0, 3: 1.5}
"""On a mesh finer than the resolution, patches widen by up to this factor."""
MOST_PATCH_NODES = 64
KERNEL_VARIANCE = 1.2**2
"""In squared node spacings."""
NUGGET = 0.02
"""The variance of the values' noise. It keeps nodes that lie close together from large weights."""
TREND_VARIANCES = (100.0, 1.0, 0.1)
"""The prior of the constant, the linear and the quadratic part."""
EVEN_SPACINGS = (0.6, 1.6)
"""Scattered points differ this much from their mean spacing. Beyond it, a mesh is graded."""
_NODES_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Stencils:
    """For each node: the gradient, half the Laplacian, and the local mean less its own value."""

    matrix: sparse.csr_array
    """(node * (space + 2), node). Derivatives are taken in the unit `length`."""
    length: np.ndarray
    """(node,): the resolution; on a graded mesh, a length that follows the grading."""
    grading: np.ndarray
    """(node,): the logarithm of `length` over the resolution."""


def stencils(mesh: Geometry, resolution: float | None = None) -> Stencils:
    """Work out the stencils for the node spacing `resolution`, by default the mesh's own."""
    points = mesh.points.T.double().cpu().numpy()
    neighbours = adjacency(mesh.cells.T.cpu().numpy(), mesh.n_nodes)
    own = float(spacing(mesh.share.double().mean() * len(mesh.cells), mesh.dimension))
    grading = _grading(mesh, neighbours, own)
    resolution = resolution or own
    widening = float(np.clip(round(resolution / own, 1), 1, WIDEST[mesh.dimension]))
    size = round(PATCH_NODES[mesh.dimension] * widening**mesh.dimension)
    # A kernel narrower than the mesh's spacing would take every value for noise.
    unit = max(resolution, own)
    axes = _tangents(mesh)

    blocks = []
    for nodes in np.array_split(np.arange(mesh.n_nodes), math.ceil(mesh.n_nodes / _NODES_AT_ONCE)):
        members, real = within_rings(neighbours, nodes, round(RINGS * widening))
        offsets = shortest(points[members] - points[nodes, None], mesh.period) @ axes[nodes]
        offsets /= unit * grading[nodes, None, None]
        patch = np.arange(len(nodes))[:, None], _nearest(offsets, real, size)
        weights = _weights(offsets[patch], real[patch])
        gradient = axes[nodes] @ weights[:, :-2] * (resolution / unit)
        weights = np.concatenate([gradient, weights[:, -2:] * (resolution / unit) ** 2], axis=1)
        blocks.append(_rows(weights * real[patch][:, None], members[patch], mesh.n_nodes))
    return Stencils(sparse.vstack(blocks, format="csr"), resolution * grading, np.log(grading))


def _grading(mesh: Geometry, neighbours: sparse.csr_array, own: float) -> np.ndarray:
    """Return each node's spacing over the mean one, leaving out what is mere scatter."""
    local = np.log(mesh.mass.double().cpu().numpy()) / mesh.dimension
    for _ in range(4):
        local = neighbours @ local / neighbours.sum(axis=1)
    ratio = np.exp(local) / own
    return np.asarray(ratio / ratio.clip(*EVEN_SPACINGS))


def _tangents(mesh: Geometry) -> np.ndarray:
    """Return (node, space, dimension): orthonormal axes along the mesh at each node."""
    space = len(mesh.points)
    if mesh.dimension == space:
        return np.broadcast_to(np.eye(space), (mesh.n_nodes, space, space))
    offsets = mesh.offsets.double().cpu().numpy()
    spread = np.zeros((mesh.n_nodes, space, space))
    np.add.at(spread, mesh.cells.cpu().numpy(), np.einsum("svc,tvc->cst", offsets, offsets))
    return np.asarray(np.linalg.eigh(spread).eigenvectors[..., -mesh.dimension :])


def _nearest(offsets: np.ndarray, real: np.ndarray, size: int) -> np.ndarray:
    """Return the places of the `size` nearest members, the node itself first, thinned if many."""
    # Rounding makes a grid's ties exact, so that they fall alike in any unit of length.
    distances = np.where(real, np.square(offsets).sum(axis=-1).round(3), np.inf)
    distances[real & ~offsets.any(axis=-1)] = -1
    nearest = distances.argsort(axis=1, kind="stable")[:, :size]
    return nearest[:, :: math.ceil(nearest.shape[1] / MOST_PATCH_NODES)]


def _weights(x: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Return (node, dimension + 2, member), for members at the offsets `x` (node, member, dim)."""
    dim, variance = x.shape[-1], KERNEL_VARIANCE
    constant, linear, quadratic = TREND_VARIANCES
    squares, products = np.square(x).sum(axis=-1, keepdims=True), x @ x.mT
    covariance = np.exp((2 * products - squares - squares.mT) / (2 * variance))
    covariance += constant + linear * products + quadratic / 4 * products**2
    covariance += np.eye(x.shape[1]) * np.where(real, NUGGET, 1e12)[:, None]

    # Each functional, applied to the covariance between the node and a member.
    kernel = np.exp(-squares / (2 * variance))
    gradient = x * (kernel / variance + linear)
    half_laplacian = (squares / variance - dim) * kernel / (2 * variance) + quadratic / 4 * squares
    blurred = (variance / (variance + 1)) ** (dim / 2) * np.exp(-squares / (2 * (variance + 1)))
    mean = blurred + constant + quadratic / 4 * squares
    return np.linalg.solve(covariance, np.concatenate([gradient, half_laplacian, mean], axis=-1)).mT


def _rows(weights: np.ndarray, members: np.ndarray, n_nodes: int) -> sparse.csr_array:
    """Return the matrix's rows, with the weight of the node itself such that each sums to zero."""
    weights[..., 0] -= weights.sum(axis=-1)
    columns = np.broadcast_to(members[:, None], weights.shape).ravel()
    starts = np.arange(0, weights.size + 1, members.shape[1])
    return sparse.csr_array((weights.ravel(), columns, starts), (len(starts) - 1, n_nodes))
