"""What a Ray cluster offers, and how many workers of what size a run takes from it."""

import logging
import time
from dataclasses import dataclass, replace
from typing import Literal, Self

import ray

from data_prep.io.errors import require
from fen_dist.runs.hardware import MOST_CPUS, Hardware
from fen_dist.training.settings import TrainSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workers:
    """From `least` to `most` workers, each of which reserves `cpus` and `gpus`."""

    least: int
    most: int
    cpus: int = 1
    gpus: float = 0

    def __str__(self) -> str:
        count = self.least if self.least == self.most else f"{self.least} to {self.most}"
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{count} worker(s) of {self.cpus} CPU(s){gpus}"


@dataclass(frozen=True)
class Capacity:
    """The live nodes of a cluster. Ray does not tell what an autoscaler could add."""

    nodes: list[tuple[float, float]]
    """Each node's CPUs and GPUs."""
    busy_cpus: float = 0
    busy_gpus: float = 0

    @classmethod
    def of_cluster(cls) -> Self:
        resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        whole = cls([(x.get("CPU", 0), x.get("GPU", 0)) for x in resources])
        free = ray.available_resources()
        return cls(whole.nodes, whole.cpus - free.get("CPU", 0), whole.gpus - free.get("GPU", 0))

    @property
    def cpus(self) -> float:
        return sum(cpus for cpus, _ in self.nodes)

    @property
    def gpus(self) -> float:
        return sum(gpus for _, gpus in self.nodes)

    def slots(self, cpus: float, gpus: float = 0) -> int:
        """How many workers of this size fit when the cluster is idle. None spans two nodes."""
        return sum(
            min(
                int(has / needs + 1e-6)
                for has, needs in zip(node, (cpus, gpus), strict=True)
                if needs
            )
            for node in self.nodes
        )

    def device(self, setting: str) -> Literal["cpu", "cuda"]:
        """The device that `train.device` means here."""
        require(
            setting != "cuda" or self.gpus,
            f"train.device=cuda, but the Ray cluster has {self}. Add a GPU node, or set "
            "train.device=cpu. If an autoscaler adds nodes, set train.wait_for_nodes.",
        )
        return "cuda" if self.gpus and setting != "cpu" else "cpu"

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU(s) and {self.gpus:g} GPU(s) on {len(self.nodes)} node(s)"


def choose_workers(train: TrainSettings, capacity: Capacity, windows: int | None = None) -> Workers:
    """The workers for `train.workers`. By default: all that fit, up to a batch's `windows`."""
    if train.wait_for_nodes:
        require(
            train.workers and (train.device != "auto" or capacity.gpus),
            "train.wait_for_nodes needs train.workers and train.device (cpu or cuda), to know "
            "which nodes to wait for.",
        )
    awaited = train.wait_for_nodes and train.device == "cuda"
    gpus = int(bool(awaited) or capacity.device(train.device) == "cuda")
    cpus = train.worker_cpus or 1
    fit = capacity.slots(cpus, gpus)
    free_cpus = capacity.cpus - capacity.busy_cpus
    if isinstance(train.workers, list):
        least, most = train.workers
    elif train.workers:
        least = most = train.workers
    else:
        most = max(1, min(fit, windows or fit))
        # Nobody asked for this number, so a lost node or another job must not hold the run up.
        idle = free_cpus >= most * cpus and capacity.gpus - capacity.busy_gpus >= most * gpus
        least = most if idle and len(capacity.nodes) == 1 else 1

    workers = Workers(least, most, cpus, gpus)
    require(
        least <= fit or train.wait_for_nodes,
        f"The run needs {replace(workers, most=least)}, but only {fit} fit in the Ray cluster, "
        f"which has {capacity}. Lower train.workers or train.worker_cpus, or add nodes. If an "
        "autoscaler adds them, set train.wait_for_nodes.",
    )
    if train.worker_cpus:
        return workers
    shares = range(1, min(MOST_CPUS, int(free_cpus // most)) + 1)
    return replace(
        workers, cpus=max((n for n in shares if capacity.slots(n, gpus) >= most), default=1)
    )


def hardware_of(device: str, patience: float = 0.0) -> Hardware:
    """The workers' hardware. The driver may have no GPU, so a node that has one is asked.

    If no node has one for `patience` seconds, the run is refused.
    """
    if device == "cpu":
        return Hardware.here("cpu")
    # One call to a process, so that its CUDA context does not stay on the GPU.
    answer = ray.remote(num_cpus=0, num_gpus=0.01, max_calls=1)(_gpu_hardware).remote()
    deadline = time.monotonic() + patience
    while not ray.wait([answer], timeout=5)[0]:
        log.debug("Waiting for a free GPU.")
        require(
            time.monotonic() < deadline or Capacity.of_cluster().gpus,
            f"No node with a GPU joined the Ray cluster within train.wait_for_nodes={patience:g} "
            "seconds. Check the autoscaler's limits.",
        )
    try:
        hardware: Hardware = ray.get(answer)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    return hardware


def _gpu_hardware() -> Hardware:
    return Hardware.here("cuda")
