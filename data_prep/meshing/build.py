"""From a source's nodes to one mesh: sample, triangulate, trim."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from data_prep import limits
from data_prep.errors import require
from data_prep.meshing import geometry, trimming
from data_prep.meshing.sampling import SAMPLERS
from data_prep.meshing.triangulate import check_spread, delaunay, order_cells, peel_slivers

_REFILLS = 6
_SHIFTS = 2


@dataclass(frozen=True)
class Nodes:
    """The nodes from which a mesh is chosen."""

    points: np.ndarray
    """(node, dim), in the plane."""
    usable: np.ndarray
    """(node,) bool; on a grid, the rest is land."""
    grid_shape: tuple[int, ...] | None = None
    cells: np.ndarray | None = None
    fixed: np.ndarray | None = None
    """(node,) bool: nodes that a coarser mesh should prefer."""


def build_mesh(
    site: Nodes, count: int | None = None, sampler: str = "farthest", seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the chosen nodes of the site, in canonical order, and the cells that join them."""
    candidates = np.flatnonzero(site.usable)
    candidates = candidates[geometry.coordinate_order(site.points[candidates])]
    distinct = np.diff(site.points[candidates], axis=0, prepend=np.nan) != 0
    candidates = candidates[distinct.any(axis=1)]
    points = site.points[candidates]
    check_spread(points)
    count = min(count or len(points), len(points))
    limits.check(count, limits.MAX_MESH_NODES, "nodes in a mesh", "Lower data.nodes.")
    position = np.full(len(site.points), -1)
    position[candidates] = np.arange(len(candidates))
    given = None if site.cells is None else order_cells(points, position[site.cells])

    if given is not None and count == len(points):
        return candidates, given
    outline, edge = None, np.zeros(len(points), dtype=bool)
    if given is not None:
        outline = trimming.mesh_outline(points, given)
        edge[geometry.boundary_faces(given)[0]] = True
    elif site.grid_shape is not None:
        grid = site.points.reshape(*site.grid_shape, -1)
        outline = trimming.grid_outline(grid, site.usable.reshape(site.grid_shape))
        edge = trimming.grid_boundary(site.usable, site.grid_shape)[candidates]

    chosen = np.arange(len(points))
    if count < len(points):
        chosen = SAMPLERS[sampler](points, count, np.random.default_rng(seed))
        anchors = edge if site.fixed is None else edge | site.fixed[candidates]
        chosen = _snap(points, chosen, np.flatnonzero(anchors))
    chosen, cells = _connect(points, np.sort(chosen), outline, edge)
    require(
        2 * len(chosen) > count,
        f"Only {len(chosen):,} of {count:,} nodes can be joined by cells that stay inside the "
        "domain. Raise data.nodes or, if points without values are not land, set data.land=false.",
    )
    return candidates[chosen], order_cells(points[chosen], cells)


def _snap(points: np.ndarray, chosen: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Move nodes that lie close to a wall or coast onto it, so that the coarse mesh follows it."""
    if not len(anchors):
        return chosen
    spacing = KDTree(points[chosen]).query(points[chosen], [2])[0][:, 0]
    distance, nearest = KDTree(points[anchors]).query(points[chosen])
    # Under half the spacing, no two nodes can land on the same point.
    return np.where(distance < 0.499 * spacing, anchors[nearest], chosen)


def _connect(
    points: np.ndarray, chosen: np.ndarray, outline: trimming.Outline | None, edge: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Triangulate and trim, and repeat that a few times to mend what trimming did."""
    count = len(chosen)
    untried = np.ones(len(points), dtype=bool)
    for attempt in range(_REFILLS + 1):
        untried[chosen] = False
        cells = delaunay(points[chosen])
        if outline is not None:
            cells = trimming.trim(points[chosen], cells, outline)
        cells = peel_slivers(points[chosen], cells)
        used, renumbered = np.unique(cells, return_inverse=True)
        chosen, cells = chosen[used], renumbered.reshape(cells.shape)
        if not len(chosen) or attempt == _REFILLS or not untried.any():
            break
        mended = (
            _close_notches(points, chosen, cells, edge, untried) if attempt < _SHIFTS else chosen
        )
        untried[mended] = False
        spare = np.flatnonzero(untried)
        mended = np.union1d(mended, _refill(points, chosen, cells, spare, count - len(chosen)))
        if np.array_equal(mended, chosen):
            break
        chosen = mended
    return chosen, cells


def _close_notches(
    points: np.ndarray, chosen: np.ndarray, cells: np.ndarray, edge: np.ndarray, untried: np.ndarray
) -> np.ndarray:
    """A cell that grazed the coast leaves a notch; move the notch's inner node out to the coast.

    Flow enters the mesh through every notch, and errors grow there.
    """
    coast = np.flatnonzero(edge)
    rim = np.unique(geometry.boundary_faces(cells)[0]) if len(coast) else coast
    inner = rim[~edge[chosen[rim]]]
    if not len(inner):
        return chosen
    tree = KDTree(points[chosen])
    spacing = tree.query(points[chosen[inner]], [2])[0][:, 0]
    options = KDTree(points[coast]).query(points[chosen[inner]], [1, 2, 3, 4][: len(coast)])[1]
    distance, nearest = tree.query(points[coast[options]], 2)
    room = np.where(nearest[..., 0] == inner[:, None], distance[..., 1], distance[..., 0])
    target = coast[options[np.arange(len(inner)), room.argmax(axis=1)]]
    free = np.flatnonzero((room.max(axis=1) > 0.3 * spacing) & untried[target])
    free = free[np.unique(target[free], return_index=True)[1]]
    moved = chosen.copy()
    moved[inner[free]] = target[free]
    return moved


def _refill(
    points: np.ndarray, chosen: np.ndarray, cells: np.ndarray, spare: np.ndarray, count: int
) -> np.ndarray:
    """Replace nodes that were left in no cell by spare points in the largest cells."""
    if not count or not len(spare):
        return spare[:0]
    cells = order_cells(points[chosen], cells)
    by_size = np.argsort(-geometry.volumes(points[chosen], cells), kind="stable")
    nearest = KDTree(points[spare]).query(points[chosen][cells[by_size]].mean(axis=1))[1]
    first = np.sort(np.unique(nearest, return_index=True)[1])
    return np.asarray(spare[nearest[first[:count]]])
