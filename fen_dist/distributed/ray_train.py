"""Data-parallel training on Ray Train."""

import logging
import os
import tempfile
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import ray.train.torch
import torch

from fen_dist.config.settings import Settings
from fen_dist.distributed.capacity import cluster_capacity, hardware_of, wait_for_room
from fen_dist.distributed.cluster import connect
from fen_dist.distributed.relay import ABORT, STOP, Relay, Report, Sender
from fen_dist.distributed.rendezvous import LeftToTheWorkers, join_process_group
from fen_dist.ranks import Ranks
from fen_dist.reporting.progress import progress_display
from fen_dist.runs.execute import execute
from fen_dist.runs.plan import Plan
from fen_dist.runs.restarts import Restarts, marked_if_final
from fen_dist.runs.signals import stop_requests
from fen_dist.runs.visibility import marked, require_visible
from fen_dist.runs.workers import Workers, plan_on_cluster
from fen_dist.training.checkpoints import Checkpoints
from fen_dist.training.events import Callback
from fen_dist.training.failures import TrainingInterrupted

log = logging.getLogger(__name__)

SECONDS_FOR_A_REPLACEMENT = 900
"""How long a run waits for a lost node that it cannot do without."""

Work = Callable[[Plan, Ranks, Sequence[Callback], threading.Event], Any]


def train_on_ray(settings: Settings) -> dict[str, Any]:
    """Prepare on the driver, then train and score on the workers; return the run's metrics."""
    with connect():
        plan, workers = plan_on_cluster(settings, cluster_capacity(), hardware_of)
        plan.record()
        with stop_requests() as stop:
            metrics: dict[str, Any] = fit(plan, workers, [progress_display()], stop=stop)
        return metrics


def fit(
    plan: Plan,
    workers: Workers,
    callbacks: Sequence[Callback] = (),
    work: Work = execute,
    stop: threading.Event | None = None,
) -> Any:
    """Run `work` on every rank of a recorded plan, and return the first rank's result.

    `callbacks` run in this thread, on the first rank's events. If one raises, or `stop` is set,
    the workers write a checkpoint and end. Lost workers restart from the last checkpoint.
    """
    # The watcher would cost a process at every start, for notices that the loop does not read.
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    # Ray takes one report in this many seconds, and by default would hold up short epochs.
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")
    relay, stop = Relay(), stop or threading.Event()
    restarts = Restarts(Checkpoints(plan.folder / "checkpoints"))
    patience = plan.settings.train.wait_for_nodes
    # Ray Train insists on a folder, but gets no checkpoints: those are in the run's own.
    with marked(plan) as mark, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        loop = partial(_work_on_rank, work, plan, workers, mark, relay)
        while True:
            trainer = _trainer(loop, wait_for_room(workers, patience, stop), plan, scratch, relay)
            try:
                return _follow(trainer, relay, callbacks, stop)
            except ray.train.TrainingFailedError as failure:
                restarts.allow(failure)
            log.warning("A worker was lost; restarting from the last checkpoint.")
            patience = max(patience, SECONDS_FOR_A_REPLACEMENT)


def _trainer(loop: Any, workers: Workers, plan: Plan, scratch: str, relay: Relay) -> Any:
    log.info("Starting %s.", workers)
    train: Any = ray.train  # Its annotations are those of Ray Train's first version.
    fixed = workers.least == workers.most
    return train.torch.TorchTrainer(
        loop,
        torch_config=LeftToTheWorkers(),
        scaling_config=train.ScalingConfig(
            num_workers=workers.most if fixed else (workers.least, workers.most),
            use_gpu=bool(workers.gpus),
            resources_per_worker=workers.resources,
        ),
        run_config=train.RunConfig(
            name=f"{plan.folder.name}-{uuid.uuid4().hex[:6]}",
            storage_path=scratch,
            # Ray would restart on as many workers as the nodes hold, whether those are free or not.
            failure_config=train.FailureConfig(max_failures=0, controller_failure_limit=0),
            callbacks=[relay],
            logging_config=train.LoggingConfig(log_level="CRITICAL"),
        ),
    )


def _follow(
    trainer: Any, relay: Relay, callbacks: Sequence[Callback], stop: threading.Event
) -> Any:
    # In the main thread, Ray Train would answer Ctrl-C by ending the workers with no checkpoint.
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(trainer.fit)
        try:
            while not (outcome.done() and relay.events.empty()):
                if stop.is_set():
                    relay.request(STOP)
                relay.deliver(callbacks)
        except BaseException as error:
            relay.request(ABORT if isinstance(error, KeyboardInterrupt) else STOP)
            raise
        finally:
            for callback in callbacks:
                callback.on_end()
    if isinstance(result := outcome.result().return_value, TrainingInterrupted):
        raise result
    return result


def _work_on_rank(work: Work, plan: Plan, workers: Workers, mark: str, relay: Relay) -> Any:
    torch.set_num_threads(workers.cpus)
    join_process_group("nccl" if workers.gpus else "gloo")
    device = ray.train.torch.get_device() if workers.gpus else torch.device("cpu")
    ranks, stop = Ranks.of_process_group(device), threading.Event()
    report = Sender(relay.events) if ranks.leads else Report()
    if ranks.leads:
        threading.Thread(target=relay.listen, args=(stop,), daemon=True).start()
        log.info("Training on %s.", replace(workers, least=ranks.size, most=ranks.size))
    try:
        require_visible(plan, mark, ranks)
        return work(plan, ranks, [report], stop)
    except TrainingInterrupted as interruption:
        return interruption  # If a rank raised it, Ray would end the one that is still saving.
    except Exception as error:
        raise marked_if_final(error, ranks.rank) from None
