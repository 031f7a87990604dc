"""How the driver of a Ray Train run hears of its progress, and asks it to stop.

Epochs go through `ray.train.report`. That is a barrier, so steps and log lines go straight to the
driver. Ray's own log forwarding would mix them with all else that Ray prints.
"""

import logging
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import ray.train
from ray.util.queue import Empty, Queue

from data_prep.io.formats import from_tree, to_tree
from fen_dist.reporting.console import send_log_to
from fen_dist.training.events import Callback, StepEvent
from fen_dist.training.state import Progress

SECONDS_BETWEEN_POLLS = 0.5
STOP, ABORT = 1, 2
"""So many requests ask for a checkpoint and a stop, or for an end at once."""


class Relay(ray.train.UserCallback):
    """Two queues on the driver's node. The driver, Ray's controller and the workers share it."""

    def __init__(self) -> None:
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        options = {"num_cpus": 0, "label_selector": here}
        self.events, self.requests = Queue(actor_options=options), Queue(actor_options=options)

    def after_report(
        self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any
    ) -> None:
        progress = from_tree(Progress, metrics[0]["progress"])
        self.events.put(("on_epoch", (progress.history[-1], progress)))

    def deliver(self, callbacks: Sequence[Callback]) -> None:
        """In the driver: hand on the next event, if one comes soon."""
        with suppress(Empty):
            kind, arguments = self.events.get(timeout=SECONDS_BETWEEN_POLLS)
            if kind == "log":
                logging.getLogger("fen_dist").log(*arguments)
                return
            for callback in callbacks:
                getattr(callback, kind)(*arguments)

    def request(self, count: int) -> None:
        self.requests.put_nowait_batch([None] * (count - self.requests.size()))

    def listen(self, stop: threading.Event) -> None:
        """In a worker's thread: obey the requests, until the process ends."""
        while (count := self.requests.size()) < ABORT:
            if count:
                stop.set()
            time.sleep(SECONDS_BETWEEN_POLLS)
        os._exit(1)


class Report(Callback):
    """Reports each epoch to Ray Train. Every rank needs one."""

    def on_epoch(self, record: dict[str, Any], progress: Progress) -> None:
        ray.train.report({**record, "progress": to_tree(progress)})


class Sender(Report, logging.Handler):
    """The first rank's, which also sends the other events and this package's log."""

    def __init__(self, events: Queue) -> None:
        logging.Handler.__init__(self)
        self.events, self.sent = events, 0.0
        send_log_to(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.DEBUG or self._is_due():
            self.events.put(("log", (record.levelno, record.getMessage())))

    def on_start(self, progress: Progress) -> None:
        self.events.put(("on_start", (progress,)))

    def on_step(self, event: StepEvent) -> None:
        if self._is_due():
            self.events.put(("on_step", (event,)))

    def _is_due(self) -> bool:
        """Training waits for each message, so mere signs of life go once a second."""
        if due := time.monotonic() > self.sent + 1:
            self.sent = time.monotonic()
        return due
