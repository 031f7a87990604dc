"""Errors by node, on the mesh of the middle window."""

from collections.abc import Sequence

import numpy as np

from fen_dist.evaluation.errors import error_terms
from fen_dist.evaluation.scoring import Outcome
from fen_dist.windows.splits import Windows


class NodeScores:
    def __init__(self, windows: Windows, names: Sequence[str]) -> None:
        self.trajectory = windows.level.trajectories[windows.middle[0]]
        self.names = list(names)
        self.sums = np.zeros((len(names), 4, *self.trajectory.values.shape[1:]))

    def add(self, outcome: Outcome) -> None:
        if outcome.trajectory.mesh is self.trajectory.mesh:
            for name, values in outcome.forecasts.items():
                for sums, terms in zip(
                    self.of(name), error_terms(values - outcome.truth), strict=True
                ):
                    sums += terms.sum(axis=0)

    def of(self, name: str) -> np.ndarray:
        """Return a forecaster's sums (kind, node, feature)."""
        return self.sums[self.names.index(name)]
