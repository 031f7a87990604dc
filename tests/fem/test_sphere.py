"""Solid-body rotation across both poles, with the true velocity."""

import numpy as np
import pytest
import torch

from benchmarks.large import rotation
from data_prep.records import sphere
from fen_dist.fem.geometry import Geometry


@pytest.mark.parametrize("operator", [rotation.by_elements, rotation.by_recovery])
def test_the_error_falls_as_it_does_in_the_plane(operator):
    ours, plane = (
        np.array([rotation.error(operator, surface, count) for count in (500, 2000)])
        for surface in ("sphere", "plane")
    )
    assert ours[0] > 2 * ours[1] and plane[0] > 2 * plane[1]
    assert (ours < 1.25 * plane).all()


def test_the_mass_sums_to_the_spheres_area():
    mesh = rotation.sunflower("sphere", 50)
    large = Geometry.from_mesh(3 * mesh.points.T.numpy(), mesh.cells.T.numpy(), dtype=torch.float64)
    assert float(large.mass.sum()) == pytest.approx(4 * np.pi * 9, rel=1e-12)


def test_the_four_directions_keep_dot_products_and_have_no_jump_anywhere():
    rng = np.random.default_rng(0)
    points = sphere.unit(rng.normal(size=(3000, 3)) * rng.choice([1, 0.1, 1e-4], (3000, 3)))
    near = sphere.unit(points + 1e-3 * sphere.unit(rng.normal(size=points.shape)))
    here, there = (sphere.smooth_components(x) @ sphere.east_north(x) for x in (points, near))
    tangent = np.eye(3) - points[:, :, None] * points[:, None]
    np.testing.assert_allclose(here.mT @ here, tangent, atol=1e-12)
    assert abs(here - there).max() < 0.01
