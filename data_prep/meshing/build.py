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
    outline = None
    if given is not None:
        outline = trimming.mesh_outline(points, given)
    elif site.grid_shape is not None:
        grid = site.points.reshape(*site.grid_shape, -1)
        outline = trimming.grid_outline(grid, site.usable.reshape(site.grid_shape))

    chosen = np.arange(len(points))
    if count < len(points):
        chosen = SAMPLERS[sampler](points, count, np.random.default_rng(seed))
        anchors = np.zeros(len(points), dtype=bool)
        if given is not None:
            anchors[geometry.boundary_faces(given)[0]] = True
        if site.fixed is not None:
            anchors |= site.fixed[candidates]
        chosen = _snap(points, chosen, np.flatnonzero(anchors))
    chosen, cells = _connect(points, np.sort(chosen), outline)
    require(
        2 * len(chosen) > count,
        f"Only {len(chosen):,} of {count:,} nodes can be joined by cells that stay inside the "
        "domain. Raise data.nodes or, if points without values are not land, set data.land=false.",
    )
    return candidates[chosen], order_cells(points[chosen], cells)


def _snap(points: np.ndarray, chosen: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Move nodes that lie close to a wall onto it, so that the coarse mesh keeps its walls."""
    if not len(anchors):
        return chosen
    spacing = KDTree(points[chosen]).query(points[chosen], [2])[0][:, 0]
    distance, nearest = KDTree(points[anchors]).query(points[chosen])
    # Under half the spacing, no two nodes can land on the same point.
    return np.where(distance < 0.499 * spacing, anchors[nearest], chosen)


def _connect(
    points: np.ndarray, chosen: np.ndarray, outline: trimming.Outline | None
) -> tuple[np.ndarray, np.ndarray]:
    """Triangulate and trim; replace the nodes that are left in no cell while others remain."""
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
        if len(chosen) in (0, count) or attempt == _REFILLS or not untried.any():
            break
        cells = order_cells(points[chosen], cells)
        by_size = np.argsort(-geometry.volumes(points[chosen], cells), kind="stable")
        centres = points[chosen][cells[by_size]].mean(axis=1)
        spare = np.flatnonzero(untried)
        nearest = KDTree(points[spare]).query(centres)[1]
        first = np.sort(np.unique(nearest, return_index=True)[1])
        chosen = np.union1d(chosen, spare[nearest[first[: count - len(chosen)]]])
    return chosen, cells
