"""Geometry on a sphere about the origin. Points are (..., 3), and z points to the north pole."""

import numpy as np

OFF_POLE = 1e-7
"""A pole is moved so many degrees (a centimetre) down its meridian. It then keeps its longitude,
which says where east and north are in the vectors that a file gives there."""
DIRECTIONS = 4
POLAR_LATITUDES = (60.0, 85.0)
"""Between these, the polar directions take over from east and north."""


def from_degrees(coordinates: np.ndarray) -> np.ndarray:
    """Return the points of the unit sphere at these longitudes and latitudes (..., 2)."""
    lon = np.radians(coordinates[..., 0], dtype=np.float64)
    lat = np.radians(coordinates[..., 1].astype(np.float64).clip(OFF_POLE - 90, 90 - OFF_POLE))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def to_degrees(points: np.ndarray) -> np.ndarray:
    x, y, z = np.moveaxis(points, -1, 0)
    lon, lat = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return np.stack([lon, np.where(abs(lat) > 90 - 2 * OFF_POLE, 90 * np.sign(lat), lat)], axis=-1)


def unit(points: np.ndarray) -> np.ndarray:
    return np.asarray(points / np.linalg.norm(points, axis=-1, keepdims=True))


def east_north(points: np.ndarray) -> np.ndarray:
    """Return (..., 2, 3): the unit vectors that point east and north."""
    lon = np.arctan2(points[..., 1], points[..., 0])
    east = np.stack([-np.sin(lon), np.cos(lon), np.zeros_like(lon)], axis=-1)
    return np.stack([east, np.cross(unit(points), east)], axis=-2)


def smooth_components(points: np.ndarray) -> np.ndarray:
    """Return (node, 4, 2), which takes a vector's east and north to four smooth components.

    No two directions vary smoothly over a whole sphere. These four do: east and north, which fade
    out towards the poles, and the two axes of a polar map, which fade in. Dot products are the same
    in them, so the transpose leads back.
    """
    lon, lat = to_degrees(points).T
    polar = np.pi / 2 * np.interp(abs(lat), POLAR_LATITUDES, (0, 1))
    sin, cos, side = np.sin(np.radians(lon)), np.cos(np.radians(lon)), np.sign(lat)
    compass = np.cos(polar) * np.eye(2)[..., None]
    map_axes = np.sin(polar) * np.array([[-sin, -side * cos], [cos, -side * sin]])
    return np.concatenate([compass, map_axes]).transpose(2, 0, 1)


def turning(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the factor by which east + i north changes as a vector is carried between points."""
    before, after = (axes[:, 0] + 1j * axes[:, 1] for axes in (east_north(start), east_north(end)))
    factor = (after * before.conj()).sum(axis=1)
    return np.asarray(factor / abs(factor).clip(1e-300))


def offsets(centres: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return (node, other, 2): the way east and north along a great circle to each of `others`."""
    flat = others @ east_north(centres).mT
    radius = np.linalg.norm(centres, axis=-1)[:, None, None]
    across = np.linalg.norm(flat, axis=-1, keepdims=True)
    arc = radius * np.arctan2(across, others @ centres[..., None] / radius)
    return np.asarray(np.where(across > 1e-12 * radius, flat * arc / across.clip(1e-300), 0))


def triangle_areas(corners: np.ndarray) -> np.ndarray:
    """Return the areas of spherical triangles (cell, 3, 3), after Van Oosterom and Strackee."""
    a, b, c = unit(corners).swapaxes(0, 1)
    above = abs((a * np.cross(b - a, c - a)).sum(axis=1))
    excess = 2 * np.arctan2(above, 1 + (a * b + b * c + c * a).sum(axis=1))
    return np.asarray(excess * np.square(corners[:, 0]).sum(axis=1))


def grid_areas(points: np.ndarray) -> np.ndarray:
    """Return the area around each point of a grid (row, column, 3), up to a common factor."""
    down, along = (np.diff(points, axis=axis) for axis in (0, 1))
    sides = []
    for axis, steps in enumerate((down, along)):
        lengths = np.moveaxis(np.linalg.norm(steps, axis=-1), axis, 0)
        lengths = np.concatenate([lengths[:1], lengths, lengths[-1:]])
        sides.append(np.moveaxis(lengths[1:] + lengths[:-1], 0, axis))
    return np.asarray(np.nan_to_num(sides[0] * sides[1]))
