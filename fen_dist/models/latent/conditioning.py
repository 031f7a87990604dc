"""What the latent FEN's networks read besides the evolving fields, each shaped (node, column)."""

import numpy as np
import torch
from torch import Tensor

from fen_dist.batch import Inputs, Shape
from fen_dist.models.history import History
from fen_dist.models.settings import ResolvedModelSettings

LAGS = (1, 2, 3, 4, 5, 7)


class Conditioning:
    """Assembles those columns, and counts them."""

    def __init__(self, shape: Shape, settings: ResolvedModelSettings) -> None:
        self.shape, self.settings = shape, settings
        lags = [*LAGS, *([cycle / 2, cycle] if (cycle := settings.cycle_steps) else [])]
        self.lags = np.array([lag for lag in lags if lag < settings.context], np.float64)
        self.means = settings.node_statistics and not settings.drift

        self.n_past = shape.features * (len(self.lags) + 2) + shape.forcing
        self.n_timeless = shape.static + (shape.features if self.means else 0)
        self.n_local = 3 * shape.features + 3 + 1 + (shape.space if settings.position else 0)

    def past(self, history: History, departure: Tensor, change: Tensor) -> Tensor:
        """The start frame's `departure` from its level, its recent changes, and the forcing."""
        inputs = history.inputs
        sizes = change * inputs.to_device(np.sqrt(self.lags))[:, None, None]
        changes = (inputs.state - history.before(self.lags)) / sizes
        trailing = (inputs.state - history.trailing_mean()) / (3 * change)
        return torch.cat([departure, *changes, trailing, inputs.forcing[0]]).T

    def timeless(self, inputs: Inputs) -> Tensor:
        """The static fields and the nodes' training means."""
        return torch.cat([inputs.static, inputs.node_mean] if self.means else [inputs.static]).T

    def local(self, history: History, grading: Tensor) -> Tensor:
        """What is not differentiated: where a node is, and what is missing or fixed there."""
        inputs = history.inputs
        missing = (~inputs.observed).to(inputs.frames.dtype)
        wanted = np.minimum([1, max(LAGS), self.settings.context], self.settings.context - 1)
        lacking = inputs.to_device((wanted - history.span[:, None]).clip(0) / wanted.clip(1))
        rows = [inputs.fixed, missing[-1], history.trailing_mean(missing), lacking[inputs.window].T]
        position = [inputs.mesh.points] if self.settings.position else []
        return torch.cat([*rows, grading.T, *position]).T
