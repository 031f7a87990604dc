"""The randomness of training, which is constant over a solve."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fen_dist.batch import Inputs
from fen_dist.models.settings import ResolvedModelSettings

SHORTENED_SHARE = 0.1
"""So many windows lose earlier frames, which teaches the model to forecast from few."""


@dataclass(frozen=True, eq=False)
class Perturbation:
    context_times: np.ndarray
    """As in `Inputs`, with some windows' earlier frames made unknown."""
    kept: np.ndarray | None
    """(network, window, unit): dropout's factors."""

    @classmethod
    def draw(
        cls, inputs: Inputs, settings: ResolvedModelSettings, networks: int, progress: float
    ) -> Self:
        """A window's draw depends on its start and on `progress`, not on its batch or worker."""
        context, dropout = len(inputs.frames), settings.dropout or 0.0
        times, kept = inputs.context_times.copy(), []
        for start, own in zip(inputs.start, times, strict=True):
            rng = np.random.default_rng(np.array([start, progress], np.float64).view(np.uint64))
            if rng.random() < SHORTENED_SHARE:
                own[:] = own.clip(own[-int(context ** rng.random())])
            kept.append((rng.random((networks, settings.width)) >= dropout) / (1 - dropout))
        return cls(times, np.stack(kept, axis=1) if dropout else None)

    def shorten(self, inputs: Inputs) -> Inputs:
        return replace(inputs, context_times=self.context_times)
