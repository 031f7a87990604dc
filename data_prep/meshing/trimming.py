"""Find the cells that leave the domain: over land on a grid, or over a hole in a given mesh."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation, binary_erosion
from scipy.spatial import KDTree

from data_prep.records import Period, periodic, simplices, sphere
from data_prep.records.locating import CellLocator

_MAX_PROBES = 512
_AT_A_POLE = 1.0
"""In metres: the copies of a pole lie this close."""


@dataclass(frozen=True)
class Outline:
    """The edge of a domain."""

    marks: np.ndarray
    """(mark, dim): points just outside, all along the edge."""
    spacing: np.ndarray
    """(mark,): the source's resolution at each mark."""
    outside: Callable[[np.ndarray], np.ndarray]
    """Tells which of some points (probe, dim) lie outside."""

    def repeated(self, period: Period, middle: np.ndarray) -> "Outline":
        """Return the edge of a periodic domain, which lies about `middle`, and of its copies."""

        def outside(probes: np.ndarray) -> np.ndarray:
            return self.outside(middle + periodic.shortest(probes - middle, period))

        real, shifts = outside(self.marks), periodic.shifts(period)
        marks = np.concatenate(self.marks[real] + shifts[:, None])
        return Outline(marks, np.tile(self.spacing[real], len(shifts)), outside)


def grid_boundary(points: np.ndarray, sea: np.ndarray) -> np.ndarray:
    """Return (node,): the `sea` (*shape) of a grid (*shape, space) beside land or on its edge."""
    inland = binary_erosion(_with_ring(points, sea)[1])[(slice(1, -1),) * sea.ndim]
    return np.asarray(sea & ~inland).ravel()


def _with_ring(points: np.ndarray, sea: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put a ring of land around a grid, which keeps cells out of the bays of a curved one.

    On the sphere, the ring may lie across a pole or on the grid's far side. It then is what lies
    there.
    """
    widths = [(1, 1)] * sea.ndim + [(0, 0)]
    wider = np.pad(points, widths, mode="reflect", reflect_type="odd")
    wider_sea = np.pad(sea, 1)
    if points.shape[-1] > sea.ndim:
        ring = ~np.pad(np.ones_like(sea), 1) & np.isfinite(wider).all(axis=-1)
        edge = np.pad(points, widths, mode="edge")[ring]
        wider[ring] = sphere.unit(wider[ring]) * np.linalg.norm(edge, axis=1, keepdims=True)
        known = np.isfinite(points).all(axis=-1)
        distance, nearest = KDTree(points[known], balanced_tree=False).query(wider[ring])
        step = np.linalg.norm(wider[ring] - edge, axis=1)
        wider_sea[ring] = sea[known][nearest] & (distance <= 0.75 * step + _AT_A_POLE)
    return wider, wider_sea


def grid_outline(points: np.ndarray, sea: np.ndarray) -> Outline | None:
    """Return a grid's coast, if it has one, from `points` (*shape, space) and `sea` (*shape)."""
    points, sea = _with_ring(points, sea)
    if sea.all():
        return None
    radius = np.nanmax(np.linalg.norm(points, axis=-1)) if points.shape[-1] > sea.ndim else None
    around = np.ones((3,) * sea.ndim, dtype=bool)
    marks = points[~sea & binary_dilation(sea, around) & np.isfinite(points).all(axis=-1)]
    land, shore = KDTree(marks), KDTree(points[sea & binary_dilation(~sea, around)])
    spacing = shore.query(marks)[0]

    def outside(probes: np.ndarray) -> np.ndarray:
        probes = probes if radius is None else radius * sphere.unit(probes)
        # The margin keeps the diagonal past a corner of land, where the distances tie.
        return np.asarray(land.query(probes)[0] < 0.9 * shore.query(probes)[0])

    # Where a grid closes on itself, the ring lies on its own far side.
    real = spacing > 0.05 * np.median(spacing)
    return Outline(marks[real], spacing[real], outside)


def mesh_outline(points: np.ndarray, cells: np.ndarray) -> Outline:
    """Return the boundary of a given mesh, holes included."""
    locator = CellLocator(points, cells, slack=0.05)

    def outside(probes: np.ndarray) -> np.ndarray:
        return np.bincount(locator.pairs(probes)[0], minlength=len(probes)) == 0

    faces, opposite = simplices.boundary_faces(cells)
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

    # Each test sees only the cells that the cheaper ones before it have left.
    kept[coastal] = ~outline.outside(centre[coastal])
    coastal = coastal[kept[coastal]]
    pairs = np.column_stack(np.triu_indices(cells.shape[1], 1))
    ends = np.sort(cells[coastal][:, pairs], axis=-1).reshape(-1, 2)
    _, first, edge = np.unique(ends @ [len(points), 1], return_index=True, return_inverse=True)
    leaves = _edges_leave(points[ends[first]], outline, tree)
    kept[coastal] = ~leaves[edge].reshape(-1, len(pairs)).any(axis=1)
    coastal = coastal[kept[coastal]]
    with_marks = CellLocator(points, cells[coastal], slack=1e-9).pairs(outline.marks)[1]
    kept[coastal[with_marks]] = False
    return cells[kept]


def _edges_leave(ends: np.ndarray, outline: Outline, tree: KDTree) -> np.ndarray:
    """Probe the edges (edge, 2, dim) at half the source's resolution."""
    start, along = ends[:, 0], ends[:, 1] - ends[:, 0]
    step = outline.spacing[tree.query(ends.mean(axis=1))[1]] / 2
    count = np.clip(np.ceil(np.linalg.norm(along, axis=1) / step), 1, _MAX_PROBES).astype(np.int64)
    edge = np.arange(len(count)).repeat(count)
    share = (np.arange(len(edge)) - (np.cumsum(count) - count)[edge] + 1) / (count[edge] + 1)
    outside = outline.outside(start[edge] + share[:, None] * along[edge])
    return np.bincount(edge[outside], minlength=len(ends)) > 0
