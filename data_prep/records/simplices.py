"""Measures of simplices. `points` is (node, space) and `cells` is (cell, vertex).

Triangles with three coordinates lie on a sphere about the origin.
"""

import math

import numpy as np

from data_prep.records import sphere

FLAT = 1e-9
"""A cell has no volume if its height is below this share of its longest edge."""


def coordinate_order(points: np.ndarray) -> np.ndarray:
    """Return the order of the points by x, then y, then z."""
    return np.lexsort(points.T[::-1])


def coordinate_rank(points: np.ndarray) -> np.ndarray:
    rank = np.empty(len(points), dtype=np.int64)
    rank[coordinate_order(points)] = np.arange(len(points))
    return rank


def on_sphere(points: np.ndarray, cells: np.ndarray) -> bool:
    return bool(points.shape[1] == cells.shape[1] == 3)


def volumes(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    if on_sphere(points, cells):
        return sphere.triangle_areas(points[cells])
    edges = points[cells[:, 1:]] - points[cells[:, :1]]
    return np.abs(np.linalg.det(edges)) / math.factorial(points.shape[1])


def edge_ends(points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return both ends of every edge, each (cell, edge, dim)."""
    first, second = np.triu_indices(cells.shape[1], 1)
    return points[cells[:, first]], points[cells[:, second]]


def has_volume(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    start, end = edge_ends(points, cells)
    longest = np.linalg.norm(end - start, axis=-1).max(axis=1)
    return volumes(points, cells) > FLAT * longest ** (cells.shape[1] - 1)


def face_angles(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return, in degrees, the least angle that an edge makes with the face opposite each vertex."""
    dim = cells.shape[1] - 1
    corners, volume = points[cells], volumes(points, cells)
    angles = np.empty(cells.shape)
    for vertex in range(dim + 1):
        face = np.delete(corners, vertex, axis=1)
        sides = face[:, 1:] - face[:, :1]
        area = np.sqrt(np.abs(np.linalg.det(sides @ sides.mT))) / math.factorial(dim - 1)
        longest = np.linalg.norm(face - corners[:, vertex, None], axis=-1).max(axis=1)
        angles[:, vertex] = np.arcsin(np.minimum(dim * volume / area / longest, 1))
    return np.degrees(angles)


def row_order(rows: np.ndarray) -> np.ndarray:
    """Return the order that sorts rows of node numbers. One key sorts faster than several."""
    count = int(rows.max(initial=0)) + 1
    keys = [rows[:, n] * count + rows[:, n + 1] for n in range(0, rows.shape[1] - 1, 2)]
    keys += [rows[:, -1]] if rows.shape[1] % 2 else []
    return np.lexsort(keys[::-1])


def neighbours(cells: np.ndarray) -> np.ndarray:
    """Return the cell across the face opposite each vertex, or -1 on the boundary."""
    size = cells.shape[1]
    faces = np.stack([np.delete(cells, vertex, axis=1) for vertex in range(size)], axis=1)
    faces = np.sort(faces.reshape(-1, size - 1).astype(np.int64, copy=False), axis=1)
    order = row_order(faces)
    shared = np.flatnonzero((faces[order[1:]] == faces[order[:-1]]).all(axis=1))
    across = np.full(len(faces), -1)
    across[order[shared]] = order[shared + 1] // size
    across[order[shared + 1]] = order[shared] // size
    return across.reshape(cells.shape)


def boundary_faces(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes of the boundary faces (face, dim), and the node opposite each."""
    cell, vertex = np.nonzero(neighbours(cells) < 0)
    size = cells.shape[1]
    others = (vertex[:, None] + np.arange(1, size)) % size
    return cells[cell[:, None], others], cells[cell, vertex]
