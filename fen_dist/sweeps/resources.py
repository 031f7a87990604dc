"""How a sweep's trials share a cluster."""

import math
from dataclasses import replace

from data_prep.io.errors import require
from fen_dist.runs.workers import Capacity, Workers, choose_workers
from fen_dist.sweeps.sweep import Sweep


def share_cluster(sweep: Sweep, capacity: Capacity) -> tuple[Workers, int]:
    """Each trial's workers, and how many trials have room for theirs at the same time."""
    train, settings = sweep.settings.train, sweep.settings.tune
    # Trials side by side use cores better than one trial's threads do.
    train = replace(train, workers=train.workers or 1, worker_cpus=train.worker_cpus or 1)
    workers = choose_workers(train, capacity)
    if workers.gpus:
        require(
            settings.gpus == 1 or workers.most == 1,
            f"tune.gpus={settings.gpus} needs trials of one worker, since NCCL cannot join two "
            "workers on one GPU. Leave out tune.gpus or train.workers.",
        )
        workers = replace(workers, gpus=settings.gpus)
    room = max(1, capacity.slots(workers.cpus, workers.gpus) // workers.most)
    if train.wait_for_nodes and settings.concurrent:
        return workers, settings.concurrent
    return workers, int(min(room, settings.concurrent or math.inf, sweep.budget))
