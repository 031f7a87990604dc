"""A trial as Ray Tune sees it: an actor that trains in a thread, and pauses after each epoch."""

import logging
import queue
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from logging.handlers import QueueHandler
from typing import Any

import torch
from ray import tune

from data_prep.io.errors import UserError, require
from data_prep.io.lock import exclusive
from fen_dist.distributed.capacity import Workers
from fen_dist.ranks import Ranks
from fen_dist.runs.hardware import Hardware
from fen_dist.runs.plan import make_plan
from fen_dist.sweeps.sweep import Sweep
from fen_dist.sweeps.training import train_trial
from fen_dist.sweeps.trial import Status
from fen_dist.sweeps.trial_queue import NOT_COMPARED, asha_result
from fen_dist.training.events import Callback, StepEvent
from fen_dist.training.failures import TrainingDiverged, TrainingFailed, TrainingInterrupted
from fen_dist.training.state import Progress

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 3
"""An actor takes one call at a time, so it hears of a stop only between two results."""


class TrialActor(tune.Trainable):
    """Runs one trial after another, which saves each the seconds of importing torch.

    Tune gives a function trainable no time to clean up when it stops it. This waits until the W&B
    run is closed and the workers are free.
    """

    def setup(self, config: dict[str, Any], *, runner: "TrialRunner") -> None:  # type: ignore[override]
        self.runner, self.warnings = runner, queue.SimpleQueue[logging.LogRecord]()
        # What an actor prints does not reach the user, so its warnings go with its results.
        handler = QueueHandler(self.warnings)
        handler.setLevel(logging.WARNING)
        logging.getLogger("fen_dist").addHandler(handler)
        self._begin(config)

    def step(self) -> dict[str, Any]:
        result = self.channel.next_result()
        warnings = [self.warnings.get().getMessage() for _ in range(self.warnings.qsize())]
        return {**result, "warnings": warnings}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self._begin(new_config)
        return True

    def cleanup(self) -> None:
        self.channel.stop.set()
        self.channel.verdict.set()
        self.thread.join()

    def _begin(self, config: dict[str, Any]) -> None:
        self.channel = _Channel(self.runner.sweep, config["number"])
        self.thread = threading.Thread(target=self.runner.run, args=(self.channel,), daemon=True)
        self.thread.start()


@dataclass(frozen=True)
class TrialRunner:
    """What all trials of a sweep share."""

    sweep: Sweep
    workers: Workers
    hardware: Hardware

    def run(self, channel: "_Channel") -> None:
        try:
            self._train(channel)
        except TrainingInterrupted:
            channel.end("unfinished")
        except TrainingDiverged as error:
            # The rest is advice for a single run.
            channel.end("diverged", str(error).partition("\n")[0])
        except (UserError, TrainingFailed, OSError) as error:
            channel.end("failed", str(error))
        except Exception as error:
            log.exception("Unexpected error.")
            channel.end("failed", f"{type(error).__name__}: {error}")
        else:
            channel.end("finished")

    def _train(self, channel: "_Channel") -> None:
        sweep, workers = self.sweep, self.workers
        require(
            sweep.trial_folder(channel.number).has("trial.json"),
            f"The node {socket.gethostname()} cannot see run.dir={sweep.folder.url}. Put the store "
            "and the sweep on a shared disk, or give URLs such as s3://bucket/sweep.",
        )
        trial = sweep.trial(channel.number)
        settings = sweep.trial_settings(trial)
        if workers.most == 1:
            settings = replace(settings, train=replace(settings.train, workers=0))
        work = partial(train_trial, sweep.objective)
        with exclusive(sweep.trial_folder(trial.number).url):
            plan = make_plan(settings, sweep.level(trial), self.hardware, workers.most)
            plan.record()
            if workers.most > 1:
                from fen_dist.distributed.ray_train import fit

                fit(plan, workers, [channel], work, channel.stop)
            else:
                torch.set_num_threads(workers.cpus)
                work(
                    plan, Ranks(device=torch.device(self.hardware.device)), [channel], channel.stop
                )


@dataclass
class _Channel(Callback):
    """Between the training thread and Tune, whose next call means that the trial is to go on."""

    sweep: Sweep
    number: int
    doing: str = "starting"
    results: queue.Queue[dict[str, Any]] = field(default_factory=queue.Queue)
    verdict: threading.Event = field(default_factory=threading.Event)
    stop: threading.Event = field(default_factory=threading.Event)
    verdict_due: bool = False

    def on_step(self, event: StepEvent) -> None:
        self.doing = f"epoch {event.label} step {event.step}/{event.steps}"

    def on_epoch(self, record: dict[str, Any], progress: Progress) -> None:
        if not self.stop.is_set():
            point = self.sweep.trial(self.number).point
            self.results.put(asha_result(self.sweep, point, progress.history))
            self.verdict.wait()
            self.verdict.clear()
        if self.stop.is_set():
            raise TrainingInterrupted

    def end(self, status: Status, cause: str = "") -> None:
        self.results.put({"done": True, "status": status, "cause": cause})

    def next_result(self) -> dict[str, Any]:
        if self.verdict_due:
            self.verdict.set()
        result: dict[str, Any] = {}
        with suppress(queue.Empty):
            result = self.results.get(timeout=HEARTBEAT_SECONDS)
        self.verdict_due = "age" in result
        return {**NOT_COMPARED, "doing": self.doing, **result}
