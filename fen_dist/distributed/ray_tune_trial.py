"""A trial as Ray Tune sees it: an actor that trains in a thread, and pauses after each epoch."""

import queue
import threading
from contextlib import suppress
from typing import Any

import torch
from ray import tune

from fen_dist.distributed.capacity import Workers
from fen_dist.ranks import Ranks
from fen_dist.reporting.console import CollectedWarnings
from fen_dist.runs.hardware import Hardware
from fen_dist.runs.plan import Plan
from fen_dist.sweeps.early_stopping import standing
from fen_dist.sweeps.sweep import Sweep
from fen_dist.sweeps.training import run_trial
from fen_dist.training.events import Callback, StepEvent
from fen_dist.training.failures import TrainingInterrupted
from fen_dist.training.state import Progress

HEARTBEAT_SECONDS = 3
"""An actor takes one call at a time, so it hears of a stop only between two results."""


class TrialActor(tune.Trainable, Callback):
    """Runs one trial after another, which saves each the seconds of importing torch.

    Tune gives a function trainable no time to clean up when it stops it. This waits until the W&B
    run is closed and the workers are free.
    """

    def setup(self, config: Any, sweep: Sweep, workers: Workers, hardware: Hardware) -> None:  # type: ignore[override]
        self.sweep, self.workers, self.hardware = sweep, workers, hardware
        # What an actor prints does not reach the user, so its warnings go with its results.
        self.warnings = CollectedWarnings()
        self._begin(config["trial"])

    def _begin(self, number: int) -> None:
        self.number, self.doing, self.results = number, "starting", queue.Queue[dict[str, Any]]()
        self.latest, self.news = dict[str, Any](), dict[str, Any]()
        self.verdict, self.stopping = threading.Semaphore(0), threading.Event()
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def step(self) -> dict[str, Any]:
        """Tune's next call after an epoch's result means that the trial is to go on."""
        if "epoch" in self.news:
            self.verdict.release()
        self.news = {}
        with suppress(queue.Empty):
            self.news = self.results.get(timeout=HEARTBEAT_SECONDS)
        return {**self.latest, **self.news, "doing": self.doing, "warnings": self.warnings.take()}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self._begin(new_config["trial"])
        return True

    def cleanup(self) -> None:
        self.stopping.set()
        self.verdict.release()
        self.thread.join()

    def on_step(self, event: StepEvent) -> None:
        self.doing = f"epoch {event.label} step {event.step}/{event.steps}"

    def on_epoch(self, record: dict[str, Any], progress: Progress) -> None:
        if not self.stopping.is_set():
            self.latest = record
            self.results.put(record | standing(self.sweep, self.number, progress.history))
            self.verdict.acquire()
        if self.stopping.is_set():
            raise TrainingInterrupted

    def _run(self) -> None:
        status, cause = run_trial(
            self.sweep, self.number, self.hardware, self.workers.most, self._fit
        )
        self.results.put({"done": True, "status": status, "cause": cause})

    def _fit(self, plan: Plan, work: Any) -> None:
        if self.workers.most > 1:
            from fen_dist.distributed.ray_train import fit

            fit(plan, self.workers, [self], work, self.stopping)
        else:
            torch.set_num_threads(self.workers.cpus)
            work(plan, Ranks(device=torch.device(self.hardware.device)), [self], self.stopping)
