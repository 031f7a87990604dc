"""Keeps torch's threads from spinning while another program holds a core.

A thread that waits for the others spins, which is fastest on free cores. With one of two cores
taken, it spins while the thread that it waits for cannot run, and a step takes four times as long.
GNU OpenMP stops spinning once it manages more threads than there are cores (see GOMP_SPINCOUNT in
its manual), so idle teams of threads are kept for as long as the cores are busy. Using fewer
threads would do too, but the order of sums, and so a run's result, would depend on the load.
"""

import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

SECONDS_BETWEEN_LOOKS = 0.5
LACKING_CORES = 0.3
"""Threads stop spinning if they have so much less than a core each, in all."""
_SPLIT_AMONG_THREADS = 2**16


@contextmanager
def sharing_busy_cores() -> Iterator[None]:
    done, threads = threading.Event(), torch.get_num_threads()
    if sys.platform == "linux" and threads > 1:
        threading.Thread(target=_watch, args=(threads, done), daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _watch(threads: int, done: threading.Event) -> None:
    cores, release = os.sched_getaffinity(0), threading.Event()
    release.set()
    before, then = _used_by_others(cores), time.monotonic()
    while not done.wait(SECONDS_BETWEEN_LOOKS):
        used, now = _used_by_others(cores), time.monotonic()
        free = len(cores) - (used - before) / (now - then)
        before, then = used, now
        if free > threads - LACKING_CORES:
            release.set()
        elif release.is_set():
            release = threading.Event()
            for _ in range(math.ceil((len(cores) + 1 - threads) / (threads - 1))):
                threading.Thread(target=_hold_team, args=(release,), daemon=True).start()
    release.set()


def _used_by_others(cores: set[int]) -> float:
    """Return the CPU seconds that other processes have had on these cores."""
    times = (x for core, x in enumerate(psutil.cpu_times(percpu=True)) if core in cores)
    return sum(x.user + x.nice + x.system for x in times) - time.process_time()


def _hold_team(release: threading.Event) -> None:
    """OpenMP gives each thread that runs a parallel operation a team, until that thread ends."""
    torch.ones(_SPLIT_AMONG_THREADS * torch.get_num_threads())
    release.wait()
