"""The P1 operators against scikit-fem's assembly."""

import numpy as np
import pytest
import skfem
import torch
from skfem.helpers import dot, grad

from data_prep.io.errors import UserError
from fen_dist.fem.assembly import node_sum
from fen_dist.fem.geometry import Geometry

SPACES = {
    1: (skfem.MeshLine, skfem.ElementLineP1),
    2: (skfem.MeshTri, skfem.ElementTriP1),
    3: (skfem.MeshTet, skfem.ElementTetP1),
}


@pytest.fixture(params=SPACES)
def problem(request):
    """A distorted mesh for both libraries, its lumped mass by scikit-fem, and a random field."""
    mesh_type, element = SPACES[request.param]
    regular, rng = mesh_type().refined(2), np.random.default_rng(0)
    mesh = mesh_type(regular.p + rng.uniform(-0.03, 0.03, regular.p.shape), regular.t)
    basis = skfem.Basis(mesh, element())
    mass = skfem.LinearForm(lambda v, _: v).assemble(basis)
    ours = Geometry.from_mesh(mesh.p.T, mesh.t.T.astype(np.int64), dtype=torch.float64)
    return ours, basis, mass, rng.normal(size=len(mass))


def gradient(mesh, u):
    return mesh.gradient(mesh.gather(torch.tensor(u[None])))


def test_lumped_mass_is_the_integral_of_each_hat(problem):
    ours, _, mass, _ = problem
    np.testing.assert_allclose(ours.mass, mass)


def test_advection_equals_the_assembled_matrix(problem):
    ours, basis, mass, u = problem
    velocity = np.random.default_rng(1).normal(size=(len(ours.points), ours.n_cells, 1))
    matrix = skfem.BilinearForm(lambda u, v, _: dot(velocity, grad(u)) * v).assemble(basis)
    rates = (torch.tensor(velocity[..., 0]) * gradient(ours, u)).sum(dim=1, keepdim=True)
    np.testing.assert_allclose(node_sum(ours)(rates)[0], matrix @ u / mass)


def test_hat_gradients_give_the_stiffness_matrix(problem):
    ours, basis, mass, u = problem
    matrix = skfem.BilinearForm(lambda u, v, _: dot(grad(u), grad(v))).assemble(basis)
    rates = len(ours.cells) * (gradient(ours, u)[:, :, None] * ours.hat_gradients).sum(dim=1)
    np.testing.assert_allclose(node_sum(ours)(rates)[0], matrix @ u / mass)


def test_blocks_add_up_to_the_whole_mesh(problem):
    ours, _, _, u = problem
    u = torch.tensor(u[None])
    parts = sum(node_sum(block)(block.gather(u)) for block in ours.blocks(3))
    torch.testing.assert_close(parts, u)


def test_torch_scatter_gives_the_same_sum_and_gradient(problem):
    pytest.importorskip("torch_scatter", reason="the torch-scatter extra is not installed")
    ours = problem[0]
    rates = torch.randn(2, *ours.cells.shape, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(node_sum(ours, "torch_scatter")(rates), node_sum(ours)(rates))
    assert torch.autograd.gradcheck(node_sum(ours, "torch_scatter"), rates, fast_mode=True)


@pytest.mark.parametrize(
    ("cells", "cause"), [([[0, 1, 2], [0, 1, 3]], "no volume"), ([[0, 1, 2]], "in no cell")]
)
def test_a_broken_mesh_is_refused_with_the_cause(cells, cause):
    with pytest.raises(UserError, match=cause):
        Geometry.from_mesh(np.array([[0, 0], [1, 0], [0, 1], [2, 0.0]]), np.array(cells))
