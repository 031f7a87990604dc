"""Progress of training: a bar in a terminal, plain lines anywhere else."""

import logging
import sys
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar

from fen_dist.reporting.scores import number
from fen_dist.training.events import Callback, StepEvent
from fen_dist.training.state import Progress

log = logging.getLogger(__name__)


def progress_display(*, bar: bool = True) -> Callback:
    return ProgressBar() if bar and sys.stdout.isatty() else ProgressLines()


class ProgressLines(Callback):
    def on_start(self, progress: Progress) -> None:
        if progress.step:
            log.info(
                "Resuming after %d epoch(s) and %d step(s).", progress.epoch, progress.sums.steps
            )

    def on_step(self, event: StepEvent) -> None:
        log.debug("%s  step %d/%d", _describe(event), event.step, event.steps)

    def on_epoch(self, record: dict[str, Any], progress: Progress) -> None:
        notes = ["best"] if progress.best_epoch == record["epoch"] else []
        notes += [
            f"{record[key]} {key.replace('_', ' ')}"
            for key in ("skipped_steps", "val_diverged")
            if record[key]
        ]
        log.info(
            f"Epoch {record['epoch']}  loss {number(record['train_loss'])}  "
            f"val MAE {record['val_mae']:.4g}  {record['nfe']:.0f} evaluations  "
            f"{record['seconds']:.1f} s  {', '.join(notes)}"
        )


class ProgressBar(ProgressLines):
    def __init__(self) -> None:
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
        self.bar = Bar(*columns, TimeRemainingColumn(), transient=True)
        self.task = self.bar.add_task("")

    def on_step(self, event: StepEvent) -> None:
        self.bar.update(
            self.task, description=_describe(event), completed=event.step, total=event.steps
        )
        self.bar.start()
        log.debug("")

    def on_epoch(self, record: dict[str, Any], progress: Progress) -> None:
        self.bar.stop()
        self.bar.reset(self.task)
        super().on_epoch(record, progress)

    def on_end(self) -> None:
        self.bar.stop()


def _describe(event: StepEvent) -> str:
    return f"Epoch {event.label}  loss {number(event.loss)}"
