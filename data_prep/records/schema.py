"""What the numbers of a store or a model mean."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from data_prep.records import calendars, projection
from data_prep.records.domain import Axis, Domain, Kind
from data_prep.records.mesh import Mesh
from data_prep.records.periodic import Period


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
    """PROJ string from longitude and latitude to the plane or the sphere, in metres."""
    vectors: dict[str, list[str]] = field(default_factory=dict, hash=False)
    """The components of each vector field."""
    attributes: dict[str, dict[str, str]] = field(default_factory=dict, hash=False)
    """What the source says of each field: `long_name`, `standard_name`, `comment`, and an input's
    `units`."""
    reading: dict[str, Any] = field(default_factory=dict, hash=False)
    """The `data.*` settings with which the raw files were read."""
    east_north: tuple[tuple[str, str], ...] = ()
    """On the sphere, the fields that are a vector's eastward and northward components."""
    by_area: bool = False
    """Whether each node counts by its area, as those of a grid on the sphere do."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return *self.static, *self.forcing

    @property
    def all_units(self) -> dict[str, str]:
        """The unit of each variable, input and coordinate; empty where none is stated."""
        inputs = {name: self.attributes.get(name, {}).get("units", "") for name in self.inputs}
        coordinates = dict(zip(self.coordinates, self.coordinate_units, strict=True))
        return coordinates | inputs | dict(zip(self.variables, self.units, strict=True))

    @property
    def on_sphere(self) -> bool:
        return projection.is_sphere(self.projection)

    def weighs(self, domain: Domain) -> bool:
        """Whether the nodes of `domain` count by `Domain.areas`."""
        return self.on_sphere and domain.kind == "grid"

    def vector_columns(self, fields: tuple[str, ...]) -> tuple[tuple[int, int], ...]:
        """Return the places among `fields` of each eastward and northward component."""
        pairs = (pair for pair in self.east_north if set(pair) <= set(fields))
        return tuple((fields.index(east), fields.index(north)) for east, north in pairs)

    @property
    def period(self) -> Period:
        lengths = self.reading.get("periodic") or ()
        return tuple(map(float, lengths)) if any(lengths) else ()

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
        """Return the points that a model sees, for the data's own coordinates (node, dim)."""
        return projection.project(coordinates, self.projection)

    def unproject(self, points: np.ndarray) -> np.ndarray:
        """Return the data's own coordinates, longitudes in the range that the source uses."""
        return projection.unproject(points, self.projection)

    def mesh(self, *arrays: np.ndarray) -> Mesh:
        """Return the mesh of this data that has these arrays, in the order of `Mesh`."""
        return Mesh(*arrays, period=self.period, by_area=self.by_area)

    def domain(
        self,
        coordinates: np.ndarray,
        cells: np.ndarray | None = None,
        labels: tuple[str, ...] | None = None,
    ) -> Domain:
        """Return stations or a mesh at points (node, dim) in the data's own coordinates."""
        named = zip(self.coordinates, coordinates.T, self.coordinate_units, strict=True)
        axes = tuple(Axis(name, ("node",), values, units) for name, values, units in named)
        kind: Kind = "stations" if cells is None else "mesh"
        return Domain(kind, ("node",), axes, self.projection is not None, cells, labels)
