"""One rank's share of a trial. Unlike a single run, it never sees the test split."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fen_dist.forecasting.model_file import FILE_NAME, SavedModel
from fen_dist.ranks import Ranks
from fen_dist.runs.execute import set_up_training, trained_model
from fen_dist.runs.plan import Plan
from fen_dist.runs.tracking import picture, tracked
from fen_dist.sweeps.objective import SweepObjective
from fen_dist.training.events import Callback
from fen_dist.training.loop import Training
from fen_dist.training.state import Progress


def train_trial(
    objective: SweepObjective,
    plan: Plan,
    ranks: Ranks,
    callbacks: Sequence[Callback] = (),
    stop: threading.Event | None = None,
) -> None:
    """Train or resume, validating by the objective. Every rank calls it."""
    training = set_up_training(plan, ranks, callbacks, stop, objective.windows())

    if ranks.leads:
        keeper = _KeepBest(trained_model(plan, training), plan.folder / FILE_NAME, training)
        training.callbacks = [keeper, *training.callbacks]
    with tracked(plan, training) as tracker:
        training.run()
        tracker.summarise({}, lambda: picture(training))


@dataclass
class _KeepBest(Callback):
    """Keeps the model file current, since a trial may be stopped after any epoch."""

    saved: SavedModel
    url: str
    training: Training

    def on_start(self, progress: Progress) -> None:
        # A kill may have come between the best epoch's checkpoint and its model file.
        if 0 < progress.best_epoch == progress.epoch and not progress.sums.steps:
            with self.training.stepper.average.applied():
                self.saved.save(self.url)

    def on_epoch(self, record: dict[str, Any], progress: Progress) -> None:
        self.on_start(progress)
