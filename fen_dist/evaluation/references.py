"""Forecasts that any learned model has to beat. They start from the same filled frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from fen_dist.batch import Forecast, Inputs, Targets
from fen_dist.scaling import Scaling
from fen_dist.windows.loader import Loader
from fen_dist.windows.order import CELLS_IN_A_SOLVE, micro_batches
from fen_dist.windows.patches import Patches
from fen_dist.windows.splits import Windows

FEWEST_WINDOWS, FITTING_WINDOWS = 16, 512
FITTING_CELLS = 1_000_000
FITTING_PATCHES, FITTING_PATCH_NODES = 128, 2048
"""Meshes of which the fewest windows would hold more cells are sampled in patches."""


def fitting_sample(train: Windows, most: int = FITTING_WINDOWS) -> Windows:
    """Evenly spread training windows: enough to fit a few coefficients, however large the data."""
    cells = train.cells.mean()
    if cells * FEWEST_WINDOWS <= FITTING_CELLS:
        return train.spaced(min(most, int(FITTING_CELLS // cells)))
    return train.patch_sample(Patches(FITTING_PATCH_NODES), min(most, FITTING_PATCHES))


def fitting_batches(train: Windows, loader: Loader) -> Iterator[tuple[Inputs, Targets]]:
    some = fitting_sample(train)
    for batch in micro_batches(some.cells, CELLS_IN_A_SOLVE[loader.device.type]):
        yield loader.batch(loader.read(some[batch]))


@dataclass(frozen=True)
class Persistence:
    """Repeats the start frame, in the data's own units."""

    scaling: Scaling

    def __call__(self, inputs: Inputs) -> Forecast:
        if self.scaling.daily_mean is None:
            return Forecast(inputs.state.expand(inputs.lead_times.shape[1], -1, -1))
        # Standardised by calendar day, the same value is another number on each day.
        times = inputs.start + inputs.time_step * np.pad(inputs.lead_times.T, ((1, 0), (0, 0)))
        mean, std = (x.reshape(*times.shape, -1) for x in self.scaling.moments(times.ravel()))
        factor, shift = (
            inputs.to_device(x[1:]).mT[..., inputs.window]
            for x in (std[0] / std, (mean[0] - mean) / std)
        )
        return Forecast(inputs.state * factor + shift)


@dataclass(frozen=True, eq=False)
class DampedPersistence:
    """Let the start frame decay to each node's training mean."""

    factors: np.ndarray
    """(step,)"""

    @classmethod
    def fit(cls, train: Windows, loader: Loader) -> Self:
        """Find each lead step's factor by least squares."""
        products, squares = np.zeros((2, train.horizon))
        for inputs, targets in fitting_batches(train, loader):
            before = (inputs.state - inputs.node_mean) * targets.observed
            after = targets.values - inputs.node_mean
            products += (before * after).sum(dim=(1, 2), dtype=torch.float64).cpu().numpy()
            squares += before.square().sum(dim=(1, 2), dtype=torch.float64).cpu().numpy()
        return cls(np.divide(products, squares, out=np.ones_like(squares), where=squares > 0))

    def __call__(self, inputs: Inputs) -> Forecast:
        factors = inputs.to_device(self.factors)[:, None, None]
        return Forecast(inputs.node_mean + factors * (inputs.state - inputs.node_mean))
