"""Wall time, and the peak memory of a process with all its children."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float


def measure(work: Callable[[], object], pid: int | None = None) -> Cost:
    """Run `work`, and sample the resident memory of the process `pid`, by default this one."""
    peak, done, process = [0], threading.Event(), psutil.Process(pid)

    def watch() -> None:
        while not done.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak.append(sum(member.memory_info().rss for member in family))

    threading.Thread(target=watch).start()
    start = time.perf_counter()
    try:
        work()
    finally:
        done.set()
    return Cost(time.perf_counter() - start, max(peak) / 1e9)
