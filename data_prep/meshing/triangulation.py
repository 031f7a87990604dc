"""Delaunay meshes that do not depend on how the points are numbered."""

import numpy as np
from scipy.spatial import ConvexHull, Delaunay

from data_prep.io.errors import require
from data_prep.records import Period, periodic, simplices, sphere

SLIVER_DEGREES = 10.0

# On a regular grid every square ties for its diagonal, and in 3-D the ties give flat tetrahedra.
# A tiny irrational shear breaks all ties the same way.
_SHEAR = np.eye(3) - 1e-5 * np.sqrt([[0, 2, 3], [2, 0, 5], [3, 5, 0]])


def triangulate(points: np.ndarray) -> np.ndarray:
    """Return the cells (cell, dim + 1) of distinct points (node, dim), without boundary slivers."""
    points = np.asarray(points, dtype=np.float64)
    require(
        points.ndim == 2 and 1 <= points.shape[1] <= 3 and np.isfinite(points).all(),
        f"Points must be finite and shaped (node, 1, 2 or 3), but have shape {points.shape}.",
    )
    order = simplices.coordinate_order(points)
    ordered = points[order]
    cells = peel_slivers(ordered, delaunay(ordered))
    unused = len(points) - len(np.unique(cells))
    require(not unused, f"{unused} of the points repeat another one, or nearly so. Remove them.")
    return order[order_cells(ordered, cells)]


def delaunay(points: np.ndarray) -> np.ndarray:
    """Return the Delaunay cells that have volume, for points sorted by their coordinates."""
    count, dim = points.shape
    check_spread(points)
    if dim == 1:
        cells = np.column_stack([np.arange(count - 1), np.arange(1, count)])
    else:
        unit = (points - points.mean(axis=0)) / np.ptp(points, axis=0).max()
        cells = Delaunay(unit @ _SHEAR[:dim, :dim]).simplices.astype(np.int64)
    return cells[simplices.has_volume(points, cells)]


def delaunay_on_sphere(points: np.ndarray) -> np.ndarray:
    """Return the faces of the convex hull that have the centre behind them."""
    check_spread(sphere.to_degrees(points))
    # With the centre among the points, a regional or coplanar set has a hull too.
    hull = ConvexHull(np.vstack([sphere.unit(points @ _SHEAR), np.zeros(3)]))
    cells = hull.simplices[hull.equations[:, 3] < -1e-3].astype(np.int64)
    return cells[simplices.has_volume(points, cells)]


def check_spread(points: np.ndarray) -> None:
    """Refuse points that span fewer dimensions than they have coordinates."""
    count, dim = points.shape
    require(
        count > dim,
        f"A {dim}-D mesh needs at least {dim + 1} distinct points, but there are only {count}.",
    )
    extent = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    spanned = int((extent > 1e-7 * extent[0]).sum())
    require(
        spanned == dim,
        f"All {count:,} points lie {('at one place', 'on a line', 'in a plane', '')[spanned]}, so "
        f"they form no {dim}-D mesh. Name only the coordinates that they span in data.coordinates.",
    )


def peel_slivers(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Remove cells with one boundary face and a small angle at it, until none is left."""
    if points.shape[1] == 1 or not len(cells):
        return cells
    angles = simplices.face_angles(points, cells)
    # On a strongly stretched grid every cell is thin, and peeling would eat the whole mesh.
    thin = angles < min(SLIVER_DEGREES, 0.75 * np.median(angles.min(axis=1)))
    across = simplices.neighbours(cells)
    uses = np.bincount(cells.ravel())
    kept = np.ones(len(cells) + 1, dtype=bool)
    kept[-1] = False  # what a boundary face's neighbour, -1, looks up
    front = np.flatnonzero(((across < 0) & thin).any(axis=1))
    # Taking cells in an order set by geometry keeps the result independent of Qhull's order.
    stack = front[np.lexsort(np.sort(cells[front], axis=1).T)].tolist()
    while stack:
        cell = stack.pop()
        exposed = ~kept[across[cell]]
        if kept[cell] and exposed.sum() == 1 and thin[cell, exposed].any():
            if uses[cells[cell]].min() == 1:
                continue
            kept[cell] = False
            uses[cells[cell]] -= 1
            by_vertex = across[cell, np.argsort(cells[cell])]
            stack.extend(by_vertex[by_vertex >= 0].tolist())
    return cells[kept[:-1]]


def order_vertices(points: np.ndarray, cells: np.ndarray, period: Period = ()) -> np.ndarray:
    """Order each cell's vertices: a triangle's anticlockwise, and others' by coordinates."""
    cells = np.asarray(cells, dtype=np.int64)
    corners = periodic.corners(np.asarray(points, dtype=np.float64), cells, period)
    if simplices.on_sphere(points, cells):
        corners = corners @ sphere.east_north(corners.sum(axis=1)).mT
    offsets = corners - corners.mean(axis=1, keepdims=True)
    # Rounding makes ties exact; adding zero turns -0.0, whose angle is -pi, into 0.0.
    offsets = np.round(offsets / np.abs(offsets).max(axis=(1, 2), keepdims=True), 6) + 0.0
    keys = [*np.moveaxis(corners, -1, 0)[::-1], *np.moveaxis(offsets, -1, 0)[::-1]]
    if corners.shape[-1] == 2:
        keys.append(np.arctan2(offsets[..., 1], offsets[..., 0]))
    return np.take_along_axis(cells, np.lexsort(keys, axis=-1), axis=1)


def order_cells(points: np.ndarray, cells: np.ndarray, period: Period = ()) -> np.ndarray:
    """Put the cells and their vertices in canonical order, for points sorted by coordinates."""
    cells = np.sort(np.asarray(cells, np.int64), axis=1)
    cells = cells[simplices.row_order(cells)]
    return order_vertices(points, cells[np.diff(cells, axis=0, prepend=-1).any(axis=1)], period)
