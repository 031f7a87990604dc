"""Runs a sweep's trials on Ray Tune."""

import logging
import tempfile
import threading
import uuid
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from fen_dist.distributed.capacity import cluster_capacity, hardware_of
from fen_dist.distributed.cluster import connect
from fen_dist.distributed.ray_tune_trial import TrialActor
from fen_dist.runs.environment import environment
from fen_dist.runs.signals import stop_requests
from fen_dist.sweeps.early_stopping import first_comparison, standing
from fen_dist.sweeps.resources import share_cluster
from fen_dist.sweeps.space import by_key
from fen_dist.sweeps.trial_queue import TrialQueue

log = logging.getLogger(__name__)

RESTARTS = 2
"""Of a trial whose process or node is lost. It goes on from its last checkpoint."""
TUNE_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints a banner even when it is told to be silent.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # Between epochs, a result has nothing for ASHA.
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}


def run_trials(trial_queue: TrialQueue) -> tune.ResultGrid:
    """Run trials until the queue has no more, and record how each ends."""
    sweep = trial_queue.sweep
    # Tune's own folder holds pickles, so it is thrown away.
    with connect(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        workers, concurrent = share_cluster(sweep, cluster_capacity())
        hardware = hardware_of(workers, sweep.settings.train.wait_for_nodes)
        log.info("Running %d trial(s) at a time, each on %s.", concurrent, workers)
        # A trial of several workers only waits for them. If it held a CPU, it could starve them.
        bundle = workers.resources if workers.most == 1 else {"memory": 1.0}
        actor = tune.with_parameters(TrialActor, sweep=sweep, workers=workers, hardware=hardware)
        search = tune.TuneConfig(
            search_alg=_FromQueue(trial_queue),
            scheduler=_Asha(trial_queue) if sweep.settings.tune.scheduler == "asha" else None,
            num_samples=-1,
            max_concurrent_trials=concurrent,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        )
        trial_queue.start_clock()
        with stop_requests() as stop, environment(**TUNE_ENVIRONMENT):
            logging.getLogger("ray.tune").setLevel(logging.ERROR)
            run = tune.RunConfig(
                name=f"{sweep.folder.name}-{uuid.uuid4().hex[:6]}",
                storage_path=scratch,
                verbose=0,
                callbacks=[_ToQueue(trial_queue)],
                stop=_OnRequest(stop),
                failure_config=tune.FailureConfig(max_failures=RESTARTS),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            )
            trainable = tune.with_resources(actor, tune.PlacementGroupFactory([bundle]))
            results = tune.Tuner(trainable, tune_config=search, run_config=run).fit()
    trial_queue.require_ended()
    return results


class _Asha(ASHAScheduler):
    """It knows the trials that ended before a resume, and lets the default one finish."""

    def __init__(self, trial_queue: TrialQueue) -> None:
        sweep = trial_queue.sweep
        first: Any = first_comparison(sweep)  # ASHA takes any number, whatever its annotation says.
        super().__init__("share", "loss", "min", 1, first, sweep.settings.tune.reduction)
        scheduler: Any = self
        for trial in (trial for trial in trial_queue.trials if trial not in trial_queue.waiting):
            earlier = SimpleNamespace(trial_id=f"earlier-{trial.number}")
            scheduler.on_trial_add(None, earlier)
            for epoch in range(len(trial.history)):
                result = standing(sweep, trial.number, trial.history[: epoch + 1])
                scheduler.on_trial_result(None, earlier, result)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        return self.CONTINUE if result.get("is_default") else decision


class _FromQueue(Searcher):
    def __init__(self, trial_queue: TrialQueue) -> None:
        super().__init__()
        self.trial_queue = trial_queue

    def suggest(self, trial_id: str) -> Any:
        if self.trial_queue.exhausted or self.trial_queue.must_wait:
            return Searcher.FINISHED if self.trial_queue.exhausted else None
        trial = self.trial_queue.start_next()
        return {"trial": trial.number, **by_key(trial.point)}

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
        number = trial.config["trial"]
        self.trial_queue.running[number] = result["doing"]
        for warning in result["warnings"]:
            log.warning("Trial %d: %s", number, warning)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        # A trial that did not say how it ended was stopped by the scheduler.
        result, number = trial.last_result, trial.config["trial"]
        self.trial_queue.end(number, result.get("status", "stopped"), result.get("cause", ""))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        cause = f"Its process was lost {RESTARTS + 1} times. {trial.get_pickled_error()}"
        self.trial_queue.end(trial.config["trial"], "failed", cause)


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
