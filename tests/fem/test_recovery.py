"""Recovered derivatives against closed forms."""

import numpy as np
import pytest
import torch
from scipy.spatial import ConvexHull

from data_prep.meshing import triangulate
from data_prep.records import sphere
from fen_dist.fem.derivatives import Derivatives
from fen_dist.fem.geometry import Geometry
from tests.meshes import square


def geometry(points, cells=None):
    cells = triangulate(points) if cells is None else cells
    return Geometry.from_mesh(points, cells, dtype=torch.float64)


def recovered(mesh, values, resolution=None):
    """Return the gradient (node, space) and the Laplacian (node,), in the points' own unit."""
    derivatives = Derivatives.on([mesh], resolution)
    columns = derivatives(torch.tensor(values[:, None]))
    length = derivatives.length
    return (columns[:, 1:-2] / length).numpy(), (2 * columns[:, -2] / length[:, 0] ** 2).numpy()


def misfit(found, true):
    return np.linalg.norm(found - true) / np.linalg.norm(true)


@pytest.mark.parametrize(("space", "side"), [(1, 60), (2, 24), (3, 12)])
def test_a_smooth_wave_has_its_gradient_and_laplacian(space, side):
    grid = np.indices([side] * space).reshape(space, -1).T
    points = (grid + np.random.default_rng(0).uniform(-0.3, 0.3, grid.shape)) / side
    k, inner = np.array([4.0, -3.0, 2.0])[:space], ((grid > 1) & (grid < side - 2)).all(axis=1)
    gradient, laplacian = recovered(geometry(points), np.sin(points @ k))
    assert misfit(gradient[inner], (np.cos(points @ k)[:, None] * k)[inner]) < 0.03
    assert misfit(laplacian[inner], (-k @ k * np.sin(points @ k))[inner]) < 0.2


def test_a_constant_has_no_derivative_even_at_the_boundary():
    columns = Derivatives.on([geometry(square(7))])(torch.full((49, 1), 3.0, dtype=torch.float64))
    assert (columns[:, 0] == 3).all() and columns[:, 1:].abs().max() < 1e-12


@pytest.mark.parametrize("side", [12, 40, 60])
def test_other_meshes_give_the_same_derivatives_at_the_models_resolution(side):
    points = square(side)
    inner = (abs(points - 0.5) < 0.3).all(axis=1)
    gradient, laplacian = recovered(geometry(points), np.sin(3 * points[:, 0]), resolution=1 / 20)
    assert misfit(gradient[inner, 0], 3 * np.cos(3 * points[inner, 0])) < 0.03
    assert misfit(laplacian[inner], -9 * np.sin(3 * points[inner, 0])) < 0.15


def test_a_graded_mesh_has_no_large_weights():
    radius, angle = np.meshgrid(np.geomspace(1e-3, 1, 35), np.arange(30) * 2 * np.pi / 30)
    points = np.column_stack([(radius * f(angle)).ravel() for f in (np.cos, np.sin)])
    mesh = geometry(np.vstack([points, [0, 0]]))
    noise = torch.tensor(np.random.default_rng(0).normal(size=(mesh.n_nodes, 1)))
    assert Derivatives.on([mesh])(noise)[:, 1:].abs().max() < 8
    gradient, _ = recovered(mesh, mesh.points[0].numpy())
    assert np.median(abs(gradient - [1, 0]).max(axis=1)) < 0.02


def test_nothing_reaches_across_a_thin_wall():
    points = square(16)
    cells = triangulate(points)
    left = points[:, 0] < 0.5
    beside = left[cells].all(axis=1) | (~left[cells]).all(axis=1)
    columns = Derivatives.on([geometry(points, cells[beside])])(torch.tensor(1.0 * left[:, None]))
    assert columns[:, 1:].abs().max() < 1e-12


def test_the_backward_pass_is_the_transpose_on_a_union_of_meshes():
    derivatives = Derivatives.on([geometry(square(3)), geometry(square(4))])
    z = torch.randn(25, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(derivatives, z)


def test_triangles_on_a_sphere_have_its_area_and_its_harmonics():
    number = np.arange(1500)
    z, turn = 1 - (2 * number + 1) / 1500, number * np.pi * (3 - 5**0.5)
    points = np.column_stack([*(np.sqrt(1 - z**2) * f(turn) for f in (np.cos, np.sin)), z])
    mesh = geometry(points, ConvexHull(points).simplices)
    assert mesh.dimension == 2 and not mesh.normals.any() and not mesh.faces_out.any()
    assert float(mesh.mass.sum()) == pytest.approx(4 * np.pi, rel=1e-12)

    gradient, laplacian = recovered(mesh, z)
    gradient = np.einsum(
        "nd,nde,nes->ns", gradient, sphere.smooth_components(points), sphere.east_north(points)
    )
    assert misfit(gradient, [0, 0, 1] - z[:, None] * points) < 0.03
    assert misfit(laplacian, -2 * z) < 0.1
    centres = mesh.centres / mesh.centres.norm(dim=0)
    true = torch.tensor([[0], [0], [1]]) - centres[2] * centres
    assert misfit(mesh.gradient(mesh.gather(mesh.points[2:]))[0], true) < 0.03
