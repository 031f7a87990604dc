"""Forecasts that any learned model has to beat. They start from the same filled frames."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from fen_dist.batch import Forecast, Inputs, Targets
from fen_dist.training.step import CELLS_IN_A_SOLVE
from fen_dist.windows.loader import Loader
from fen_dist.windows.order import micro_batches
from fen_dist.windows.splits import Windows

FITTING_WINDOWS = 512
FITTING_CELLS = 1_000_000


def fitting_batches(train: Windows, loader: Loader) -> Iterator[tuple[Inputs, Targets]]:
    """Evenly spread training windows: enough to fit a few coefficients, however large the data."""
    some = train.spaced(int(np.clip(FITTING_CELLS // train.cells.mean(), 16, FITTING_WINDOWS)))
    trajectories = train.level.trajectories
    for batch in micro_batches(some.cells, CELLS_IN_A_SOLVE[loader.device.type]):
        starts = some.starts[batch]
        yield loader.batch([loader.window(trajectories[n], i, some.horizon) for n, i in starts])


@dataclass(frozen=True, eq=False)
class DampedPersistence:
    """Let the start frame decay to each node's training mean."""

    factors: np.ndarray
    """(step,)"""

    @classmethod
    def fit(cls, train: Windows, loader: Loader) -> DampedPersistence:
        """Find each lead step's factor by least squares."""
        products, squares = np.zeros((2, train.horizon))
        for inputs, targets in fitting_batches(train, loader):
            before = (inputs.state - inputs.node_mean) * targets.observed
            after = targets.values - inputs.node_mean
            products += (before * after).sum(dim=(1, 2), dtype=torch.float64).cpu().numpy()
            squares += before.square().sum(dim=(1, 2), dtype=torch.float64).cpu().numpy()
        return cls(np.divide(products, squares, out=np.ones_like(squares), where=squares > 0))

    def __call__(self, inputs: Inputs) -> Forecast:
        factors = inputs.per_window(self.factors)[:, None, None]
        return Forecast(inputs.node_mean + factors * (inputs.state - inputs.node_mean))
