"""Split polygons and polyhedra into simplices, and carry data from cells and faces to nodes."""

from functools import cache

import numpy as np
from scipy import sparse

from data_prep.io.errors import require
from data_prep.records import simplices

# The faces of each solid, by its number of vertices, in VTK's numbering.
_FACES: dict[int, list[tuple[int, ...]]] = {
    5: [(0, 1, 2, 3), (0, 1, 4), (1, 2, 4), (2, 3, 4), (3, 0, 4)],
    6: [(0, 1, 2), (3, 4, 5), (0, 1, 4, 3), (1, 2, 5, 4), (2, 0, 3, 5)],
    8: [(0, 1, 2, 3), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)],
}


def split(points: np.ndarray, blocks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return simplices for blocks of cells (cell, vertex), and the cell that each came from."""
    dim = points.shape[1]
    rank = cache(lambda: simplices.coordinate_rank(points))
    cells, parents, first = [], [], 0
    for block in blocks:
        block = block.astype(np.int64)
        if block.shape[1] == dim + 1:
            pieces, parent = block, np.arange(len(block))
        elif dim == 2:
            pieces = _split_polygons(points, rank(), block).reshape(-1, 3)
            parent = np.arange(len(block)).repeat(block.shape[1] - 2)
        else:
            pieces, parent = _split_solids(rank(), block)
        cells.append(pieces)
        parents.append(parent + first)
        first += len(block)
    return np.concatenate(cells), np.concatenate(parents)


def cell_weights(
    points: np.ndarray, cells: np.ndarray, parents: np.ndarray, count: int
) -> sparse.csr_array:
    """Return (node, given cell): each of the `count` given cells' volume, at its nodes."""
    volume = np.bincount(parents, simplices.volumes(points, cells), count)
    entries = np.ones(cells.size), (cells.ravel(), parents.repeat(cells.shape[1]))
    weights = sparse.csr_array(entries, shape=(len(points), len(volume)))
    weights.data = volume[weights.indices]
    return weights


def average_to_nodes(weights: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """Average cell values (cell, ...) over the cells at each node that have one."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(weights @ np.where(known, values, 0) / (weights @ known.astype(float)))


def _fan(polygons: np.ndarray, apex: np.ndarray) -> np.ndarray:
    """Return triangles (polygon, triangle, 3) that all meet at each polygon's vertex `apex`."""
    size = polygons.shape[1]
    turned = np.take_along_axis(polygons, (apex[:, None] + np.arange(size)) % size, axis=1)
    return turned[:, [[0, vertex, vertex + 1] for vertex in range(1, size - 1)]]


def _split_polygons(points: np.ndarray, rank: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    """Fan from the lowest vertex whose triangles all keep the polygon's orientation."""
    score = rank[polygons]
    for apex in range(polygons.shape[1]):
        corners = points[_fan(polygons, np.full(len(polygons), apex))]
        area = np.linalg.det(corners[..., 1:, :] - corners[..., :1, :])
        folded = (area * area.sum(axis=1, keepdims=True) <= 0).any(axis=1)
        score[folded, apex] += len(points)
    return _fan(polygons, score.argmin(axis=1))


def _split_solids(rank: np.ndarray, solids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join each solid's lowest vertex to the faces that it is not on.

    Every face is cut from its own lowest vertex, so two solids cut the face they share alike.
    """
    apex = solids[np.arange(len(solids)), rank[solids].argmin(axis=1)]
    tetrahedra, parents = [], []
    for face in _FACES[solids.shape[1]]:
        facing = np.flatnonzero((solids[:, face] != apex[:, None]).all(axis=1))
        polygons = solids[facing][:, face]
        triangles = _fan(polygons, rank[polygons].argmin(axis=1)).reshape(-1, 3)
        parent = facing.repeat(len(face) - 2)
        tetrahedra.append(np.column_stack([apex[parent], triangles]))
        parents.append(parent)
    return np.concatenate(tetrahedra), np.concatenate(parents)


def spanned_axes(points: np.ndarray, dim: int, path: str) -> list[int]:
    """Return the columns of `points` in which a mesh of `dim`-dimensional cells lies."""
    extent = np.array([np.ptp(axis) for axis in points.T])
    axes = np.flatnonzero(extent > 1e-9 * extent.max())
    require(
        len(axes) == dim,
        f"{path} has {dim}-D cells whose points vary in {len(axes)} coordinates. Curved surfaces "
        "and networks of lines are not supported: give a flat mesh or a volume.",
    )
    return list(axes)


def between(values: np.ndarray, axis: int, positions: np.ndarray) -> np.ndarray:
    """Interpolate along an axis at fractional indices. At an end or a coast, one side counts."""
    positions = positions.clip(0, values.shape[axis] - 1)
    low, high = (values.take(x(positions).astype(np.int64), axis) for x in (np.floor, np.ceil))
    share = np.expand_dims(positions % 1, tuple(range(1, values.ndim - axis))).astype(np.float32)
    return np.where(np.isnan(low), high, np.where(np.isnan(high), low, low + share * (high - low)))


def split_polyhedra(
    points: np.ndarray, sizes: np.ndarray, corners: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Split like `_split_solids`. A face has `sizes` of the `corners`, and one of `owners`."""
    rank, starts = simplices.coordinate_rank(points), np.cumsum(sizes) - sizes
    lowest = np.full(owners.max() + 1, len(points))
    np.minimum.at(lowest, owners.repeat(sizes), rank[corners])
    by_rank = np.argsort(rank)
    tetrahedra, parents = [], []
    for size in np.unique(sizes):
        polygons, owner = (
            corners[starts[sizes == size, None] + np.arange(size)],
            owners[sizes == size],
        )
        facing = rank[polygons].min(axis=1) > lowest[owner]
        triangles = _fan(polygons[facing], rank[polygons[facing]].argmin(axis=1)).reshape(-1, 3)
        parents.append(owner[facing].repeat(size - 2))
        tetrahedra.append(np.column_stack([by_rank[lowest[parents[-1]]], triangles]))
    return np.concatenate(tetrahedra), np.concatenate(parents)
