"""Which settings make a run the run that it is, and which may change when it resumes."""

import logging
from dataclasses import replace
from typing import Any

from data_prep.errors import require
from fen_dist.config.keys import flatten
from fen_dist.config.settings import Settings

log = logging.getLogger(__name__)

MACHINE = (
    "train.workers", "train.worker_cpus", "train.wait_for_nodes", "train.device",
    "train.micro_batch_cells", "solver.memory_gb",
)  # fmt: skip
FREE = (
    *MACHINE, "train.epochs", "train.max_time", "train.patience", "train.max_skipped",
    "train.checkpoint_seconds", "train.pin_memory", "solver.max_evaluations", "solver.compile",
    "model.tuned", "model.node_sum",
)  # fmt: skip
"""These say how long a run goes on, or where and how it is computed."""

RESCUE = (
    *("train.lr", "train.clip", "train.precision"),
    *("solver.method", "solver.rtol", "solver.atol", "solver.step_size", "solver.gradient"),
)
"""These may change while a run is unfinished, to get it past a failure."""


def identity(settings: Settings) -> dict[str, Any]:
    """The settings that decide the trained model. The level's fingerprint speaks for the data."""
    return {
        key: value
        for key, value in flatten(replace(settings, model=settings.model.resolved())).items()
        if key.startswith(("model.", "solver.", "train.")) and key not in FREE
    }


def with_recorded_choices(settings: Settings, recorded: Settings) -> Settings:
    """Let what was chosen automatically when the run began stand, on any number of workers."""
    train, solver = settings.train, settings.solver
    return replace(
        settings,
        train=replace(
            train,
            horizon=train.horizon or recorded.train.horizon,
            batch_size=train.batch_size or recorded.train.batch_size,
            precision=recorded.train.precision if train.precision == "auto" else train.precision,
        ),
        solver=replace(
            solver, eval_tolerance=solver.eval_tolerance or recorded.solver.eval_tolerance
        ),
    )


def check_same_run(settings: Settings, recorded: Settings, *, finished: bool) -> None:
    """Refuse settings that would make `run.dir` a mixture of two runs."""
    now, before = identity(settings), identity(recorded)
    changes = {
        key: f"{key} (was {before[key]}, now {now[key]})" for key in now if now[key] != before[key]
    }
    refused = [text for key, text in changes.items() if finished or key not in RESCUE]
    require(
        not refused,
        f"{settings.run.dir} holds a run with other settings: {', '.join(refused)}. "
        "Choose another run.dir; train.init_from starts it from this run's weights.",
    )
    if changes:
        log.warning("Resuming with other settings: %s.", ", ".join(changes.values()))
