"""Carry a hill once around by solid-body rotation, with the true velocity.

    python -m benchmarks.large.rotation

On the sphere its way leads over both poles. In the plane it is as long, at the same node spacing.
"""

import numpy as np
import torch
from scipy.spatial import ConvexHull
from torchdiffeq import odeint

from data_prep.meshing import triangulate
from data_prep.records import sphere
from fen_dist.fem.assembly import node_sum
from fen_dist.fem.derivatives import Derivatives
from fen_dist.fem.geometry import Geometry

DAMPING = 0.3
HILL = np.array([0.8, -0.6, 0.0])
AXES = {"sphere": np.array([0.6, 0.8, 0.0]), "plane": np.array([0.0, 0.0, 1.0])}


def sunflower(surface: str, count: int) -> Geometry:
    """Return the unit sphere with `count` nodes, or a disc of radius 3 with the same density."""
    count = count if surface == "sphere" else count * 9 // 4
    share, turn = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - 5**0.5)
    around = np.column_stack([np.cos(turn), np.sin(turn)])
    if surface == "plane":
        points = 3 * np.sqrt(share)[:, None] * around
        return Geometry.from_mesh(points, triangulate(points), dtype=torch.float64)
    points = np.column_stack([2 * np.sqrt(share - share**2)[:, None] * around, 1 - 2 * share])
    return Geometry.from_mesh(points, ConvexHull(points).simplices, dtype=torch.float64)


def in_3d(points: torch.Tensor) -> np.ndarray:
    return np.pad(points.T.numpy(), ((0, 0), (0, 3 - len(points))))


def by_elements(mesh: Geometry, axis: np.ndarray):
    """As `tfen` transports."""
    velocity = torch.tensor(np.cross(axis, in_3d(mesh.centres)).T[: len(mesh.points)])
    to_nodes = node_sum(mesh)
    return lambda t, u: to_nodes(-(velocity * mesh.gradient(mesh.gather(u))).sum(1, keepdim=True))


def by_recovery(mesh: Geometry, axis: np.ndarray):
    """As `latent_fen` transports. Such stencils need damping, which the model has to learn."""
    derivatives, points = Derivatives.on([mesh]), in_3d(mesh.points)
    directions = np.eye(3)[:2]
    if mesh.on_sphere:
        directions = sphere.smooth_components(points) @ sphere.east_north(points)
    velocity = torch.tensor(directions @ np.cross(axis, points)[..., None])[..., 0]
    velocity = velocity / derivatives.length

    def rate(t, u):
        _, *gradient, _, to_mean = derivatives(u.T).T
        fourth_order = -DAMPING * velocity.norm(dim=1) * derivatives(to_mean[:, None])[:, -1]
        return (fourth_order - (velocity.T * torch.stack(gradient)).sum(dim=0))[None]

    return rate


def error(operator, surface: str, count: int) -> float:
    """Return the relative RMS error after one turn, where the hill has been."""
    mesh, axis = sunflower(surface, count), AXES[surface]
    hill = torch.tensor(np.exp(-2 * np.square(in_3d(mesh.points) - HILL).sum(axis=1)))
    rate, inner = operator(mesh, axis), mesh.points.norm(dim=0) < 2.7
    times = torch.linspace(0, 2 * np.pi, 2, dtype=torch.float64)
    options = {"method": "rk4", "options": {"step_size": mesh.spacing / 3}}
    solved = odeint(lambda t, u: rate(t, u) * inner, hill[None], times, **options)[-1, 0]
    return float(((solved - hill).square() @ mesh.mass / (hill.square() @ mesh.mass)).sqrt())


def main() -> None:
    counts = 500, 2000, 8000
    print("nodes on the sphere:", counts)
    for operator in (by_elements, by_recovery):
        for surface in AXES:
            print(
                operator.__name__, surface, *(f"{error(operator, surface, n):.4f}" for n in counts)
            )
    print("mass over 4 pi, less one:", float(sunflower("sphere", 500).mass.sum()) / (4 * np.pi) - 1)


if __name__ == "__main__":
    main()
