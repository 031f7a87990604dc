"""From a forecast on the mesh to other places, with the detail that the mesh is too coarse for."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from data_prep.meshing import Interpolation
from data_prep.records import Domain, Schema
from fen_dist.forecasting.start import ForecastStart

log = logging.getLogger(__name__)

RECENT_FRAMES = 30
RECENT_VALUES = 30_000_000
"""Of a large source, only as many frames are read as hold this many values."""
_SAME_PLACE = 1e-5
"""As a share of the mesh's extent."""


@dataclass(frozen=True, eq=False)
class Detail:
    """The data less its interpolant on the mesh. Each array is (place, feature).

    Its recent mean lasts. Its departure from that fades at the rate that it has lately shown.
    """

    mean: np.ndarray
    departure: np.ndarray
    kept: np.ndarray
    """The share of the departure that outlasts a step."""

    @classmethod
    def fit(cls, recent: np.ndarray) -> Self:
        """`recent` is (frame, place, feature), up to the start frame; NaN where missing."""
        seen = ~np.isnan(recent)
        count = seen.sum(axis=0).clip(1)
        mean = np.nansum(recent, axis=0) / count
        departures = recent - mean
        products = departures[1:] * departures[:-1]
        squares = np.where(np.isnan(products), 0, np.square(departures[:-1])).sum(axis=0)
        kept = (np.nansum(products, axis=0) / squares.clip(1e-300)).clip(0, 1)
        # Kendall's correction: about a short record's own mean, the correlation comes out too low.
        kept = (kept + (1 + 3 * kept) / count).clip(max=1)
        age = seen[::-1].argmax(axis=0)
        last = np.take_along_axis(departures[::-1], age[None], axis=0)[0]
        return cls(mean, np.nan_to_num(last) * kept**age, kept)

    def after(self, steps: np.ndarray) -> np.ndarray:
        """Return (step, place, feature)."""
        return np.asarray(self.mean + self.departure * self.kept ** steps[:, None, None])


def at_places(
    values: np.ndarray, steps: np.ndarray, begin: ForecastStart, places: Domain, schema: Schema
) -> np.ndarray:
    """Carry `values` (time, node, feature), which lie `steps` after the start, to `places`.

    A place takes the detail of the nearest source node with data. One that is no such node gets no
    value if it lies outside the mesh, nor does the source's land.
    """
    mesh, usable = begin.trajectory.mesh, np.flatnonzero(begin.usable())
    sources = schema.project(begin.source.coordinates[usable])
    if places is begin.source:
        wanted, nearest, points = usable, np.arange(len(usable)), sources
    else:
        points = schema.project(places.coordinates)
        distances, nearest = KDTree(sources).query(points)
        at_a_node = distances <= _SAME_PLACE * np.ptp(mesh.points, axis=0).max()
        wanted = np.flatnonzero(at_a_node | Interpolation.to(mesh, points).inside)
        nearest, points = nearest[wanted], points[wanted]
        if outside := places.size - len(wanted):
            log.warning("%d place(s) lie outside the mesh; their values are missing.", outside)

    to_places = Interpolation.to(mesh, points, extend=True)
    to_nearest = (
        to_places if points is sources else Interpolation.to(mesh, sources[nearest], extend=True)
    )
    count = int(np.clip(RECENT_VALUES // (begin.source.size * values.shape[2]), 1, RECENT_FRAMES))
    frames = slice(max(0, begin.start + 1 - count), begin.start + 1)
    coarse = _carried(to_nearest, begin.trajectory.values[frames])
    detail = Detail.fit(begin.source_values(frames)[:, usable[nearest]] - coarse)

    result = np.full((len(values), places.size, values.shape[2]), np.nan)
    result[:, wanted] = _carried(to_places, values) + detail.after(steps)
    return result


def _carried(interpolation: Interpolation, frames: np.ndarray) -> np.ndarray:
    return interpolation(frames.swapaxes(0, 1)).swapaxes(0, 1)
