"""What a store holds, as plain records. Importing this needs only NumPy."""

from dataclasses import asdict, dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from data_prep import calendars, projection

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Schema:
    """The meaning of a store's numbers: enough to read new files and to write forecasts."""

    variables: tuple[str, ...]
    """The features; a vector field appears as its components."""
    units: tuple[str, ...]
    static: tuple[str, ...] = ()
    forcing: tuple[str, ...] = ()
    calendar: str | None = None
    """A CF calendar, in which times are days since 1970-01-01; None for undated data."""
    time_name: str = "time"
    time_units: str = ""
    """CF units of the times as we hold them."""
    coordinates: tuple[str, ...] = ()
    coordinate_units: tuple[str, ...] = ()
    projection: str | None = None
    """PROJ string from longitude and latitude to the plane, in metres; None if not needed."""
    vectors: dict[str, list[str]] = field(default_factory=dict, hash=False)
    """The components of each vector field."""
    reading: dict[str, Any] = field(default_factory=dict, hash=False)
    """The `data.*` settings with which the raw files were read."""

    @property
    def year(self) -> float | None:
        """Days in the calendar's mean year."""
        return None if self.calendar is None else calendars.YEAR[self.calendar]

    def format_time(self, time: float) -> str:
        return calendars.format_time(time, self.calendar)

    def parse_time(self, when: Any) -> float:
        """Return our time for a date (text, datetime, datetime64, cftime), or an undated number."""
        return calendars.parse_time(when, self.calendar)

    def to_dates(self, times: np.ndarray) -> np.ndarray:
        """Return datetime64 where the calendar allows, else cftime; numbers if undated."""
        return calendars.to_dates(times, self.calendar)

    def project(self, coordinates: np.ndarray) -> np.ndarray:
        """Return points in the plane for the data's own coordinates, both (node, dim)."""
        return projection.project(coordinates, self.projection)

    def unproject(self, points: np.ndarray) -> np.ndarray:
        """Return the data's own coordinates, longitudes in the range that the source uses."""
        return projection.unproject(points, self.projection)

    def to_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Schema":
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in saved.items()
        }
        return cls(**values)


@dataclass(frozen=True, eq=False)
class Mesh:
    """Simplices in 1, 2 or 3 dimensions, in an order that does not depend on the source's."""

    points: np.ndarray
    """(node, dim) float64, in the projected plane."""
    cells: np.ndarray
    """(cell, dim + 1) int64."""
    fixed: np.ndarray
    """(node, feature) bool: the value is prescribed."""
    node_mean: np.ndarray
    """(node, feature) float64, over the training split; NaN where it has no value."""
    node_std: np.ndarray
    source_nodes: np.ndarray | None = None
    """(node,) int64: each node's place among the source's nodes (`Domain.coordinates`)."""


class Frames(Protocol):
    """An array (frame, node, feature) that is read in slices of frames; NaN where missing."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, frames: slice, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Frames on one mesh."""

    name: str
    mesh: Mesh
    times: np.ndarray
    """(frame,) float64, strictly increasing; see `Schema.calendar`."""
    splits: dict[str, range]
    """The frames of "train", "val" and "test"."""
    static: np.ndarray
    """(node, static)."""
    values: Frames
    forcing: Frames
    observed: np.ndarray
    """(frame,) int: how many of the frame's values are not missing."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """Figures of the training split at all source nodes, in float64."""

    mean: np.ndarray
    std: np.ndarray
    static_mean: np.ndarray
    static_std: np.ndarray
    forcing_mean: np.ndarray
    forcing_std: np.ndarray
    time_step: float
    """The median time between frames."""
    centre: np.ndarray
    radius: float
    """The nodes' mean distance from the centre."""
    daily_mean: np.ndarray | None = None
    """(365, feature), indexed by `day_of_year`; columns outside `data.daily` repeat `mean`."""
    daily_std: np.ndarray | None = None

    def to_json(self) -> dict[str, Any]:
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        values: dict[str, Any] = {
            k: np.array(v, np.float64) if isinstance(v, list) else v for k, v in saved.items()
        }
        return cls(**values)


@dataclass(frozen=True, eq=False)
class Level:
    """A store's trajectories at one choice of nodes."""

    store: str
    name: str
    fingerprint: str
    """Identifies the data, splits and mesh, not the path. Appending frames keeps it."""
    schema: Schema
    statistics: Statistics
    trajectories: list[Trajectory]
