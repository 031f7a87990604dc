"""How many workers of what size a run takes from a cluster."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from data_prep.io.errors import require
from fen_dist.config.settings import Settings
from fen_dist.runs.hardware import MOST_CPUS, Hardware
from fen_dist.runs.plan import Plan, make_plan, prepare_level
from fen_dist.training.settings import TrainSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workers:
    """From `least` to `most` workers, each of which reserves `cpus` and `gpus`."""

    least: int
    most: int
    cpus: int = 1
    gpus: float = 0

    @property
    def resources(self) -> dict[str, float]:
        return {"CPU": self.cpus, "GPU": self.gpus} if self.gpus else {"CPU": self.cpus}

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

    @property
    def cpus(self) -> float:
        return sum(cpus for cpus, _ in self.nodes)

    @property
    def gpus(self) -> float:
        return sum(gpus for _, gpus in self.nodes)

    def slots(self, cpus: float, gpus: float = 0) -> int:
        """How many workers of this size fit on idle nodes. None spans two nodes or two GPUs."""
        return sum(
            int(min(own_cpus // cpus, own_gpus * int(1 / gpus + 1e-6) if gpus else math.inf))
            for own_cpus, own_gpus in self.nodes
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
        # Nobody asked for this number, so a lost node or another job must not hold the run up.
        least, most = 1, max(1, min(fit, windows or fit))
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


def plan_on_cluster(
    settings: Settings, capacity: Capacity, hardware_of: Callable[[Workers, float], Hardware]
) -> tuple[Plan, Workers]:
    """Prepare the store, and choose the batch and the workers to suit each other."""
    workers = choose_workers(settings.train, capacity)
    level = prepare_level(settings)
    hardware = hardware_of(workers, settings.train.wait_for_nodes)
    plan = make_plan(settings, level, hardware, workers.most)
    batch = plan.settings.train.batch_size
    workers = choose_workers(settings.train, capacity, batch)
    if batch < workers.most:
        log.warning("A batch of %d window(s) cannot keep %s busy.", batch, workers)
    count = workers.most if workers.least == workers.most else [workers.least, workers.most]
    chosen = replace(plan.settings.train, workers=count, worker_cpus=workers.cpus)
    return replace(plan, settings=replace(plan.settings, train=chosen)), workers
