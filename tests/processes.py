"""Processes that start in milliseconds, as forks of a server that has imported torch once."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from fen_dist.ranks import Ranks

forks = multiprocessing.get_context("forkserver")
# An optimiser imports torch._dynamo when it is first made.
forks.set_forkserver_preload(
    ["fen_dist.train", "fen_dist.cli.launch", "torch._dynamo", "xarray", "pytest"]
)


def on_ranks(size, function, *arguments):
    """What `function(ranks, *arguments)` returns or raises on each of `size` gloo ranks."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(size, forks) as pool:
        futures = [
            pool.submit(_as_rank, f"file://{folder}/store", rank, size, function, arguments)
            for rank in range(size)
        ]
        return [future.exception() or future.result() for future in futures]


def _as_rank(store, rank, size, function, arguments):
    torch.set_num_threads(1)
    # With the timeout, ranks that wait for each other in vain fail the test.
    dist.init_process_group("gloo", store, timedelta(seconds=120), size, rank)
    try:
        return function(Ranks.of_process_group(torch.device("cpu")), *arguments)
    finally:
        dist.destroy_process_group()


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def in_own_network(module, *arguments):
    """Run a module where there is no network, and end all that it leaves running."""
    unshare = ["unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
    unshare += ["--map-root-user"] * (os.getuid() != 0)
    if not all(map(shutil.which, ["ip", "unshare"])) or subprocess.call([*unshare, "true"]):
        pytest.skip("needs iproute2, and the right to make network namespaces")
    subprocess.run([*unshare, sys.executable, "-m", module, *arguments], check=True, timeout=1800)
