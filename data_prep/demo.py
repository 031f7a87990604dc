"""The demo: dye in a round tank, carried around an island, diffusing, and fed by a source.

    du/dt = -v . grad(u) + diffusivity * laplacian(u) + source

The flow is steady and follows the walls, so nothing enters or leaves the tank.
"""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

ISLAND, WALL = 0.25, 1.0
DIFFUSIVITY = 4e-4
FRAME_STEP = 0.1
TRAJECTORIES, FRAMES, GRID = 10, 72, 48
_RINGS, _SPOKES = 32, 96


def velocity(points: np.ndarray) -> np.ndarray:
    """Return the true velocity in m/s at points (..., 2) in m."""
    x, y = np.moveaxis(np.asarray(points, dtype=np.float64), -1, 0)
    return _turn_rate(np.hypot(x, y))[..., None] * np.stack([-y, x], axis=-1)


def source(points: np.ndarray) -> np.ndarray:
    """Return the dye that is added in a second at points (..., 2)."""
    return 0.15 * _bump(points, np.array([0.0, -0.55]), 0.2)


def simulate() -> "xr.Dataset":
    """Return the trajectories on a square grid, which is missing outside the water."""
    import xarray as xr
    from scipy.linalg import expm
    from scipy.ndimage import map_coordinates

    width = (WALL - ISLAND) / _RINGS
    radius = ISLAND + width * (np.arange(_RINGS) + 0.5)
    angle = 2 * np.pi * np.arange(_SPOKES) / _SPOKES
    polar = radius[:, None, None] * np.stack([np.cos(angle), np.sin(angle)], axis=-1)

    # Each Fourier mode in the angle evolves by itself: finite volumes in the radius, exact in time.
    modes = np.arange(_SPOKES // 2 + 1)[:, None]
    slope = np.diff(np.eye(_RINGS), axis=0) / width
    radial = -(slope.T * (radius[:-1] + width / 2)) @ slope / radius[:, None]
    local = -1j * modes * _turn_rate(radius) - DIFFUSIVITY * (modes / radius) ** 2
    half_step = expm((DIFFUSIVITY * radial + local[..., None] * np.eye(_RINGS)) * FRAME_STEP / 2)
    added = FRAME_STEP * np.fft.rfft(source(polar)).T[..., None]
    rng = np.random.default_rng(0)
    states = [np.fft.rfft([_blobs(polar, rng) for _ in range(TRAJECTORIES)]).T]
    for _ in range(FRAMES - 1):
        states.append(half_step @ (half_step @ states[-1] + added))
    fields = np.fft.irfft(np.transpose(states, (3, 0, 2, 1)))

    axis = np.linspace(-WALL, WALL, GRID)
    x, y = np.meshgrid(axis, axis)
    water = (np.hypot(x, y) >= ISLAND) & (np.hypot(x, y) <= WALL)
    ring = np.clip((np.hypot(x, y)[water] - radius[0]) / width, 0, _RINGS - 1)
    spoke = np.arctan2(y, x)[water] * _SPOKES / (2 * np.pi)
    dye = np.full((TRAJECTORIES, FRAMES, GRID, GRID), np.nan, dtype=np.float32)
    for index in np.ndindex(TRAJECTORIES, FRAMES):
        dye[index][water] = map_coordinates(fields[index], [ring, spoke], order=1, mode="grid-wrap")
    return xr.Dataset(
        {"dye": (("trajectory", "time", "y", "x"), dye, {"units": "g m-3"})},
        {
            "time": ("time", FRAME_STEP * np.arange(FRAMES), {"units": "s"}),
            "y": ("y", axis, {"units": "m"}),
            "x": ("x", axis, {"units": "m"}),
        },
    )


def _turn_rate(radius: np.ndarray) -> np.ndarray:
    """Radians a second: the water turns faster near the island."""
    return 0.55 - 0.2 * radius


def _bump(points: np.ndarray, centre: np.ndarray, size: float) -> np.ndarray:
    return np.asarray(np.exp(-((points - centre) ** 2).sum(axis=-1) / (2 * size**2)))


def _blobs(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return blobs of dye, spread around the island."""
    count = 5
    angles = 2 * np.pi * (np.arange(count) + rng.uniform(0, 0.7, count) + rng.uniform()) / count
    centres = rng.uniform(0.35, 0.9, (count, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    blobs = [_bump(points, centre, rng.uniform(0.18, 0.28)) for centre in centres]
    return np.tensordot(rng.uniform(0.4, 1.4, count), blobs, axes=1)
