"""Parity with numbers computed by the FEN authors' implementation."""

import numpy as np
import pytest
import torch

from benchmarks.parity import from_textbook
from fen_dist.batch import Shape
from fen_dist.models.fen import FEN
from fen_dist.models.settings import ModelSettings
from fen_dist.solver.settings import SolverSettings
from fen_dist.windows.arrays import inputs_from_arrays

CASES = ["fen_2d", "tfen_1d", "tfen_2d", "tfen_2d_fixed_nodes", "tfen_3d"]
PATHS = {
    "direct": ({}, {"gradient": "direct"}),
    "recompute": ({}, {"gradient": "recompute"}),
    "adjoint": ({}, {"gradient": "adjoint"}),
    "half kept": ({}, {"gradient": "auto", "memory_gb": 3e-3}),
    "torch_scatter": ({"node_sum": "torch_scatter"}, {}),
    "plain": ({"tuned": False}, {"gradient": "direct"}),
}


def relative(ours, theirs):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def by_window(values):
    """(..., feature, node of two windows) to (window, ..., node, feature)."""
    return torch.stack(values.detach().mT.chunk(2, dim=-2))


def check_parity(file, model_options, solver_options):
    golden = np.load(file)
    shape = Shape(golden["u0"].shape[2], golden["nodes"].shape[1])
    position, period = bool(golden["sees_position"]), float(golden["period"]) or None

    def converted(prefix):
        tensors = {k.removeprefix(prefix): torch.tensor(golden[k]) for k in golden if prefix in k}
        return from_textbook(tensors, shape, position=position, periodic=bool(period))

    name = file.stem.partition("_")[0]
    model = FEN(
        shape,
        ModelSettings(name, width=24, depth=3, position=position, period=period, **model_options),
        SolverSettings("dopri5", 1e-6, 1e-6, **solver_options),
    )
    model.load_state_dict(converted("weight/"))
    inputs = inputs_from_arrays(
        golden["nodes"], golden["u0"], golden["t"], cells=golden["cells"], fixed=golden["fixed"]
    )

    assert relative(inputs.mesh.mass.chunk(2)[1], golden["lumped_mass"]) < 1e-5
    rate = model.bind(inputs)(torch.tensor(0.0), inputs.state)
    assert relative(by_window(rate), golden["rate"]) < 1e-5
    forecast = model(inputs).values
    assert relative(by_window(forecast), golden["forecast"]) < 1e-4
    forecast.square().mean().backward()
    expected = converted("gradient/")
    for key, parameter in model.named_parameters():
        assert relative(parameter.grad, expected[key]) < 1e-3, key


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("case", CASES)
def test_mass_rate_forecast_and_gradient_match_the_authors(shared, case, path):
    if path == "torch_scatter":
        pytest.importorskip(path, reason="the torch-scatter extra is not installed")
    check_parity(shared / "golden" / f"{case}.npz", *PATHS[path])
