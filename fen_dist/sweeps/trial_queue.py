"""The trials of a sweep as it runs: which one starts next, and how each ended."""

import logging
import math
import time
from dataclasses import replace

from fen_dist.sweeps.search import next_point, screening_of
from fen_dist.sweeps.sweep import Sweep
from fen_dist.sweeps.tables import describe_point
from fen_dist.sweeps.trial import Status, Trial
from fen_dist.training.failures import TrainingInterrupted

log = logging.getLogger(__name__)

SECONDS_BETWEEN_RECORDS = 8
HOPELESS = 5
"""If the first so many trials all fail, and not by diverging, the fault is not in their points."""


class TrialQueue:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.trials = sweep, sweep.trials()
        # What made a trial fail, such as a lost machine, may be over by now.
        self.waiting = [t for t in self.trials if t.status in ("unfinished", "failed")]
        self.running: dict[int, str] = {}
        """What each trial is doing."""
        self.start_clock()

    def start_clock(self) -> None:
        self.recorded = time.monotonic()
        self.began = self.recorded - self.sweep.seconds_spent()

    @property
    def exhausted(self) -> bool:
        """Whether no further trial is to start."""
        return not self.waiting and (
            len(self.trials) >= self.sweep.budget
            or time.monotonic() - self.began >= (self.sweep.settings.tune.max_time or math.inf)
            or sum(t.status == "failed" for t in self.trials[:HOPELESS]) == HOPELESS
        )

    @property
    def must_wait(self) -> bool:
        """Whether the next trial depends on some that are still running."""
        screening = screening_of(self.sweep.settings, self.sweep.space)
        if self.waiting or not self.running or not screening:
            return False
        return screening.awaits_results(self.trials)

    def require_ended(self) -> None:
        if not self.exhausted or any(trial.status == "unfinished" for trial in self.trials):
            raise TrainingInterrupted("The sweep is stopped. The same command resumes it.")

    def start_next(self) -> Trial:
        sweep = self.sweep
        if self.waiting:
            trial, verb = self.waiting.pop(0), "resumes"
            trial.status, trial.cause = "unfinished", ""
        else:
            point = next_point(sweep.settings, sweep.space, self.trials, sweep.objective.loss)
            trial, verb = Trial(len(self.trials), point), "starts"
            self.trials.append(trial)
        sweep.record(trial)
        self.running[trial.number] = "starting"
        self._say(f"Trial {trial.number} {verb}: {describe_point(sweep, trial.point)}")
        return trial

    def end(self, number: int, status: Status, cause: str = "") -> None:
        cause = " ".join(cause.split())
        trial = self.trials[number] = replace(self.sweep.trial(number), status=status, cause=cause)
        self.sweep.record(trial)
        del self.running[trial.number]
        outcome = cause
        if trial.has_model:
            outcome = (
                f"val MAE {trial.best['val_mae']:.4g} after {len(trial.history)} epoch(s) "
                f"and {trial.seconds:.1f} s"
            )
        self._say(f"Trial {trial.number} {status}: {outcome}")

    def show_progress(self) -> None:
        ended = sum(trial.status != "unfinished" for trial in self.trials)
        doing = [f"trial {number} {what}" for number, what in self.running.items()]
        if len(doing) > 4:
            doing[4:] = [f"{len(doing) - 4} more"]
        log.debug("%d trial(s) ended; %s", ended, ", ".join(doing))
        if time.monotonic() - self.recorded > SECONDS_BETWEEN_RECORDS:
            self._record_clock()

    def _say(self, line: str) -> None:
        log.info("%s", line)
        self._record_clock()

    def _record_clock(self) -> None:
        self.recorded = time.monotonic()
        self.sweep.record_seconds(self.recorded - self.began)
