"""Data-parallel training on Ray Train."""

import logging
import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import ray.train.torch
import torch
from ray.train.v2.api.config import FailureConfig, LoggingConfig, RunConfig, ScalingConfig

from fen_dist.config.settings import Settings
from fen_dist.distributed.capacity import Capacity, Workers, choose_workers, hardware_of
from fen_dist.distributed.cluster import connect
from fen_dist.distributed.failures import FinalError, Retries, sorting_errors
from fen_dist.distributed.relay import new_mailbox, sending
from fen_dist.distributed.rendezvous import NodeAddressConfig
from fen_dist.distributed.visibility import marked, require_visible
from fen_dist.distributed.watch import ControllerHandle, Watch
from fen_dist.ranks import Ranks
from fen_dist.reporting.progress import progress_display
from fen_dist.runs.execute import execute
from fen_dist.runs.plan import Plan, make_plan, prepare_level
from fen_dist.runs.signals import stop_requests
from fen_dist.training.checkpoints import Checkpoints
from fen_dist.training.events import Callback
from fen_dist.training.failures import TrainingFailed

log = logging.getLogger(__name__)

Work = Callable[[Plan, Ranks, Sequence[Callback], threading.Event], Any]


def train_on_ray(settings: Settings) -> dict[str, Any]:
    """Prepare on the driver, then train and score on the workers; return the run's metrics."""
    with connect():
        capacity, train = Capacity.of_cluster(), settings.train
        workers = choose_workers(train, capacity)
        level = prepare_level(settings)
        hardware = hardware_of("cuda" if workers.gpus else "cpu", train.wait_for_nodes)
        plan = make_plan(settings, level, hardware, workers.most)
        batch = plan.settings.train.batch_size
        workers = choose_workers(train, capacity, batch)
        if batch and batch < workers.most:
            log.warning("A batch of %d window(s) cannot keep %s busy.", batch, workers)
        count = workers.most if workers.least == workers.most else [workers.least, workers.most]
        chosen = replace(plan.settings.train, workers=count, worker_cpus=workers.cpus)
        plan = replace(plan, settings=replace(plan.settings, train=chosen))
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
    # It would cost a process at every start, for notices that the loop does not read.
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    mailbox, checkpoints = new_mailbox(), Checkpoints(plan.folder / "checkpoints")
    hooks: list[Any] = [Retries(checkpoints, mailbox), ControllerHandle(mailbox)]
    # Ray Train insists on a folder, but gets no checkpoints: those are in the run's own.
    with marked(plan) as mark, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        trainer = ray.train.torch.TorchTrainer(
            partial(_work_on_rank, work, plan, workers, mark, mailbox),
            torch_config=NodeAddressConfig(backend="nccl" if workers.gpus else "gloo"),
            scaling_config=_scaling(workers),
            run_config=RunConfig(  # type: ignore[arg-type]
                storage_path=scratch,
                failure_config=FailureConfig(max_failures=-1),
                callbacks=hooks,
                logging_config=LoggingConfig(log_level="CRITICAL"),
            ),
        )
        # In a thread of its own, Ray Train also leaves Ctrl-C to us.
        outcome: Future[Any] = Future()
        threading.Thread(target=_run, args=(trainer, outcome), daemon=True).start()
        watch = Watch(mailbox, workers, plan.settings.train.wait_for_nodes)
        return watch.follow(outcome, callbacks, stop or threading.Event())


def _scaling(workers: Workers) -> ScalingConfig:
    fixed = workers.least == workers.most
    gpus = {"GPU": workers.gpus} if workers.gpus else {}
    return ScalingConfig(
        num_workers=workers.most if fixed else (workers.least, workers.most),
        use_gpu=bool(gpus),
        resources_per_worker={"CPU": workers.cpus, **gpus},
    )


def _run(trainer: Any, outcome: Future[Any]) -> None:
    try:
        outcome.set_result(trainer.fit().return_value)
    except Exception as error:
        cause = getattr(error, "controller_failure", error)
        outcome.set_exception(
            cause.args[0]
            if isinstance(cause, FinalError)
            else TrainingFailed(f"Ray Train: {cause}")
        )


def _work_on_rank(work: Work, plan: Plan, workers: Workers, mark: str, mailbox: Any) -> Any:
    torch.set_num_threads(workers.cpus)
    device = ray.train.torch.get_device() if workers.gpus else torch.device("cpu")
    ranks, stop = Ranks.of_process_group(device), threading.Event()
    with (
        sending(mailbox, stop) if ranks.leads else nullcontext() as sender,
        sorting_errors(ranks.rank),
    ):
        require_visible(plan, mark, ranks)
        if sender:
            log.info("Training on %s.", replace(workers, least=ranks.size, most=ranks.size))
        return work(plan, ranks, [sender] if sender else [], stop)
