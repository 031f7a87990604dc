"""Find the cells that leave the domain: over land on a grid, or over a hole in a given mesh."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.spatial import KDTree

from data_prep.meshing import geometry

_BLOCK = 2_000
_MAX_PROBES = 512


@dataclass(frozen=True)
class Outline:
    """The edge of a domain."""

    marks: np.ndarray
    """(mark, dim): points just outside, all along the edge."""
    spacing: np.ndarray
    """(mark,): the source's resolution at each mark."""
    outside: Callable[[np.ndarray], np.ndarray]
    """Tells which of some points (probe, dim) lie outside."""


def grid_outline(points: np.ndarray, sea: np.ndarray) -> Outline:
    """Return the coast of a grid, from `points` (*shape, dim) and `sea` (*shape)."""
    # A ring of land around the grid keeps cells out of the bays of a curved one.
    points = np.pad(points, [(1, 1)] * sea.ndim + [(0, 0)], mode="reflect", reflect_type="odd")
    sea = np.pad(sea, 1)
    around = np.ones((3,) * sea.ndim, dtype=bool)
    marks = points[~sea & binary_dilation(sea, around) & np.isfinite(points).all(axis=-1)]
    land, shore = KDTree(marks), KDTree(points[sea & binary_dilation(~sea, around)])
    spacing = shore.query(marks)[0]

    def outside(probes: np.ndarray) -> np.ndarray:
        # The margin keeps the diagonal past a corner of land, where the distances tie.
        return np.asarray(land.query(probes)[0] < 0.9 * shore.query(probes)[0])

    # Where a grid closes on itself, the ring lies on its own far side.
    real = spacing > 0.05 * np.median(spacing)
    return Outline(marks[real], spacing[real], outside)


def mesh_outline(points: np.ndarray, cells: np.ndarray) -> Outline:
    """Return the boundary of a given mesh, holes included."""
    corners = points[cells]
    tree = KDTree(corners.mean(axis=1))

    def outside(probes: np.ndarray) -> np.ndarray:
        lost = np.arange(len(probes))
        for first, last in ((1, 4), (5, 16), (17, 64)):
            ranks = range(first, min(last, len(cells)) + 1)
            if not len(lost) or not ranks:
                break
            near = tree.query(probes[lost], list(ranks))[1]
            depth = geometry.depth_inside(corners[near.ravel()], probes[lost].repeat(len(ranks), 0))
            lost = lost[depth.reshape(near.shape).max(axis=1) < -0.05]
        return np.isin(np.arange(len(probes)), lost)

    faces, opposite = geometry.boundary_faces(cells)
    middle = points[faces].mean(axis=1)
    inward = points[opposite] - middle
    size = np.linalg.norm(points[faces] - points[opposite, None], axis=-1).max(axis=1)
    return Outline(middle - 0.2 * inward, size, outside)


def trim(points: np.ndarray, cells: np.ndarray, outline: Outline) -> np.ndarray:
    """Return the cells that neither reach outside nor enclose an island."""
    if not len(outline.marks):
        return cells
    corners = points[cells]
    centre = corners.mean(axis=1)
    radius = np.linalg.norm(corners - centre[:, None], axis=-1).max(axis=1)
    tree = KDTree(outline.marks)
    distance, mark = tree.query(centre)
    coastal = np.flatnonzero(distance <= radius + 2 * outline.spacing[mark])
    kept = np.ones(len(cells), dtype=bool)
    for block in np.array_split(coastal, len(coastal) // _BLOCK + 1) if len(coastal) else []:
        start, end = geometry.edge_ends(points, cells[block])
        leaves = _edges_leave(start, end, outline.spacing[mark[block]] / 2, outline)
        kept[block] = ~(leaves | outline.outside(centre[block]))
        block = block[kept[block]]
        near = tree.query_ball_point(centre[block], radius[block])
        cell = block.repeat([len(marks) for marks in near])
        marks = outline.marks[np.fromiter(chain.from_iterable(near), dtype=np.int64)]
        kept[cell[geometry.depth_inside(corners[cell], marks) > -1e-9]] = False
    return cells[kept]


def _edges_leave(
    start: np.ndarray, end: np.ndarray, step: np.ndarray, outline: Outline
) -> np.ndarray:
    """Probe the edges (cell, edge, dim) at least every `step` (cell,)."""
    length = np.linalg.norm(end - start, axis=-1)
    count = np.clip(np.ceil(length / step[:, None]), 1, _MAX_PROBES).astype(np.int64).ravel()
    edge = np.arange(len(count)).repeat(count)
    along = (np.arange(len(edge)) - (np.cumsum(count) - count)[edge] + 1) / (count[edge] + 1)
    start, end = (ends.reshape(len(count), -1)[edge] for ends in (start, end))
    outside = outline.outside(start + along[:, None] * (end - start))
    return np.bincount(edge[outside] // length.shape[1], minlength=len(length)) > 0
