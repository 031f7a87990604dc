"""Longitude and latitude to a plane in which distances are true."""

import math
from typing import Any

import numpy as np

from data_prep.io.errors import require
from data_prep.io.limits import MAX_DEGREES_FROM_CENTRE

EARTH_RADIUS = 6_371_008.8


def choose(coordinates: np.ndarray) -> str:
    """Return the azimuthal equidistant projection about the points (node, 2), as a PROJ string."""
    coordinates = coordinates[np.isfinite(coordinates).all(axis=1)]
    require(
        np.abs(coordinates[:, 1]).max() <= 90 and np.abs(coordinates[:, 0]).max() <= 720,
        "The coordinates look like longitude and latitude by name, but are not degrees. "
        "Check data.coordinates (longitude comes first), or set data.geographic=false.",
    )
    lon, lat = np.radians(_normalise(coordinates)).T
    directions = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    # An exact sum does not depend on the order of the points.
    x, y, z = total = np.array([math.fsum(row) for row in directions])
    cosine = (total @ directions).min() / max(float(np.linalg.norm(total)), 1e-300)
    reach = math.degrees(math.acos(np.clip(cosine, -1, 1)))
    require(
        reach <= MAX_DEGREES_FROM_CENTRE,
        f"The domain reaches {reach:.0f} degrees from its centre, too far for one plane (the "
        f"limit is {MAX_DEGREES_FROM_CENTRE}). Crop it with data.region=[west,east,south,north].",
    )
    lon_0 = round(math.degrees(math.atan2(y, x)), 2)
    lat_0 = round(math.degrees(math.atan2(z, math.hypot(x, y))), 2)
    wrap = " +lon_wrap=180" if coordinates[:, 0].max() > 180 else ""
    return f"+proj=aeqd +lon_0={lon_0} +lat_0={lat_0} +R={EARTH_RADIUS} +units=m{wrap}"


def project(coordinates: np.ndarray, projection: str | None) -> np.ndarray:
    coordinates = np.asarray(coordinates, dtype=np.float64)
    if projection is None:
        return coordinates
    return np.column_stack(_transform(projection)(*_normalise(coordinates).T))


def unproject(points: np.ndarray, projection: str | None) -> np.ndarray:
    points = np.asarray(points, dtype=np.float64)
    if projection is None:
        return points
    lon, lat = _transform(projection)(*points.T, inverse=True)
    return np.column_stack([lon % 360 if "+lon_wrap" in projection else lon, lat]).round(9)


def _transform(projection: str) -> Any:
    import pyproj

    # The text may come from a model file, and other PROJ strings can name files or URLs.
    keys = {part.partition("=")[0] for part in projection.split()[1:]}
    require(
        projection.startswith("+proj=aeqd ")
        and keys <= {"+lon_0", "+lat_0", "+R", "+units", "+lon_wrap"},
        f"The projection '{projection}' is not one that this program writes.",
    )
    return pyproj.Proj(projection.removesuffix(" +lon_wrap=180"))


def _normalise(coordinates: np.ndarray) -> np.ndarray:
    """Give 350.1 and -9.9 degrees the same bits, so that both give the same mesh."""
    lon, lat = coordinates.T
    return np.round(np.column_stack([(lon + 180) % 360 - 180, lat]), 9)
