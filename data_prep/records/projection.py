"""Longitude and latitude to a plane in which distances are true, or else to the sphere."""

import math
from typing import Any

import numpy as np

from data_prep.io.errors import require
from data_prep.records import sphere

EARTH_RADIUS = 6_371_008.8
SPHERE = f"+proj=geocent +R={EARTH_RADIUS} +units=m"
MOST_DEGREES_IN_A_PLANE = 60
"""From the domain's centre. There, the plane stretches distances across the radius by 21%."""
_WRAP = " +lon_wrap=180"


def choose(coordinates: np.ndarray, *, by_compass: bool) -> str:
    """Return the azimuthal equidistant projection about the points (node, 2), as a PROJ string.

    Points that reach too far for it get `SPHERE`. So do those around a pole, if their grid or
    their vectors go `by_compass`.
    """
    coordinates = coordinates[np.isfinite(coordinates).all(axis=1)]
    require(
        np.abs(coordinates[:, 1]).max() <= 90 and np.abs(coordinates[:, 0]).max() <= 720,
        "The coordinates look like longitude and latitude by name, but are not degrees. "
        "Check data.coordinates (longitude comes first), or set data.geographic=false.",
    )
    directions = sphere.from_degrees(_normalise(coordinates)).T
    # An exact sum does not depend on the order of the points.
    x, y, z = total = np.array([math.fsum(row) for row in directions])
    cosine = (total @ directions).min() / max(float(np.linalg.norm(total)), 1e-300)
    reach = math.degrees(math.acos(np.clip(cosine, -1, 1)))
    wrap = _WRAP if coordinates[:, 0].max() > 180 else ""
    if reach > MOST_DEGREES_IN_A_PLANE or (by_compass and _surround_a_pole(coordinates)):
        return SPHERE + wrap
    lon_0 = round(math.degrees(math.atan2(y, x)), 2)
    lat_0 = round(math.degrees(math.atan2(z, math.hypot(x, y))), 2)
    return f"+proj=aeqd +lon_0={lon_0} +lat_0={lat_0} +R={EARTH_RADIUS} +units=m{wrap}"


def is_sphere(projection: str | None) -> bool:
    return projection in (SPHERE, SPHERE + _WRAP)


def project(coordinates: np.ndarray, projection: str | None) -> np.ndarray:
    coordinates = np.asarray(coordinates, dtype=np.float64)
    if projection is None:
        return coordinates
    if is_sphere(projection):
        return EARTH_RADIUS * sphere.from_degrees(_normalise(coordinates))
    return np.column_stack(_transform(projection)(*_normalise(coordinates).T))


def unproject(points: np.ndarray, projection: str | None) -> np.ndarray:
    points = np.asarray(points, dtype=np.float64)
    if projection is None:
        return points
    if is_sphere(projection):
        lon, lat = sphere.to_degrees(points).round(9).T
    else:
        lon, lat = _transform(projection)(*points.T, inverse=True)
    return np.column_stack([lon % 360 if _WRAP in projection else lon, lat]).round(9)


def _surround_a_pole(coordinates: np.ndarray) -> bool:
    longitudes = np.unique(coordinates[:, 0] % 360)
    return bool(np.diff(longitudes, append=longitudes[0] + 360).max() < 180)


def _transform(projection: str) -> Any:
    import pyproj

    # The text may come from a model file, and other PROJ strings can name files or URLs.
    keys = {part.partition("=")[0] for part in projection.split()[1:]}
    require(
        projection.startswith("+proj=aeqd ")
        and keys <= {"+lon_0", "+lat_0", "+R", "+units", "+lon_wrap"},
        f"The projection '{projection}' is not one that this program writes.",
    )
    return pyproj.Proj(projection.removesuffix(_WRAP))


def _normalise(coordinates: np.ndarray) -> np.ndarray:
    """Give 350.1 and -9.9 degrees the same bits, so that both give the same mesh."""
    lon, lat = coordinates.T
    return np.round(np.column_stack([(lon + 180) % 360 - 180, lat]), 9)
