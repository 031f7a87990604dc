"""Domains that close on themselves: nodes that repeat across a seam, and cells that cross it."""

import numpy as np
from scipy.spatial import KDTree

from data_prep.io.errors import require
from data_prep.meshing import trimming
from data_prep.meshing.triangulation import delaunay, peel_slivers
from data_prep.records import Period, periodic, simplices, sphere

_SAME = 1e-6
"""Places this share of the period apart are one: coordinates often come as float32."""
_MARGIN = 4
"""Copies of the nodes are added out to this many times the widest gap among them."""
_STRETCH = 1 + 1e-5 * np.sqrt([0, 7, 11])
"""Breaks the ties that a grid's diagonal rectangles leave, so that all copies are cut alike."""


def on_seam(points: np.ndarray, period: Period) -> np.ndarray:
    """Return (node,): whether it lies at either end of a periodic axis."""
    if not period:
        return np.zeros(len(points), dtype=bool)
    to_end = np.fmin(points - np.nanmin(points, axis=0), np.nanmax(points, axis=0) - points)
    return np.asarray((to_end < _SAME * np.array(period)).any(axis=1))


def twins(points: np.ndarray, usable: np.ndarray, period: Period) -> np.ndarray:
    """Return each node's number or, if it repeats a node one period before it, that node's."""
    numbers, nodes = np.arange(len(points)), np.flatnonzero(usable)
    if not period:
        return numbers
    lengths, own = np.array(period), points[nodes] - points[nodes].min(axis=0)
    require(
        ((own.max(axis=0) <= (1 + _SAME) * lengths) | (lengths == 0)).all(),
        f"The nodes span {own.max(axis=0).tolist()}, which is more than "
        f"data.periodic={list(period)}. Give each period in its coordinate's unit.",
    )
    back = lengths * (own >= (1 - _SAME) * lengths)
    far = back.any(axis=1)
    distance, nearest = KDTree(own).query((own - back)[far])
    repeats = distance <= 2 * _SAME * lengths.max()
    numbers[nodes[far][repeats]] = nodes[nearest[repeats]]
    return numbers


def twins_on_sphere(points: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Like `twins`, for a pole that a grid gives in every column, and a meridian given twice."""
    numbers, nodes = np.arange(len(points)), np.flatnonzero(usable)
    lon, lat = sphere.to_degrees(points[nodes]).T
    at_pole = abs(lat) > 90 - 1e-5
    places = np.where(at_pole, 90j * np.sign(lat), lon.round(6) % 360 + 1j * lat.round(6))
    by_longitude = np.argsort(lon % 360, kind="stable")
    _, first, same = np.unique(places[by_longitude], return_index=True, return_inverse=True)
    numbers[nodes[by_longitude]] = nodes[by_longitude[first[same]]]
    return numbers


def connect(points: np.ndarray, outline: trimming.Outline | None, period: Period) -> np.ndarray:
    """Triangulate the points among copies of themselves, and keep one copy of each cell."""
    count, dim = points.shape
    copies = np.concatenate(points + periodic.shifts(period)[:, None])
    gap = KDTree(copies).query(points, [min(4 * dim, len(copies))])[0].max()
    near = np.abs(copies - copies.clip(points.min(0), points.max(0))).max(axis=1) <= _MARGIN * gap
    numbers = np.flatnonzero(near)[simplices.coordinate_order(copies[near])]
    cells = delaunay(copies[numbers] * _STRETCH[:dim])
    if outline is not None:
        cells = trimming.trim(copies[numbers], cells, outline)
    cells = numbers[peel_slivers(copies[numbers], cells)]
    # The copy that is kept is the one whose lowest node is no copy.
    cells = cells[cells[np.arange(len(cells)), (cells % count).argmin(axis=1)] < count]
    spans = np.ptp(copies[cells], axis=1).max(axis=0, initial=0)
    require(
        all(span < length / 2 for span, length in zip(spans, period, strict=True) if length),
        f"A cell would reach halfway around data.periodic={list(period)}. Check the periods, or "
        "raise data.nodes.",
    )
    return np.asarray(cells % count)


def require_closed(points: np.ndarray, cells: np.ndarray, period: Period) -> None:
    crossed = periodic.crosses_seam(points, cells, period)
    require(
        all(crossed[:, axis].any() for axis, length in enumerate(period) if length),
        f"The domain does not close on itself with data.periodic={list(period)}. Check the "
        "periods: a grid's is its spacing times its number of distinct points; a mesh needs the "
        "same nodes at both ends.",
    )
