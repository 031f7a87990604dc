"""What a Ray cluster offers now."""

import logging
import threading
import time
from dataclasses import replace
from itertools import takewhile

import ray
from ray.util import placement_group, remove_placement_group

from data_prep.io.errors import require
from fen_dist.runs.hardware import Hardware
from fen_dist.runs.workers import Capacity, Workers
from fen_dist.training.failures import TrainingFailed, TrainingInterrupted

log = logging.getLogger(__name__)


def cluster_capacity() -> Capacity:
    resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    whole = Capacity([(x.get("CPU", 0), x.get("GPU", 0)) for x in resources])
    return replace(whole, busy_cpus=whole.cpus - ray.available_resources().get("CPU", 0))


def wait_for_room(workers: Workers, patience: float, stop: threading.Event) -> Workers:
    """Wait until the least workers are free to start, and return those that Ray Train may ask for.

    Only a reservation shows what other jobs have left on each node. It also calls an autoscaler.
    """
    groups, fitted = [placement_group([workers.resources] * workers.least)], time.monotonic()
    try:
        while not stop.is_set() and not groups[0].wait(2):
            capacity = cluster_capacity()
            log.debug("Waiting for room for %s; the cluster has %s.", workers, capacity)
            if capacity.slots(workers.cpus, workers.gpus) >= workers.least:
                fitted = time.monotonic()
            elif time.monotonic() - fitted > patience:
                raise TrainingFailed(
                    f"For {patience:g} seconds the cluster, which has {capacity}, had no room for "
                    f"{workers}. Add nodes, or set train.workers=[min,max] to go on with fewer. "
                    "The same command resumes the run."
                )
        if stop.is_set():
            raise TrainingInterrupted("Stopped. The same command resumes the run.")
        slots = min(workers.most, cluster_capacity().slots(workers.cpus, workers.gpus))
        groups += [placement_group([workers.resources]) for _ in range(workers.least, slots)]
        free = workers.least + len(list(takewhile(lambda group: group.wait(2), groups[1:])))
    finally:
        for group in groups:
            remove_placement_group(group)
    # Ray Train adds workers as nodes join, but would count those that other jobs hold as well.
    return workers if slots <= free < workers.most else replace(workers, least=free, most=free)


def hardware_of(workers: Workers, patience: float) -> Hardware:
    """The workers' hardware. The driver may have no GPU, so a node that has one is asked.

    If no node has one for `patience` seconds, the run is refused.
    """
    if not workers.gpus:
        return Hardware.here("cpu")
    # One call to a process, so that its CUDA context does not stay on the GPU.
    ask = ray.remote(num_cpus=0, num_gpus=0.01, max_calls=1)(lambda: Hardware.here("cuda"))
    answer = ask.remote()
    deadline = time.monotonic() + patience
    while not ray.wait([answer], timeout=5)[0]:
        log.debug("Waiting for a free GPU.")
        require(
            time.monotonic() < deadline or cluster_capacity().gpus,
            f"No node with a GPU joined the Ray cluster within train.wait_for_nodes={patience:g} "
            "seconds. Check the autoscaler's limits.",
        )
    try:
        hardware: Hardware = ray.get(answer)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    return replace(hardware, activations_gb=hardware.activations_gb * workers.gpus)
