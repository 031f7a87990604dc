"""The driver's side of a Ray Train run: it hands on events, and never waits in silence."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

import ray
from ray.train.v2._internal.execution.callback import ControllerCallback

from fen_dist.distributed.capacity import Capacity, Workers
from fen_dist.distributed.relay import SECONDS_BETWEEN_EXCHANGES, deliver
from fen_dist.training.events import Callback
from fen_dist.training.failures import TrainingFailed, TrainingInterrupted

log = logging.getLogger(__name__)

SECONDS_BETWEEN_CHECKS = 5
SECONDS_FOR_A_REPLACEMENT = 900
"""How long a run waits for a lost node that it cannot do without."""
SECONDS_TO_WIND_UP = 60


@dataclass
class ControllerHandle(ControllerCallback):
    """Hands the driver Ray Train's controller, which `Trainer.fit` keeps to itself."""

    mailbox: Any

    def after_controller_start(self, train_run_context: Any) -> None:
        self.mailbox.post.remote([("controller", (ray.get_runtime_context().current_actor,))])


class Watch:
    def __init__(self, mailbox: Any, workers: Workers, wait_for_nodes: float) -> None:
        self.mailbox, self.workers, self.patience = mailbox, workers, wait_for_nodes
        self.running = False
        self.controller: Any = None
        self.checked = self.fitted = time.monotonic()

    def follow(
        self, outcome: Future[Any], callbacks: Sequence[Callback], stop: threading.Event
    ) -> Any:
        """Deliver the workers' messages until `outcome` is there, and return it."""
        log.info("Starting %s.", self.workers)
        try:
            while True:
                done = wait([outcome], SECONDS_BETWEEN_EXCHANGES).done
                self._collect(callbacks, stop.is_set())
                if done:
                    return outcome.result()
                if self.running:
                    self.checked = self.fitted = time.monotonic()
                elif stop.is_set():
                    raise TrainingInterrupted("Stopped. The same command resumes the run.")
                elif time.monotonic() - self.checked > SECONDS_BETWEEN_CHECKS:
                    self._explain_wait()
        except BaseException as error:
            self._wind_up(outcome, gently=self.running and not isinstance(error, KeyboardInterrupt))
            raise

    def _wind_up(self, outcome: Future[Any], *, gently: bool) -> None:
        """End the run. Its thread must not be left inside Ray when the caller disconnects."""
        abort_at = time.monotonic() + (SECONDS_TO_WIND_UP if gently else 0)
        while not wait([outcome], SECONDS_BETWEEN_EXCHANGES).done:
            self._collect((), stop=True)
            if self.controller and time.monotonic() > abort_at:
                # It hears this only once its workers have started, or have failed to. Killed
                # before that, it leaves their CPUs reserved until the job ends.
                log.info("Stopping Ray Train.")
                self.controller.abort.remote()
                if not wait([outcome], 2 * SECONDS_TO_WIND_UP).done:
                    ray.kill(self.controller)

    def _collect(self, callbacks: Sequence[Callback], stop: bool) -> None:
        for kind, arguments in ray.get(self.mailbox.collect.remote(stop)):
            if kind == "controller":
                [self.controller] = arguments
            elif kind == "started":
                self.running = True
            elif kind == "lost":
                self.running, self.patience = False, max(self.patience, SECONDS_FOR_A_REPLACEMENT)
                log.warning("A worker was lost; restarting from the last checkpoint.")
            else:
                deliver((kind, arguments), callbacks)

    def _explain_wait(self) -> None:
        capacity, workers = Capacity.of_cluster(), self.workers
        self.checked = time.monotonic()
        if capacity.slots(workers.cpus, workers.gpus) >= workers.least:
            self.fitted = self.checked
            log.debug("Waiting for Ray to start %s.", workers)
        elif self.checked - self.fitted < self.patience:
            log.debug("Waiting for nodes for %s; the cluster has %s.", workers, capacity)
        else:
            raise TrainingFailed(
                f"For {self.checked - self.fitted:.0f} seconds the cluster, which has {capacity}, "
                f"had no room for {workers}. Add nodes, or set train.workers=[min,max] to go on "
                "with fewer. The same command resumes the run."
            )
