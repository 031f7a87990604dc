"""Carries the first worker's events and log lines to the driver, and a stop request back.

`ray.train.report` is a barrier that is polled every two seconds, and Ray's log forwarding merges
lines that differ only in their numbers. Neither can show progress.
"""

import copy
import logging
import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray

from fen_dist.reporting.console import send_log_to
from fen_dist.training.events import Callback, StepEvent
from fen_dist.training.state import Progress

SECONDS_BETWEEN_EXCHANGES = 0.5

Message = tuple[str, tuple[Any, ...]]
"""The name of a `Callback` method, or "log", or news for `Watch`; and its arguments."""


def new_mailbox() -> Any:
    """An actor on this node, which outlives the workers."""

    # Defined here so that it is sent by value, and its process need not import this package.
    class Mailbox:
        def __init__(self) -> None:
            self.messages: list[Any] = []
            self.stop = False

        def post(self, messages: list[Any]) -> bool:
            self.messages += messages
            return self.stop

        def collect(self, stop: bool) -> list[Any]:
            messages, self.messages, self.stop = self.messages, [], stop
            return messages

    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    return ray.remote(num_cpus=0, label_selector=here)(Mailbox).remote()


def deliver(message: Message, callbacks: Sequence[Callback]) -> None:
    kind, arguments = message
    if kind == "log":
        name, level, text = arguments
        logging.getLogger(name).log(level, "%s", text)
    else:
        for callback in callbacks:
            getattr(callback, kind)(*arguments)


class Sender(Callback, logging.Handler):
    """Queues events and log lines, so that training never waits for the network."""

    def __init__(self) -> None:
        logging.Handler.__init__(self)
        self.outbox: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def emit(self, record: logging.LogRecord) -> None:
        self.outbox.put(("log", (record.name, record.levelno, record.getMessage())))

    def on_start(self, progress: Progress) -> None:
        self.outbox.put(("on_start", (copy.deepcopy(progress),)))

    def on_step(self, event: StepEvent) -> None:
        self.outbox.put(("on_step", (event,)))

    def on_epoch(self, record: dict[str, Any], progress: Progress) -> None:
        self.outbox.put(("on_epoch", copy.deepcopy((record, progress))))

    def on_end(self) -> None:
        self.outbox.put(("on_end", ()))


@contextmanager
def sending(mailbox: Any, stop: threading.Event) -> Iterator[Sender]:
    """In a worker: send this package's log, and the yielded callback's events, to `mailbox`."""
    sender, done = Sender(), threading.Event()
    sender.outbox.put(("started", ()))
    send_log_to(sender)

    def exchange() -> None:
        messages = [sender.outbox.get() for _ in range(sender.outbox.qsize())]
        if ray.get(mailbox.post.remote(messages)):
            stop.set()

    def keep_exchanging() -> None:
        while not done.wait(SECONDS_BETWEEN_EXCHANGES):
            exchange()

    thread = threading.Thread(target=keep_exchanging, daemon=True)
    thread.start()
    try:
        yield sender
    finally:
        done.set()
        thread.join()
        exchange()
