"""Fields on the whole sphere, with known values."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial.transform import Rotation

AXIS = np.array([0.6, 0.8, 0.0])
"""Turning about it carries a field across both poles."""


def directions(lon, lat):
    """Return the unit vectors up, east and north."""
    lon, lat = np.broadcast_arrays(np.radians(lon), np.radians(lat))
    up = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)
    east = np.stack([-np.sin(lon), np.cos(lon), 0 * lon], axis=-1)
    return up, east, np.cross(up, east)


def turned(points, angle):
    return points @ Rotation.from_rotvec(angle * AXIS).as_matrix()


def pattern(points):
    x, y, z = np.moveaxis(points, -1, 0)
    return np.sin(2 * x + z) + y * z


def wind(lon, lat, angle=0.0):
    """Return the eastward and northward parts of a smooth flow that blows over the poles."""
    up, east, north = directions(lon, lat)
    vectors = np.cross(turned(np.array([0.0, 1.0, 0.5]), -angle), up)
    return (vectors * east).sum(axis=-1), (vectors * north).sum(axis=-1)


def globe(frames=4, lon=None, lat=None, speed=0.1):
    """A scalar `h` and a wind (`u`, `v`) that turn about `AXIS`."""
    lon = np.arange(0, 360, 10.0) if lon is None else lon
    lat = np.arange(90, -91, -10.0) if lat is None else lat
    angles, up = speed * np.arange(frames), directions(lon, lat[:, None])[0]
    u, v = np.stack([wind(lon, lat[:, None], angle) for angle in angles], axis=1)
    dims, units = ("time", "lat", "lon"), {"units": "m s-1"}
    return xr.Dataset(
        {
            "h": (dims, np.array([pattern(turned(up, angle)) for angle in angles])),
            "u": (dims, u, units),
            "v": (dims, v, units),
        },
        {"time": pd.date_range("2020-01-01", periods=frames), "lat": lat, "lon": lon},
    )
