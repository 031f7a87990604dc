import itertools
import sys
import threading

import pytest
import torch

from fen_dist.runs import busy_cores
from tests.processes import wait_until


def teams():
    return sum("_hold_team" in thread.name for thread in threading.enumerate())


@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP is Linux's")
def test_more_threads_than_cores_are_kept_only_while_others_hold_the_cores(monkeypatch):
    seconds, step = itertools.count(), [100]
    monkeypatch.setattr(busy_cores, "SECONDS_BETWEEN_LOOKS", 0.01)
    monkeypatch.setattr(busy_cores, "_used_by_others", lambda _: step[0] * next(seconds))
    monkeypatch.setattr(busy_cores.os, "sched_getaffinity", lambda _: set(range(8)))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    with busy_cores.sharing_busy_cores():
        wait_until(lambda: teams() == 3, 30)  # With the first team's 3 threads, 3 + 3 * 2 > 8.
        step[0] = 0
        wait_until(lambda: not teams(), 30)
        step[0] = 100
        wait_until(teams, 30)
    wait_until(lambda: not teams(), 30)
    assert not teams()
