"""A trial's training. Unlike a single run, it never sees the test split."""

import logging
import socket
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from data_prep.io.errors import UserError, require
from data_prep.io.lock import exclusive
from fen_dist.forecasting.model_file import FILE_NAME, SavedModel
from fen_dist.ranks import Ranks
from fen_dist.runs.execute import set_up_training, trained_model
from fen_dist.runs.hardware import Hardware
from fen_dist.runs.plan import Plan, batches_and_epochs, make_plan
from fen_dist.runs.tracking import picture, tracked
from fen_dist.sweeps.objective import SweepObjective
from fen_dist.sweeps.sweep import Sweep
from fen_dist.sweeps.trial import Status
from fen_dist.training.events import Callback
from fen_dist.training.failures import TrainingDiverged, TrainingFailed, TrainingInterrupted
from fen_dist.training.loop import Training
from fen_dist.training.state import Progress
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)


def run_trial(
    sweep: Sweep, number: int, hardware: Hardware, workers: int, fit: Callable[[Plan, Any], None]
) -> tuple[Status, str]:
    """Plan a trial, have `fit` run `train_trial` on its workers, and say how it ended and why."""
    folder = sweep.trial_folder(number)
    try:
        require(
            folder.has("trial.json"),
            f"The node {socket.gethostname()} cannot see run.dir={sweep.folder.url}. Put the store "
            "and the sweep on a shared disk, or give URLs such as s3://bucket/sweep.",
        )
        trial = sweep.trial(number)
        settings = sweep.trial_settings(trial)
        if settings.train.epochs is None:
            # By its own rule, a coarser mesh would get more epochs, and so save no time.
            val = sweep.objective.windows()
            windows = Windows.of_split(val.level, "train", val.horizon)
            epochs = batches_and_epochs(sweep.settings, windows, hardware, workers)["epochs"]
            settings = replace(settings, train=replace(settings.train, epochs=epochs))
        if workers == 1:
            settings = replace(settings, train=replace(settings.train, workers=0))
        with exclusive(folder.url):
            plan = make_plan(settings, sweep.level(trial), hardware, workers)
            plan.record()
            fit(plan, partial(train_trial, sweep.objective))
    except TrainingInterrupted:
        return "unfinished", ""
    except TrainingDiverged as error:
        return "diverged", str(error).partition("\n")[0]  # The rest is advice for a single run.
    except (UserError, TrainingFailed, OSError) as error:
        return "failed", str(error)
    except Exception as error:
        log.exception("Unexpected error.")
        return "failed", f"{type(error).__name__}: {error}"
    return "finished", ""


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
