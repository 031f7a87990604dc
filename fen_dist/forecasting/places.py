"""From a forecast on the mesh to other places, with the detail that the mesh is too coarse for."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from data_prep.meshing import Interpolation
from data_prep.records import Domain, Mesh, Schema, sphere
from fen_dist.fem.rings import adjacency
from fen_dist.forecasting.start import ForecastStart
from fen_dist.models.history import TRAILING_STEPS

log = logging.getLogger(__name__)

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
    size: np.ndarray
    """The mean absolute departure."""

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
        size = np.nansum(np.abs(departures), axis=0) / count
        return cls(mean, np.nan_to_num(last) * kept**age, kept, size)

    def after(self, steps: np.ndarray) -> np.ndarray:
        """Return (step, place, feature)."""
        return np.asarray(self.mean + self.departure * self.kept ** steps[:, None, None])

    def error_after(self, steps: np.ndarray) -> np.ndarray:
        """Return the absolute error to expect of that. Some of it is always forgotten."""
        return np.asarray(
            self.size * np.sqrt(1 - self.kept.clip(max=0.95) ** (2 * steps[:, None, None]))
        )


@dataclass(frozen=True, eq=False)
class AtPlaces:
    """A forecast from one start."""

    values: np.ndarray
    """(time, place, feature)"""
    spread: np.ndarray | None
    """Their expected absolute errors."""
    age: np.ndarray
    """(place,): how many frames before the start it last had data; NaN if not lately."""

    @classmethod
    def on_mesh(cls, begin: ForecastStart, values: np.ndarray, spread: np.ndarray | None) -> Self:
        return cls(values, spread, _age(begin.trajectory.values[_recent(begin)]))


class Carrier:
    """Takes forecasts from a mesh to `places`, each with the detail of the nearest source node.

    A place that is no source node gets no value if it lies outside the mesh, nor does land.
    """

    def __init__(self, begin: ForecastStart, places: Domain, schema: Schema) -> None:
        source, mesh = begin.source, begin.trajectory.mesh
        usable = np.flatnonzero(source.usable())
        sources, self.size = schema.project(source.domain.coordinates[usable]), places.size
        if places is source.domain:
            self.wanted, nearest, points = usable, np.arange(len(usable)), sources
            self.at_a_node = np.ones(len(usable), bool)
        else:
            points = schema.project(places.coordinates)
            distances, nearest = KDTree(sources).query(points)
            at_a_node = distances <= _SAME_PLACE * np.ptp(mesh.points, axis=0).max()
            self.wanted = np.flatnonzero(at_a_node | Interpolation.to(mesh, points).inside)
            nearest, points, self.at_a_node = (x[self.wanted] for x in (nearest, points, at_a_node))
            if outside := places.size - len(self.wanted):
                log.warning("%d place(s) lie outside the mesh; their values are missing.", outside)
        self.nearest, self.vectors = usable[nearest], schema.vector_columns(schema.variables)
        self.to_places = self.to_nearest = Interpolation.to(mesh, points, extend=True)
        if points is not sources:
            self.to_nearest = Interpolation.to(mesh, sources[nearest], extend=True)
        self.turning = sphere.turning(sources[nearest], points) if self.vectors else None
        self.remoteness = _remoteness(mesh, points) if source.domain.kind == "stations" else None

    def interpolated(self, frames: np.ndarray) -> np.ndarray:
        """Return (frame, place, feature), with no detail."""
        return self._everywhere(_carried(self.to_places, frames, self.vectors))

    def __call__(
        self, begin: ForecastStart, steps: np.ndarray, values: np.ndarray, spread: np.ndarray | None
    ) -> AtPlaces:
        """Carry `values` (time, node, feature), which lie `steps` after the start."""
        frames = _recent(begin, RECENT_VALUES // (begin.source.domain.size * values.shape[2]))
        on_mesh, own = begin.trajectory.values[frames], begin.source.values(frames)[:, self.nearest]
        detail = Detail.fit(own - _carried(self.to_nearest, on_mesh, self.vectors))
        age = np.where(self.at_a_node, _age(own), np.nan)
        if spread is not None:
            spread = np.hypot(_carried(self.to_places, spread), detail.error_after(steps))
            if self.remoteness is not None and np.isnan(age).any():
                unseen = (self.remoteness * np.isnan(age))[:, None]
                spread = np.hypot(spread, unseen * _misfit(begin.trajectory.mesh, on_mesh))
            spread = self._everywhere(spread)
        details = detail.after(steps)
        for east, north in self.vectors:
            turned = (details[..., east] + 1j * details[..., north]) * self.turning
            details[..., east], details[..., north] = turned.real, turned.imag
        values = self._everywhere(_carried(self.to_places, values, self.vectors) + details)
        return AtPlaces(values, spread, self._everywhere(age[None])[0])

    def _everywhere(self, values: np.ndarray) -> np.ndarray:
        result = np.full((len(values), self.size, *values.shape[2:]), np.nan)
        result[:, self.wanted] = values
        return result


def _recent(begin: ForecastStart, most: int = TRAILING_STEPS) -> slice:
    return slice(max(0, begin.start + 1 - int(np.clip(most, 1, TRAILING_STEPS))), begin.start + 1)


def _age(frames: np.ndarray) -> np.ndarray:
    seen = ~np.isnan(frames[::-1]).all(axis=2)
    return np.where(seen.any(axis=0), seen.argmax(axis=0), np.nan)


def _remoteness(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    """Return (point,): from 0 at a station to 1 at the stations' usual distance or further."""
    stations = KDTree(mesh.points)
    usual = np.median(stations.query(mesh.points, [2])[0])
    return np.asarray(np.sqrt(stations.query(points)[0] / usual).clip(max=1))


def _misfit(mesh: Mesh, frames: np.ndarray) -> np.ndarray:
    """Return (feature,): how far a station's neighbours usually are from telling its value."""
    others = adjacency(mesh.cells, len(mesh.points))
    others.setdiag(0)
    guess = _carried(Interpolation((others / others.sum(axis=1)[:, None]).tocsr()), frames)
    return np.asarray(np.ma.masked_invalid(abs(frames - guess)).mean(axis=(0, 1)).filled(0))


def _carried(
    interpolation: Interpolation, frames: np.ndarray, vectors: tuple[tuple[int, int], ...] = ()
) -> np.ndarray:
    return interpolation(frames.swapaxes(0, 1), vectors).swapaxes(0, 1)
