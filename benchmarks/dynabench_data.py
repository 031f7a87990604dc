"""DynaBench's six systems (Dulny, Hotho and Krause, 2023), simulated from its official seeds."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.interpolate import RBFInterpolator
from scipy.ndimage import uniform_filter

SIDE, FRAMES, POINTS = 64, 201, 900
_CENTRES = (np.arange(SIDE) + 0.5) / SIDE


def _stencil(before: float, own: float, after: float) -> list[sparse.csr_array]:
    """A three-point stencil along x and along y of the periodic grid."""
    identity = np.eye(SIDE)
    line = before * np.roll(identity, -1, 1) + own * identity + after * np.roll(identity, 1, 1)
    line, identity = sparse.csr_array(line), sparse.csr_array(identity)
    return [sparse.kron(*pair, format="csr") for pair in ((line, identity), (identity, line))]


DX, DY = _stencil(-0.5, 0, 0.5)
LAPLACE = sum(_stencil(1, -2, 1))


def _carried(field: np.ndarray, u: np.ndarray | float, v: np.ndarray | float) -> np.ndarray:
    return -u * (DX @ field) - v * (DY @ field)


def _gas(density: np.ndarray, heat: np.ndarray, u: np.ndarray, v: np.ndarray) -> list[np.ndarray]:
    divergence, pressure = DX @ u + DY @ v, heat * density / 2
    pushed = [
        -u * (d @ u) - v * (d @ v) - d @ pressure
        + 0.01 / density * (DX @ (DX @ own) + DY @ (DY @ own))
        for d, own in ((DX, u), (DY, v))
    ]  # fmt: skip
    return [
        _carried(density, u, v) - density * divergence,
        _carried(heat, u, v) - 2 * heat * divergence + 0.4 / density * (LAPLACE @ heat),
        *pushed,
    ]


# Each system's rates, and the kinds of its initial fields.
SYSTEMS: dict[str, tuple[Callable[..., list[np.ndarray]], str]] = {
    "advection": (lambda u: [_carried(u, 2, 2)], "bumps"),
    "burgers": (
        lambda u, v: [25 * (_carried(w, u, v) + LAPLACE @ w / 2) for w in (u, v)],
        "bumps bumps",
    ),
    "gas_dynamics": (_gas, "raised raised zero zero"),
    "kuramoto_sivashinsky": (
        lambda u: [-((DX @ u) ** 2 + (DY @ u) ** 2) / 2 - LAPLACE @ (u + LAPLACE @ u)],
        "uniform",
    ),
    "reaction_diffusion": (
        lambda u, v: [
            1.2 * (0.1 * (LAPLACE @ u) + u - u**3 - 0.005 - v),
            1.2 * (0.001 * (LAPLACE @ v) + u - v),
        ],
        "noise noise",
    ),
    "wave": (lambda u, speed: [speed, 2.1**2 * (LAPLACE @ u)], "bumps zero"),
}


def seeds(split: str) -> np.ndarray:
    drawn = np.random.default_rng(42).choice(9_000_000, 7000, replace=False) + 1_000_000
    return dict(zip(("train", "val", "test"), np.split(drawn, [5000, 6000]), strict=True))[split]


def simulate(system: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the points (node, 2) and the values (frame, node, field)."""
    rates, kinds = SYSTEMS[system]
    random = np.random.RandomState(seed)
    frames = [np.ravel([_initial(kind, random) for kind in kinds.split()])]

    def rate(_: float, state: np.ndarray) -> np.ndarray:
        return np.concatenate(rates(*state.reshape(-1, SIDE**2)))

    for _ in range(FRAMES - 1):
        frames.append(solve_ivp(rate, (0, 1), frames[-1]).y[:, -1].copy())
    fields = np.reshape(frames, (FRAMES, -1, SIDE**2))[:, : 1 if system == "wave" else None]
    spread = fields.std(axis=-1, keepdims=True)
    fields = (fields - fields.mean(axis=-1, keepdims=True)) / np.where(spread < 1e-10, 1, spread)
    # The benchmark draws its two coarser sets of points first.
    points = random.uniform(size=(15**2 + 22**2 + POINTS, 2))[-POINTS:]
    grid = np.stack(np.meshgrid(_CENTRES, _CENTRES, indexing="ij"), axis=-1).reshape(-1, 2)
    values = RBFInterpolator(grid, fields.transpose(2, 0, 1), neighbors=16)(points)
    return points, values.swapaxes(0, 1).astype(np.float32)


def _initial(kind: str, random: np.random.RandomState) -> np.ndarray:
    shape = SIDE, SIDE
    if kind == "zero":
        return np.zeros(shape)
    if kind == "uniform":
        return random.uniform(size=shape)
    if kind == "noise":
        return 0.1 * uniform_filter(random.normal(size=shape), 3, mode="wrap")
    profile = np.exp(-40 * (_CENTRES - 0.5) ** 2)
    shifts, heights = random.choice(SIDE, (2, 5)), random.uniform(-1, 1, 5)
    bumps = sum(
        height * np.outer(np.roll(profile, x), np.roll(profile, y))
        for height, x, y in zip(heights, *shifts, strict=True)
    )
    return uniform_filter(bumps + (2 if kind == "raised" else 0), 11, mode="wrap")
