"""Forecasts that any learned model has to beat. They start from the same filled frames."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from fen_dist.batch import Forecast, Inputs
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows

FITTING_WINDOWS = 512


def persistence(inputs: Inputs) -> Forecast:
    """Repeat the start frame."""
    return Forecast(inputs.state.expand(inputs.lead_times.shape[1], -1, -1))


@dataclass(frozen=True, eq=False)
class DampedPersistence:
    """Let the start frame decay to each node's training mean."""

    factors: np.ndarray
    """(step,)"""

    @classmethod
    def fit(cls, train: Windows, loader: Loader) -> DampedPersistence:
        """Find each lead step's factor by least squares, on evenly spread training windows."""
        products, squares = np.zeros((2, train.horizon))
        for number, frame in train.spaced(FITTING_WINDOWS).starts:
            example = loader.window(train.level.trajectories[number], frame, train.horizon)
            inputs, targets = loader.batch([example])
            before = (inputs.state - inputs.node_mean) * targets.observed
            after = targets.values - inputs.node_mean
            products += (before * after).sum(dim=(1, 2), dtype=torch.float64).cpu().numpy()
            squares += before.square().sum(dim=(1, 2), dtype=torch.float64).cpu().numpy()
        return cls(np.divide(products, squares, out=np.ones_like(squares), where=squares > 0))

    def __call__(self, inputs: Inputs) -> Forecast:
        factors = inputs.per_window(self.factors)[:, None, None]
        return Forecast(inputs.node_mean + factors * (inputs.state - inputs.node_mean))
