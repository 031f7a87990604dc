"""From a source's nodes to one mesh: sample, triangulate, trim."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from data_prep.io import limits
from data_prep.io.errors import require
from data_prep.meshing import seams, trimming
from data_prep.meshing.sampling import SAMPLERS, evenly_dense
from data_prep.meshing.triangulation import (
    check_spread,
    delaunay,
    delaunay_on_sphere,
    order_cells,
    peel_slivers,
)
from data_prep.records import NodeChoice, Period, simplices, sphere

_REFILLS = 6
_SHIFTS = 2


def build_mesh(
    source: np.ndarray,
    usable: np.ndarray,
    choice: NodeChoice,
    grid_shape: tuple[int, ...] | None = None,
    source_cells: np.ndarray | None = None,
    preferred: np.ndarray | None = None,
    period: Period = (),
    *,
    on_sphere: bool = False,
    areas: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the chosen nodes of `source` (node, dim) in canonical order, and their cells.

    On a grid of `grid_shape`, what is not `usable` is land. No cell crosses land, or a hole among
    the `source_cells`. Nodes that lie close to the edge, or to a `preferred` node, move there.
    Nodes are spread by their `areas`, if those are given.
    """
    twin = (
        seams.twins_on_sphere(source, usable) if on_sphere else seams.twins(source, usable, period)
    )
    candidates = np.flatnonzero(usable & (twin == np.arange(len(source))))
    candidates = candidates[simplices.coordinate_order(source[candidates])]
    distinct = np.diff(source[candidates], axis=0, prepend=np.nan) != 0
    candidates = candidates[distinct.any(axis=1)]
    points = source[candidates]
    check_spread(sphere.to_degrees(points) if on_sphere else points)
    count = min(choice.count(int(usable.sum())), len(points))
    limits.check(count, limits.MAX_MESH_NODES, "nodes in a mesh", "Lower data.nodes.")
    position = np.full(len(source), -1)
    position[candidates] = np.arange(len(candidates))
    given = None
    if source_cells is not None:
        given = position[twin[source_cells]]
        given = given[np.diff(np.sort(given, axis=1)).all(axis=1)] if on_sphere else given
        given = order_cells(points, given, period)
    if given is not None and count == len(points):
        seams.require_closed(points, given, period)
        return candidates, given
    outline, edge = None, np.zeros(len(points), dtype=bool)
    if given is not None:
        outline = trimming.mesh_outline(*((source, source_cells) if period else (points, given)))
        edge[simplices.boundary_faces(given)[0]] = True
    elif grid_shape is not None:
        grid = source.reshape(*grid_shape, -1)
        sea = usable.reshape(grid_shape)
        outline = trimming.grid_outline(grid, sea)
        edge = (trimming.grid_boundary(grid, sea) & ~seams.on_seam(source, period))[candidates]
    chosen = np.arange(len(points))
    if count < len(points):
        rng = np.random.default_rng(choice.seed)
        if areas is not None and choice.sampler != "farthest":
            chosen = evenly_dense(areas[candidates], count, rng)
        chosen = chosen[SAMPLERS[choice.sampler](points[chosen], count, rng)]
        anchors = edge if preferred is None else edge | preferred[candidates]
        chosen = _snap(points, chosen, np.flatnonzero(anchors))
    chosen = np.sort(chosen)
    if period:
        middle = (np.nanmin(source, axis=0) + np.nanmax(source, axis=0)) / 2
        outline = outline and outline.repeated(period, middle)
        chosen, cells = _used(chosen, seams.connect(points[chosen], outline, period))
        seams.require_closed(points[chosen], cells, period)
    else:
        join = delaunay_on_sphere if on_sphere else delaunay
        chosen, cells = _connect(points, chosen, join, outline, edge)
    require(
        2 * len(chosen) > count,
        f"Only {len(chosen):,} of {count:,} nodes can be joined by cells that stay inside the "
        "domain. Raise data.nodes or, if points without values are not land, set data.land=false.",
    )
    return candidates[chosen], order_cells(points[chosen], cells, period)


def _used(chosen: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Leave out the nodes that are in no cell."""
    used, renumbered = np.unique(cells, return_inverse=True)
    return chosen[used], renumbered.reshape(cells.shape)


def _snap(points: np.ndarray, chosen: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Move nodes that lie close to a wall or coast onto it, so that the coarse mesh follows it."""
    if not len(anchors):
        return chosen
    spacing = KDTree(points[chosen]).query(points[chosen], [2])[0][:, 0]
    distance, nearest = KDTree(points[anchors]).query(points[chosen])
    # Under half the spacing, no two nodes can land on the same point.
    return np.where(distance < 0.499 * spacing, anchors[nearest], chosen)


def _connect(
    points: np.ndarray,
    chosen: np.ndarray,
    join: Callable[[np.ndarray], np.ndarray],
    outline: trimming.Outline | None,
    edge: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Triangulate and trim, and repeat that a few times to mend what trimming did."""
    count = len(chosen)
    untried = np.ones(len(points), dtype=bool)
    for attempt in range(_REFILLS + 1):
        untried[chosen] = False
        cells = join(points[chosen])
        if outline is not None:
            cells = trimming.trim(points[chosen], cells, outline)
        chosen, cells = _used(chosen, peel_slivers(points[chosen], cells))
        if not len(chosen) or attempt == _REFILLS or not untried.any():
            break
        mend = _close_notches if attempt < _SHIFTS else _bridge_notches
        mended = mend(points, chosen, cells, edge, untried)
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
    rim = np.unique(simplices.boundary_faces(cells)[0]) if len(coast) else coast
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


def _bridge_notches(
    points: np.ndarray, chosen: np.ndarray, cells: np.ndarray, edge: np.ndarray, untried: np.ndarray
) -> np.ndarray:
    """Give each notch that is left a coast node in its mouth, in place of a crowded inner node."""
    coast = np.flatnonzero(edge & untried)
    if not len(coast) or cells.shape[1] != 3:
        return chosen
    sides = chosen[simplices.boundary_faces(cells)[0]]
    sides = np.concatenate([sides, sides[:, ::-1]])
    tips = np.unique(sides[~edge[sides[:, 0]], 0])
    if not len(tips):
        return chosen
    mouths = [points[sides[sides[:, 0] == tip, 1]].mean(axis=0) for tip in tips]
    added = np.unique(coast[KDTree(points[coast]).query(mouths)[1]])
    inside = np.setdiff1d(chosen[~edge[chosen]], sides)
    if 5 * len(added) > len(inside):  # So coarse a mesh needs its inner nodes more.
        return chosen
    crowding = KDTree(points[chosen]).query(points[inside], [2, 3, 4])[0].sum(axis=1)
    return np.union1d(
        np.setdiff1d(chosen, inside[crowding.argsort(kind="stable")[: len(added)]]), added
    )


def _refill(
    points: np.ndarray, chosen: np.ndarray, cells: np.ndarray, spare: np.ndarray, count: int
) -> np.ndarray:
    """Replace nodes that were left in no cell by spare points in the largest cells."""
    if not count or not len(spare):
        return spare[:0]
    cells = order_cells(points[chosen], cells)
    by_size = np.argsort(-simplices.volumes(points[chosen], cells), kind="stable")
    nearest = KDTree(points[spare]).query(points[chosen][cells[by_size]].mean(axis=1))[1]
    first = np.sort(np.unique(nearest, return_index=True)[1])
    return np.asarray(spare[nearest[first[:count]]])
