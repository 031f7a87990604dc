"""Small meshes and models for tests that need no store."""

import numpy as np
import torch

from fen_dist.batch import Shape
from fen_dist.models.registry import build_model
from fen_dist.models.settings import ModelSettings
from fen_dist.solver.settings import SolverSettings
from fen_dist.windows.arrays import inputs_from_arrays


def square(side, jitter=0.2):
    """Points on the unit square: a grid whose inner points are moved a little."""
    grid = np.indices([side, side]).reshape(2, -1).T.astype(float)
    inside = (grid > 0) & (grid < side - 1)
    shifts = np.random.default_rng(0).uniform(-jitter, jitter, grid.shape)
    return (grid + inside * shifts) / (side - 1)


def waves(side=6, times=(0, 1, 2, 3), **options):
    """One window of two smooth fields."""
    points = square(side)
    return inputs_from_arrays(points, np.sin(points @ [[3, 1], [2, -4]]), times, **options)


def random_model(solver=None, shape=Shape(2, 2), size=0.05, **settings):  # noqa: B008
    """A FEN whose rate is not zero."""
    torch.manual_seed(0)
    settings = ModelSettings(**{"name": "tfen", "width": 8, "depth": 2, **settings})
    model = build_model(shape, settings, SolverSettings(**(solver or {})))
    for parameter in model.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=size)
    return model


def gradient(model, inputs):
    model.zero_grad()
    model(inputs).values.square().mean().backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def relative(ours, theirs):
    return float((ours - theirs).detach().norm() / theirs.detach().norm())
