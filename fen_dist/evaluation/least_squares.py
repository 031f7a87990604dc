"""A linear forecast from each node's and its neighbours' last frames."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from fen_dist.batch import Forecast, Inputs
from fen_dist.evaluation.references import fitting_batches
from fen_dist.fem.assembly import node_sum
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows

CONTEXT = 3
RINGS = 2
RIDGE = 1e-5
"""Relative to each predictor's own size; it only keeps repeated predictors solvable."""


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A stencil for any mesh: all nodes share one regression for each lead step and feature."""

    weights: Tensor
    """(step, feature, predictor), for the change since the start frame."""

    @classmethod
    def fit(cls, train: Windows, loader: Loader) -> Self:
        # Windows whose context repeats a trajectory's first frame would bend the fit.
        if (whole := train.starts[:, 1] >= CONTEXT - 1).any():
            train = train[whole]
        gram = moments = torch.zeros((), dtype=torch.float64)
        for inputs, targets in fitting_batches(train, loader):
            x = predictors(inputs).double()
            moments = moments + ((targets.values - inputs.state) * targets.observed).double() @ x.T
            if targets.observed.all():
                gram = gram + x @ x.T
            else:
                grams = torch.stack([(x * seen) @ x.T for seen in targets.observed.flatten(0, 1)])
                gram = gram + grams.unflatten(0, moments.shape[:2])
        gram = gram + torch.diag_embed(RIDGE * gram.diagonal(dim1=-2, dim2=-1) + 1e-9)
        return cls(torch.linalg.solve(gram, moments[..., None])[..., 0])

    def __call__(self, inputs: Inputs) -> Forecast:
        change = (self.weights @ predictors(inputs).double()).to(inputs.state.dtype)
        return Forecast(inputs.state + change * ~inputs.fixed)


def predictors(inputs: Inputs) -> Tensor:
    """(predictor, node): the frames and the training mean, and their means and slopes in rings."""
    mesh, to_nodes = inputs.mesh, node_sum(inputs.mesh)
    fields = torch.cat([inputs.frames.flatten(0, 1), inputs.node_mean])
    rows = [torch.ones_like(fields[:1]), fields]
    for _ in range(RINGS):
        corners = mesh.gather(fields)
        fields = to_nodes(corners.mean(dim=1, keepdim=True))
        rows += [fields, to_nodes(mesh.gradient(corners).flatten(0, 1)[:, None])]
    return torch.cat(rows)
