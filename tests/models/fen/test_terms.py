"""What the flux, diffusion and relaxation terms guarantee, whatever their networks learn."""

import numpy as np
import pytest
import torch

from fen_dist.batch import Shape
from fen_dist.fem.assembly import node_sum
from fen_dist.fem.geometry import Geometry
from fen_dist.models.fen import FEN
from fen_dist.models.fen.terms import diffusivity
from fen_dist.models.settings import ModelSettings
from fen_dist.windows.arrays import inputs_from_arrays
from tests.meshes import random_model, square, waves

FLUX = {"name": "flux_fen", "context": 1}


@pytest.mark.parametrize("term", ["flux", "diffusion"])
def test_within_closed_boundaries_each_integral_is_conserved_to_rounding(term):
    inputs = waves(dtype=torch.float64)
    values = random_model(size=0.5, **FLUX, terms=[term], boundary="closed").double()(inputs).values
    assert (values - inputs.state).abs().max() > 1e-2
    drift = (values - inputs.state) @ inputs.mesh.mass
    assert drift.abs().max() < 1e-14


@pytest.mark.parametrize("space", [1, 2, 3])
def test_at_open_boundaries_a_constant_flux_changes_nothing(space):
    points = np.random.default_rng(0).random((40, space))
    mesh = inputs_from_arrays(points, points, [0, 1], dtype=torch.float64).mesh
    flux = torch.arange(1.0, space + 1).double()[:, None, None]

    def rate(open_boundary):
        at_vertices = (flux * mesh.convergence(open_boundary=open_boundary)).sum(dim=0)
        return node_sum(mesh)(at_vertices[None]).abs().max()

    assert rate(True) < 1e-9 and rate(False) > 1


def test_the_convergence_of_a_linear_flux_is_exact_inside():
    points = square(7)
    mesh = Geometry.from_mesh(points, waves(7).mesh.cells.T.numpy(), dtype=torch.float64)
    flux = torch.tensor([[2.0, 1], [5, -3]]).double() @ mesh.centres
    rates = node_sum(mesh)((flux[:, None] * mesh.convergence(open_boundary=True)).sum(dim=0)[None])
    np.testing.assert_allclose(rates[0, ((points > 0) & (points < 1)).all(axis=1)], 1.0)


@pytest.mark.parametrize("term", ["diffusion", "relaxation"])
def test_no_weights_make_a_damping_term_add_energy(term):
    inputs, model = waves(), random_model(size=3.0, **FLUX, terms=[term])
    rate = model.bind(inputs)
    for _ in range(10):
        u = 3 * torch.randn_like(inputs.state)
        assert ((u * rate(torch.tensor(1.0), u)) @ inputs.mesh.mass < 0).all()


def test_the_flux_does_not_depend_on_the_evolving_state_and_fades():
    inputs, model = waves(), random_model(size=3.0, **FLUX, terms=["flux", "trend"])
    rate, t = model.bind(inputs), torch.tensor(2.0)
    assert torch.equal(rate(t, inputs.state), rate(t, 100 * torch.randn_like(inputs.state)))
    assert rate(50 * t, inputs.state).abs().max() < 1e-5 * rate(t, inputs.state).abs().max()


def test_the_diffusion_term_recovers_a_heat_equations_coefficient():
    """Cosines are the heat equation's modes in an insulated square."""
    true, points, times = 2e-3, square(17, jitter=0.1), np.arange(5.0)
    numbers = np.pi * np.array([[1, 2], [2, 0], [1, 1]])
    modes = np.cos(points[:, None] * numbers).prod(axis=2)
    frames = np.exp(-true * np.outer(times, np.square(numbers).sum(axis=1))) @ modes.T
    inputs, targets = (
        inputs_from_arrays(points, frames[0, :, None], times),
        torch.tensor(frames[1:]),
    )
    torch.manual_seed(0)
    model = FEN(Shape(1, 2), ModelSettings("tfen", terms=["diffusion"], width=8, depth=1))
    optimiser = torch.optim.Adam(model.parameters(), 0.1, betas=(0.5, 0.9))
    for step in range(60):
        optimiser.param_groups[0]["lr"] = 0.1 * (1 - step / 60) ** 2
        optimiser.zero_grad()
        (model(inputs).values[:, 0] - targets).abs().mean().backward()
        optimiser.step()
    cells, outputs = model.coefficients(inputs, torch.tensor(0.0), inputs.state)
    assert diffusivity(outputs["diffusion"], cells).median().item() == pytest.approx(true, rel=0.1)
