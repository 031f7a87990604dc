"""Every automatic choice of a run, made once and by rule, before training starts."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

import numpy as np

from data_prep import files, pipeline
from data_prep.errors import require
from data_prep.records import SPLITS, Level
from fen_dist.config.settings import Settings
from fen_dist.models.baselines.discrete import STEP_TOLERANCE
from fen_dist.models.registry import check_imports
from fen_dist.runs.assembly import PARENT, load_parent, new_model, resolve_model
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.hardware import Hardware
from fen_dist.runs.resuming import check_same_run, with_recorded_choices
from fen_dist.solver.settings import ADAPTIVE, TOLERANCE_FLOOR
from fen_dist.training.step import CELLS_IN_A_SOLVE
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)

DEFAULT_HORIZON = 10


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to run its share."""

    settings: Settings
    """With nothing left to choose."""
    level: str
    fingerprint: str

    @property
    def folder(self) -> RunFolder:
        return RunFolder(str(self.settings.run.dir))

    def record(self) -> None:
        """Begin or continue the run's folder."""
        self.folder.write_json("data.json", {"level": self.level, "fingerprint": self.fingerprint})
        self.folder.write_settings(self.settings)
        if not files.exists(self.folder / PARENT) and (parent := load_parent(self.settings)):
            parent.save(self.folder / PARENT)


def prepare_level(settings: Settings) -> Level:
    """Build the store and the level if they are missing, once all else is known to be in order."""
    check_imports(settings.model)
    RunFolder(str(settings.run.dir)).require_ours()
    load_parent(settings)
    return pipeline.prepare(
        settings.data, settings.dask, min_frames=(settings.train.horizon or 1) + 1
    )


def make_plan(settings: Settings, level: Level, hardware: Hardware, workers: int = 1) -> Plan:
    """Resolve `settings` for up to `workers` workers; check them against the data and folder."""
    folder = RunFolder(str(settings.run.dir))
    require(
        not files.exists(folder / "sweep.json"),
        f"{folder.url} holds a sweep. Train its best.yaml in another run.dir.",
    )
    if recorded := folder.settings():
        before = folder.read_json("data.json")
        require(
            before["fingerprint"] == level.fingerprint,
            f"{folder.url} holds a run on other data: the mesh {before['level']} of "
            f"{recorded.data.store}, not {level.name} of {level.store}. Check data.source, "
            "data.store, data.variables, data.split and data.nodes, or choose another run.dir.",
        )
        settings = with_recorded_choices(settings, recorded)

    train, solver = settings.train, settings.solver
    horizon = train.horizon or default_horizon(level)
    windows = {split: Windows.of_split(level, split, horizon) for split in SPLITS}
    precision = train.precision
    if precision == "auto":
        precision = "bf16" if hardware.bf16 else "fp32"
    per_epoch = min(train.windows_per_epoch or len(windows["train"]), len(windows["train"]))
    cells = windows["train"].cells
    settings = replace(
        settings,
        solver=replace(
            solver,
            eval_tolerance=solver.evaluation_tolerance,
            memory_gb=solver.memory_gb or hardware.activations_gb,
        ),
        train=replace(
            train,
            horizon=horizon,
            device=hardware.device,
            precision=precision,
            batch_size=train.batch_size or _default_batch(per_epoch, cells, hardware, workers),
            micro_batch_cells=train.micro_batch_cells or CELLS_IN_A_SOLVE[hardware.device],
        ),
    )
    settings = replace(settings, model=resolve_model(settings, level, recorded))
    _check_against_data(settings, level)
    if recorded:
        check_same_run(settings, recorded, finished=files.exists(folder / "metrics.json"))
    _announce(settings, windows)
    return Plan(settings, level.name, level.fingerprint)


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
    busy = 8 if hardware.device == "cuda" else min(16, int(2000 // np.median(cells)))
    if workers > 1 and cells.max() > 1.5 * cells.min():
        busy = max(busy, 8)  # With one window each, all would wait for the largest mesh.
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
    model, _ = new_model(settings, level)
    if model.needs_even_steps:
        steps = np.concatenate([np.diff(t.times) for t in level.trajectories])
        require(
            np.allclose(steps, level.statistics.time_step, rtol=STEP_TOLERANCE),
            f"model.name={settings.model.name} steps from frame to frame and needs even steps, "
            f"but these range from {steps.min():g} to {steps.max():g}. Use a continuous model.",
        )


def _announce(settings: Settings, windows: dict[str, Windows]) -> None:
    train, solver = settings.train, settings.solver
    log.info(
        "%s on %s in %s: %s windows of %d steps, %d in a batch.",
        settings.model.name,
        train.device,
        train.precision,
        ", ".join(f"{len(x):,} {split}" for split, x in windows.items()),
        train.horizon,
        train.batch_size,
    )
    for split, x in windows.items():
        if x.skipped:
            log.info("Windows left out of the %s split: %s.", split, x.reasons)
    floor = TOLERANCE_FLOOR[train.precision]
    if solver.method in ADAPTIVE and min(solver.rtol, solver.atol) < floor:
        log.info(
            "%s cannot resolve tolerances below %g, so training uses that; scores use fp32.",
            train.precision,
            floor,
        )
