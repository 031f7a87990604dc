"""Every automatic choice of a run, made once and by rule, before training starts."""

import logging
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from data_prep.convert import pipeline
from data_prep.io.errors import UserError, require
from data_prep.records import SPLITS, Level
from fen_dist.config.settings import ResolvedSettings, Settings
from fen_dist.forecasting.settings import check_above
from fen_dist.forecasting.trained_on import first_tested
from fen_dist.models.baselines.discrete import STEP_TOLERANCE
from fen_dist.models.registry import check_imports
from fen_dist.runs.first_model import PARENT, load_parent, new_model, resolve_model
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.hardware import Hardware
from fen_dist.runs.resuming import require_same_data, require_same_run, with_recorded_choices
from fen_dist.solver.settings import ADAPTIVE, TOLERANCE_FLOOR
from fen_dist.training.recipes import (
    default_epochs,
    long_horizon,
    optimiser_recipe,
    patch_nodes,
    windows_an_epoch,
)
from fen_dist.training.settings import ResolvedTrainSettings
from fen_dist.windows.order import CELLS_IN_A_SOLVE
from fen_dist.windows.patches import Patches
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)

DEFAULT_HORIZON = 10


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to run its share."""

    settings: ResolvedSettings
    level: str
    fingerprint: str
    shares: list[float] | None = None
    """The splits' shares of the frames, if the data is one record."""

    @property
    def folder(self) -> RunFolder:
        return RunFolder(str(self.settings.run.dir))

    def record(self) -> None:
        """Begin or continue the run's folder."""
        self.folder.record(self.settings, self.level, self.fingerprint, self.shares)
        if not self.folder.has(PARENT) and (parent := load_parent(self.settings)):
            parent.save(self.folder / PARENT)


def prepare_level(settings: Settings) -> Level:
    """Build the store and the level if they are missing, once all else is known to be in order."""
    check_imports(settings.model)
    data, folder = settings.data, RunFolder(str(settings.run.dir))
    folder.require_ours()
    load_parent(settings)
    resumes = data.source and folder.has_run() and folder.settings().data.source == data.source
    if resumes and pipeline.lists_other_sources(data):
        data = replace(data, source=None)  # The level's fingerprint shows that it is the run's.
    return pipeline.prepare(data, settings.dask, min_frames=(settings.train.horizon or 1) + 1)


def make_plan(settings: Settings, level: Level, hardware: Hardware, workers: int = 1) -> Plan:
    """Resolve `settings` for up to `workers` workers; check them against the data and folder."""
    folder = RunFolder(str(settings.run.dir))
    require(
        not folder.has("sweep.json"),
        f"{folder.url} holds a sweep. Train its best.yaml in another run.dir.",
    )
    recorded = folder.settings() if folder.has_run() else None
    if recorded:
        require_same_data(folder, level, "run")
        settings = with_recorded_choices(settings, recorded)
        if (recorded.train.device, hardware.device) == ("cuda", "cpu"):
            settings, recorded = _in_fp32(settings), _in_fp32(recorded)

    train, solver = settings.train, settings.solver
    horizon = train.horizon or default_horizon(level)
    windows = {split: Windows.of_split(level, split, horizon) for split in SPLITS}
    precision = train.precision
    if precision == "auto":
        precision = "bf16" if hardware.bf16 else "fp32"
    choices: dict[str, Any] = {
        **batches_and_epochs(settings, windows["train"], hardware, workers),
        **optimiser_recipe(train, settings.model.name),
        "horizon": horizon,
        "long_horizon": long_horizon(train, settings.model.name, windows["train"]),
        "device": hardware.device,
        "precision": precision,
        "micro_batch_cells": train.micro_batch_cells or CELLS_IN_A_SOLVE[hardware.device],
    }
    memory = solver.memory_gb or hardware.activations_gb
    sections: dict[str, Any] = {
        "train": ResolvedTrainSettings(**vars(train) | choices),
        "solver": replace(solver, eval_tolerance=solver.evaluation_tolerance, memory_gb=memory),
        "model": resolve_model(settings, level, horizon, resuming=bool(recorded)),
    }
    resolved = ResolvedSettings(**vars(settings) | sections)
    _check_against_data(resolved, level)
    if recorded:
        require_same_run(resolved, recorded, finished=folder.has("metrics.json"))
    _announce(resolved, windows)
    record, *others = level.trajectories
    shares = None if others else [len(record.splits[x]) / len(record.times) for x in SPLITS]
    return Plan(resolved, level.name, level.fingerprint, shares)


def batches_and_epochs(
    settings: Settings, windows: Windows, hardware: Hardware, workers: int
) -> dict[str, Any]:
    """Return `train.patch_nodes`, `train.batch_size` and `train.epochs`, for these windows."""
    train = settings.train
    size = patch_nodes(train, settings.model, windows)
    cells = replace(windows, patches=Patches(size) if size else None).cells
    per_epoch = partial(windows_an_epoch, train, len(windows), in_patches=bool(size))
    batch = train.batch_size or _default_batch(per_epoch(workers), cells, hardware, workers)
    steps = math.ceil(per_epoch(batch) / batch)
    epochs = train.epochs or default_epochs(train, settings.model.name, steps)
    return {"patch_nodes": size, "batch_size": batch, "epochs": epochs}


def _in_fp32(settings: Settings) -> Settings:
    """A GPU's mixed precision can be 30 times slower than fp32 on a CPU."""
    return replace(settings, train=replace(settings.train, precision="fp32"))


def default_horizon(level: Level) -> int:
    for horizon in range(DEFAULT_HORIZON, 0, -1):
        if all(len(Windows.find(level, split, horizon)) for split in SPLITS):
            break
    if horizon < DEFAULT_HORIZON:
        log.info(
            "The shortest split allows only %d step(s), so train.horizon=%d.", horizon, horizon
        )
    return horizon


def _default_batch(per_epoch: int, cells: np.ndarray, hardware: Hardware, workers: int) -> int:
    """Enough windows to keep each worker busy, as long as an epoch keeps some 64 steps."""
    busy = min(16, int(2000 // np.median(cells)))
    # With one window each, several workers would all wait for the largest mesh.
    if hardware.device == "cuda" or (workers > 1 and cells.max() > 1.5 * cells.min()):
        busy = max(busy, 8)
    return min(per_epoch, workers * max(1, min(busy, per_epoch // (64 * workers))))


def _check_against_data(settings: Settings, level: Level) -> None:
    variables, weights = level.schema.variables, settings.train.feature_weights
    unknown = [name for name in weights if name not in variables]
    require(
        not unknown,
        f"train.feature_weights names {', '.join(unknown)}, "
        f"but the variables are {', '.join(variables)}.",
    )
    require(any(weights.get(name, 1) for name in variables), "All train.feature_weights are zero.")
    check_above(settings.forecast.above, variables)
    model, scaling = new_model(settings, level)
    for name, low in zip(variables, scaling.bounds[0], strict=True):
        if low == 0 and name not in settings.data.bounds:
            log.info("Forecasts of %s will not go below zero (data.bounds).", name)
    if (parent := load_parent(settings)) and (span := first_tested(parent.trained_on, level)):
        first, last = map(level.schema.format_time, (span.first, span.last))
        raise UserError(
            f"train.init_from={settings.train.init_from} was trained on {span.name} from {first} "
            f"to {last}, which overlaps this run's test split: its scores would be too good. "
            "Choose a data.split that tests on other frames."
        )
    if model.needs_even_steps:
        steps = np.concatenate([np.diff(t.times) for t in level.trajectories])
        require(
            np.allclose(steps, level.statistics.time_step, rtol=STEP_TOLERANCE),
            f"model.name={settings.model.name} steps from frame to frame and needs even steps, "
            f"but these range from {steps.min():g} to {steps.max():g}. Use a continuous model.",
        )


def _announce(settings: ResolvedSettings, windows: dict[str, Windows]) -> None:
    train, solver = settings.train, settings.solver
    counts = ", ".join(f"{len(x):,} {split}" for split, x in windows.items())
    log.info(
        f"{settings.model.name} on {train.device} in {train.precision}: {counts} windows of "
        f"{train.horizon} steps, {train.batch_size} in a batch."
    )
    if train.patch_nodes:
        log.info(f"Training on patches of about {train.patch_nodes:,} nodes (train.patch_nodes).")
    for split, x in windows.items():
        if x.skipped:
            log.info("Windows left out of the %s split: %s.", split, x.reasons)
    floor = TOLERANCE_FLOOR[train.precision]
    if solver.method in ADAPTIVE and min(solver.rtol, solver.atol) < floor:
        log.info(
            f"{train.precision} cannot resolve tolerances below {floor:g}, so training uses that; "
            "scores use fp32."
        )
