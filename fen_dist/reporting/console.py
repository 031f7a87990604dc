"""Where the package's log messages go.

Notices and warnings are printed at once. A debug message says what is going on now: the last one is
printed only when the command has been silent for a while.
"""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_stack

LONGEST_SILENCE = 8.0
_LOGGERS = logging.getLogger("fen_dist"), logging.getLogger("data_prep")


class Printer(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.began = self.heard = time.monotonic()
        self.doing = ""

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage().rstrip()
        if record.levelno < logging.INFO and text:
            self.doing = text
            return
        # An empty message says that something else, such as a progress bar, shows signs of life.
        self.heard, self.doing = time.monotonic(), ""
        if text:
            # `print` looks up sys.stdout each time, so lines appear above a live progress bar.
            print(f"Warning: {text}" if record.levelno >= logging.WARNING else text, flush=True)

    def break_silences(self, done: threading.Event) -> None:
        while not done.wait(self.heard + LONGEST_SILENCE - time.monotonic()):
            if (now := time.monotonic()) - self.heard >= LONGEST_SILENCE:
                self.heard = now
                if not _in_a_debugger():
                    print(f"[{now - self.began:.0f} s] {self.doing or 'Working'}", flush=True)


class CollectedWarnings(logging.Handler):
    """Keeps this process's warnings, for another process to print."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.texts: list[str] = []
        send_log_to(self)

    def emit(self, record: logging.LogRecord) -> None:
        self.texts.append(self.format(record))

    def take(self) -> list[str]:
        return [self.texts.pop(0) for _ in range(len(self.texts))]


def send_log_to(handler: logging.Handler) -> None:
    for logger in _LOGGERS:
        logger.setLevel(logging.DEBUG)
        logger.handlers, logger.propagate = [handler], False


@contextmanager
def printing_the_log() -> Iterator[None]:
    before = [(logger, logger.level, logger.handlers, logger.propagate) for logger in _LOGGERS]
    printer, done = Printer(), threading.Event()
    send_log_to(printer)
    threading.Thread(target=printer.break_silences, args=(done,), daemon=True).start()
    try:
        yield
    finally:
        done.set()
        for logger, level, handlers, propagate in before:
            logger.setLevel(level)
            logger.handlers, logger.propagate = handlers, propagate


def _in_a_debugger() -> bool:
    main = sys._current_frames()[threading.main_thread().ident or 0]
    return any(frame.f_trace for frame, _ in walk_stack(main))
