"""The order of trials, and the front of accuracy against cost."""

import math
from collections.abc import Sequence

from fen_dist.sweeps.trial import Loss, Trial

TOLERANCE = 0.01


class Ranking:
    """A trial that ASHA stopped competes with the model that it had by then."""

    def __init__(self, trials: Sequence[Trial], loss: Loss) -> None:
        self.loss = {trial: loss(trial.best) for trial in trials if trial.has_model}
        scored = sorted(self.loss, key=lambda t: (t.best["val_diverged"], self.loss[t], t.number))
        self.trials = scored + [trial for trial in trials if not trial.has_model]
        """The best first; those with no model last."""
        # A window that diverged is scored as persistence, which may flatter a model.
        self.rivals = [
            t for t in scored if t.best["val_diverged"] == scored[0].best["val_diverged"]
        ]
        self.front: list[Trial] = []
        """The cheapest first: those that no trial beats in both loss and training seconds."""
        for trial in sorted(self.rivals, key=lambda t: t.seconds):
            if not self.front or self.loss[trial] < self.loss[self.front[-1]]:
                self.front.append(trial)

    @property
    def winner(self) -> Trial:
        return self.rivals[0]

    @property
    def cheapest_near_best(self) -> Trial:
        """The cheapest trial within `TOLERANCE` of the winner."""
        return next(trial for trial in self.front if self.excess(trial) <= TOLERANCE)

    def excess(self, trial: Trial) -> float:
        """The share by which its loss is above the winner's."""
        own, best = self.loss[trial], self.loss[self.winner]
        return own / best - 1 if best else math.inf if own else 0.0
