"""Coastlines and borders, from Natural Earth (public domain). See `tools/outlines.py`."""

from collections.abc import Callable
from importlib.resources import files

import numpy as np


def outlines(
    place: Callable[[np.ndarray], np.ndarray], around: np.ndarray, extent: tuple[float, ...]
) -> list[np.ndarray]:
    """Return the coasts and the borders on a map, each as one line (point, 2) with NaN gaps.

    `place` takes longitudes and latitudes to the map, which shows the points `around` (given in
    those) within `extent`: left, right, bottom, top.
    """
    with files(__package__).joinpath("outlines.npz").open("rb") as file, np.load(file) as saved:
        degrees = saved["steps"].cumsum(axis=1).T * saved["scale"] + saved["translate"]
        line, is_border = (
            np.arange(len(saved["lengths"])).repeat(saved["lengths"]),
            saved["is_border"],
        )
    margin = 2 + np.ptp(around[:, 1])
    near = (degrees[:, 1] > around[:, 1].min() - margin) & (
        degrees[:, 1] < around[:, 1].max() + margin
    )
    # Countries are cut along the date line, which is no coast.
    kept = np.flatnonzero(near & (abs(degrees[:, 0]) < 179.99))
    points, (low, high) = place(degrees[kept]), np.reshape(extent, (2, 2)).T
    shown = (abs(points - (low + high) / 2) < high - low).all(axis=1)
    found = []
    for own in (shown & ~is_border[line[kept]], shown & is_border[line[kept]]):
        index, xy = kept[own], points[own]
        breaks = (np.diff(index) > 1) | (np.diff(line[index]) > 0)
        breaks |= abs(np.diff(xy[:, 0])) > (high - low)[0] / 8
        found.append(np.insert(xy, np.flatnonzero(breaks) + 1, np.nan, axis=0))
    return found
