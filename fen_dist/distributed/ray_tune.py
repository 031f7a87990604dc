"""Runs a sweep's trials on Ray Tune."""

import logging
import math
import os
import tempfile
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from data_prep.io.errors import require
from fen_dist.distributed.capacity import Capacity, Workers, choose_workers, hardware_of
from fen_dist.distributed.cluster import connect
from fen_dist.distributed.ray_tune_trial import TrialActor, TrialRunner
from fen_dist.runs.signals import stop_requests
from fen_dist.sweeps.space import extremes
from fen_dist.sweeps.sweep import Sweep
from fen_dist.sweeps.trial_queue import TrialQueue, asha_result
from fen_dist.training.failures import TrainingInterrupted
from fen_dist.training.recipes import EPOCHS

log = logging.getLogger(__name__)

RESTARTS = 2
"""Of a trial whose process or node is lost. It goes on from its last checkpoint."""
TUNE_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a banner even when it is told to be silent.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}


def run_trials(trial_queue: TrialQueue) -> None:
    """Run trials until the queue has no more, and record how each ends."""
    sweep = trial_queue.sweep
    with connect(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        workers, concurrent = share_cluster(sweep, Capacity.of_cluster())
        patience = sweep.settings.train.wait_for_nodes
        hardware = hardware_of("cuda" if workers.gpus else "cpu", patience)
        if workers.gpus:
            hardware = replace(hardware, activations_gb=hardware.activations_gb * workers.gpus)
        log.info("Running %d trial(s) at a time, each on %s.", concurrent, workers)

        # A trial of several workers only waits for them. If it held a CPU, it could starve them.
        bundle = (
            {"CPU": workers.cpus, "GPU": workers.gpus} if workers.most == 1 else {"memory": 1.0}
        )
        actor = tune.with_parameters(TrialActor, runner=TrialRunner(sweep, workers, hardware))
        trial_queue.start_clock()
        with stop_requests() as stop, patch.dict(os.environ, TUNE_ENVIRONMENT):
            logging.getLogger("ray.tune").setLevel(logging.ERROR)
            tune.Tuner(
                tune.with_resources(actor, tune.PlacementGroupFactory([bundle])),
                tune_config=tune.TuneConfig(
                    search_alg=_FromQueue(trial_queue),
                    scheduler=_asha(trial_queue)
                    if sweep.settings.tune.scheduler == "asha"
                    else None,
                    num_samples=-1,
                    max_concurrent_trials=concurrent,
                    reuse_actors=True,
                ),
                run_config=tune.RunConfig(
                    name=Path(scratch).name,
                    storage_path=scratch,
                    verbose=0,
                    callbacks=[_ToQueue(trial_queue)],
                    stop=_OnRequest(stop),
                    failure_config=tune.FailureConfig(max_failures=RESTARTS),
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            ).fit()
    if not trial_queue.exhausted or any(
        trial.status == "unfinished" for trial in trial_queue.trials
    ):
        raise TrainingInterrupted("The sweep is stopped. The same command resumes it.")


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


def _asha(trial_queue: TrialQueue) -> ASHAScheduler:
    """The scheduler, told of the trials that ended before the sweep was resumed."""
    sweep = trial_queue.sweep
    epochs = [sweep.settings.train.epochs or EPOCHS, sweep.settings.tune.grace]
    for name, values in sweep.space.items():
        epochs += extremes(values) if "train.epochs" in name.split(",") else []
    scheduler: Any = ASHAScheduler(
        time_attr="age",
        metric="loss",
        mode="min",
        max_t=max(epochs),
        grace_period=sweep.settings.tune.grace,
        reduction_factor=sweep.settings.tune.reduction,
        stop_last_trials=False,
    )
    for trial in (trial for trial in trial_queue.trials if trial not in trial_queue.waiting):
        stand_in = SimpleNamespace(trial_id=f"earlier-{trial.number}")
        scheduler.on_trial_add(None, stand_in)
        for epoch in range(1, len(trial.history) + 1):
            scheduler.on_trial_result(
                None, stand_in, asha_result(sweep, trial.point, trial.history[:epoch])
            )
    return scheduler


class _FromQueue(Searcher):
    def __init__(self, trial_queue: TrialQueue) -> None:
        super().__init__()
        self.trial_queue = trial_queue

    def suggest(self, trial_id: str) -> Any:
        if self.trial_queue.exhausted:
            return Searcher.FINISHED
        return {"number": self.trial_queue.start_next().number}

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        """`_ToQueue` hears of it too, and also of an error's cause."""


@dataclass
class _ToQueue(tune.Callback):
    trial_queue: TrialQueue

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        self.trial_queue.show_progress()

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        number = trial.config["number"]
        self.trial_queue.running[number] = result["doing"]
        for warning in result["warnings"]:
            log.warning("Trial %d: %s", number, warning)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        # A trial that did not say how it ended was stopped by the scheduler.
        result, number = trial.last_result, trial.config["number"]
        self.trial_queue.end(number, result.get("status", "stopped"), result.get("cause", ""))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        cause = f"Its process was lost {RESTARTS + 1} times. {trial.get_pickled_error()}"
        self.trial_queue.end(trial.config["number"], "failed", cause)


@dataclass
class _OnRequest(tune.Stopper):
    request: threading.Event

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.request.is_set()

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles all that it is given, for a restore that is never asked of it here."""
        return {}
