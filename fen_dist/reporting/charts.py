"""How a mesh lies on the page: in its own coordinates, or in a projection of the globe."""

import numpy as np
import pyproj

from data_prep.records import Mesh, Schema, sphere

CAP_LATITUDE = 15
"""A domain that stays this far on one side of the equator is drawn around its pole."""


class Chart:
    """The coordinates that the model sees."""

    aspect = 1.0

    def __init__(self, mesh: Mesh, schema: Schema, labels: list[str]) -> None:
        self.schema, self.labels, self.nodes = schema, labels, mesh.points

    def place(self, degrees: np.ndarray) -> np.ndarray:
        """Return where longitudes and latitudes lie on the page."""
        return self.schema.project(degrees)

    def in_mesh(self, places: np.ndarray) -> np.ndarray:
        """Return places on the page in the mesh's coordinates."""
        return places

    def arrows(self, places: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return vectors

    def graticule(self) -> np.ndarray | None:
        """Return lines (point, 2) with NaN gaps, which then stand in for the axes."""
        return None


class Degrees(Chart):
    """Longitude and latitude, for a region."""

    def __init__(self, mesh: Mesh, schema: Schema, labels: list[str]) -> None:
        super().__init__(mesh, schema, labels)
        degrees = schema.unproject(mesh.points)
        self.middle = degrees[0, 0]
        self.middle = self.place(degrees)[:, 0].mean()
        self.nodes, self.aspect = self.place(degrees), 1 / np.cos(np.radians(degrees[:, 1].mean()))

    def place(self, degrees: np.ndarray) -> np.ndarray:
        longitudes = (degrees[:, 0] - self.middle + 180) % 360 + self.middle - 180
        return np.column_stack([longitudes, degrees[:, 1]])

    def in_mesh(self, places: np.ndarray) -> np.ndarray:
        return self.schema.project(places)


class EqualArea(Chart):
    """Lambert's projection around a pole, and Equal Earth for all that is larger."""

    def __init__(self, mesh: Mesh, schema: Schema, labels: list[str]) -> None:
        super().__init__(mesh, schema, ["", ""])
        degrees = schema.unproject(mesh.points)
        lon, lat = np.unique(degrees[:, 0] % 360), degrees[:, 1]
        gaps = np.diff(lon, append=lon[0] + 360)
        # The map is cut where the data has its widest gap or, if it has none, at the date line.
        self.middle = round(lon[gaps.argmax()] + gaps.max() / 2 - 180) if gaps.max() > 20 else 0
        kind = "eqearth"
        if lat.min() > CAP_LATITUDE or lat.max() < -CAP_LATITUDE:
            kind = f"laea +lat_0={90 * np.sign(lat[0])}"
        self.projection = pyproj.Proj(f"+proj={kind} +lon_0={self.middle} +R=1")
        self.nodes = self.place(degrees)

    def place(self, degrees: np.ndarray) -> np.ndarray:
        return np.column_stack(self.projection(*degrees.T))

    def in_mesh(self, places: np.ndarray) -> np.ndarray:
        degrees = self._degrees(places)
        points = np.full((len(places), 3 if self.schema.on_sphere else 2), np.nan)
        on_earth = ~np.isnan(degrees[:, 0])
        points[on_earth] = self.schema.project(degrees[on_earth])
        return points

    def arrows(self, places: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Turn eastward and northward components to the page, and keep their length."""
        points = sphere.from_degrees(self._degrees(places))
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        heading = np.einsum("pd,pds->ps", vectors / lengths.clip(1e-300), sphere.east_north(points))
        steps = self.place(sphere.to_degrees(points + 1e-6 * heading)) - places
        return np.asarray(lengths * steps / np.linalg.norm(steps, axis=1)[:, None].clip(1e-300))

    def graticule(self) -> np.ndarray:
        along = np.append(np.linspace(-1, 1, 91), np.nan)
        edge = 180 - 1e-6
        lines = [(0 * along + lon, 89.9 * along) for lon in np.linspace(-edge, edge, 7)]
        lines += [(edge * along, 0 * along + lat) for lat in (-89.9, -60, -30, 0, 30, 60, 89.9)]
        places = self.place(np.hstack(lines).T + np.array([self.middle, 0]))
        return np.where(np.isfinite(places), places, np.nan)

    def _degrees(self, places: np.ndarray) -> np.ndarray:
        """NaN beyond the map's edge."""
        degrees = np.column_stack(self.projection(places[:, 0], places[:, 1], inverse=True))
        degrees = np.where(np.isfinite(degrees), degrees, np.nan)
        returns = np.isclose(self.place(degrees), places, atol=1e-6).all(axis=1)
        return np.where(returns[:, None], degrees, np.nan)


def chart_of(mesh: Mesh, schema: Schema, labels: list[str]) -> Chart:
    if not schema.projection:
        return Chart(mesh, schema, labels)
    region = Degrees(mesh, schema, labels)
    is_region = not schema.on_sphere and np.ptp(region.nodes[:, 0]) < 150
    return region if is_region else EqualArea(mesh, schema, labels)
