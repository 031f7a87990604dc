"""A sweep and its folder: all that is settled and checked before Ray starts."""

from __future__ import annotations

import logging
from dataclasses import asdict, dataclass, replace
from itertools import count, product, takewhile
from pkgutil import resolve_name
from typing import Any

from data_prep import files
from data_prep.errors import require
from data_prep.pipeline import choose_level
from data_prep.records import SPLITS, Level
from data_prep.store.manifest import read_manifest
from data_prep.store.reading import open_level
from fen_dist.config.keys import flatten
from fen_dist.config.settings import RunSettings, Settings
from fen_dist.config.tune_settings import MOST_TRIALS, TuneSettings
from fen_dist.models.base import ContinuousModel
from fen_dist.models.settings import MODELS
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.locations import MESH_KEYS
from fen_dist.runs.plan import default_horizon, prepare_level
from fen_dist.runs.resuming import identity
from fen_dist.sweeps.default_space import default_space
from fen_dist.sweeps.space import Point, Space, at_point, extremes, read_space, size
from fen_dist.sweeps.trial import Trial
from fen_dist.sweeps.yardstick import Yardstick
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
DEFAULT_TRIALS = 12


@dataclass(frozen=True)
class Sweep:
    settings: Settings
    """With the space, the mesh, the horizon and the scoring tolerance filled in."""
    space: Space
    yardstick: Yardstick
    levels: dict[str, tuple[str, int]]
    """The name and the mean node count of each mesh that trials train on."""

    @property
    def folder(self) -> RunFolder:
        return RunFolder(str(self.settings.run.dir))

    @property
    def budget(self) -> int:
        """The most trials."""
        tune = self.settings.tune
        open_ended = tune.search == "grid" or tune.max_time
        return int(
            min(tune.trials or (MOST_TRIALS if open_ended else DEFAULT_TRIALS), size(self.space))
        )

    def trial_folder(self, number: int) -> RunFolder:
        return RunFolder(self.folder / f"trials/{number:03d}")

    def trial_settings(self, trial: Trial) -> Settings:
        name, wandb = self.folder.url.rpartition("/")[2], self.settings.wandb
        wandb = replace(
            wandb, group=wandb.group or name, name=f"{wandb.name or name}-{trial.number:03d}"
        )
        return replace(
            at_point(self.settings, trial.point),
            run=RunSettings(self.trial_folder(trial.number).url),
            tune=TuneSettings(),
            wandb=wandb,
        )

    def level(self, trial: Trial) -> Level:
        return open_level(self.yardstick.store, self._mesh(trial)[0])

    def nodes(self, trial: Trial) -> int:
        return self._mesh(trial)[1]

    def _mesh(self, trial: Trial) -> tuple[str, int]:
        return self.levels[_mesh_key(at_point(self.settings, trial.point))]

    def trial(self, number: int) -> Trial:
        """As the folder has it now."""
        folder = self.trial_folder(number)
        history = folder.history() if files.exists(folder / "history.jsonl") else []
        return Trial(**folder.read_json("trial.json"), history=history)

    def trials(self) -> list[Trial]:
        """Every trial that was ever begun."""
        begun = takewhile(lambda n: files.exists(self.trial_folder(n) / "trial.json"), count())
        return [self.trial(number) for number in begun]

    def record(self, trial: Trial) -> None:
        fields = {key: value for key, value in asdict(trial).items() if key != "history"}
        self.trial_folder(trial.number).write_json("trial.json", fields)

    def seconds_spent(self) -> float:
        return float(self.folder.read_json("sweep.json")["seconds"])

    def record_seconds(self, seconds: float) -> None:
        self.folder.write_json("sweep.json", {"format": FORMAT_VERSION, "seconds": seconds})


def open_sweep(settings: Settings) -> Sweep:
    """Build the store and every mesh, and begin or continue the folder, which the caller holds."""
    folder = RunFolder(str(settings.run.dir))
    recorded, begun = folder.settings(), files.exists(folder / "sweep.json")
    require(begun or not recorded, f"{folder.url} holds a single run. Choose another run.dir.")
    require(
        not begun or folder.read_json("sweep.json")["format"] <= FORMAT_VERSION,
        f"The sweep in {folder.url} comes from a newer fen_dist. Upgrade to resume it.",
    )
    level = prepare_level(settings)
    settings = _pinned(settings, level)
    space = read_space(settings, settings.tune.space)
    if recorded:
        _check_same_sweep(settings, recorded, level)
    for point in _combinations(space, ("train.horizon",)):
        for split in SPLITS:
            Windows.of_split(level, split, at_point(settings, point).train.horizon or 1)

    levels = {}
    for point in _combinations(space, MESH_KEYS):
        variant = at_point(settings, point)
        built = level if variant.data == settings.data else prepare_level(variant)
        nodes = _node_counts(built)
        levels[_mesh_key(variant)] = built.name, round(sum(nodes) / len(nodes))

    sweep = Sweep(settings, space, Yardstick.of(settings, level), levels)
    if not begun:
        sweep.record_seconds(0.0)
    folder.write_json("data.json", {"level": level.name, "fingerprint": level.fingerprint})
    folder.write_settings(settings)
    log.info("Searching %s.", "; ".join(f"{name} in {values}" for name, values in space.items()))
    log.info(
        "Every trial is scored on %d validation windows of %d steps, on %s nodes, at tolerance %g.",
        len(sweep.yardstick.windows().spaced(settings.train.val_windows)),
        sweep.yardstick.horizon,
        f"{max(_node_counts(level)):,}",
        settings.solver.eval_tolerance,
    )
    return sweep


def _pinned(settings: Settings, level: Level) -> Settings:
    mesh = choose_level(settings.data, read_manifest(level.store))
    settings = replace(settings, data=replace(settings.data, **asdict(mesh)))
    horizon = settings.train.horizon or default_horizon(level)
    space = settings.tune.space
    if not space:
        has_solver = issubclass(resolve_name(MODELS[settings.model.name][0]), ContinuousModel)
        space = default_space(settings, min(_node_counts(level)), has_solver=has_solver)
    return replace(
        settings,
        train=replace(settings.train, horizon=horizon),
        solver=replace(settings.solver, eval_tolerance=settings.solver.evaluation_tolerance),
        tune=replace(settings.tune, space=space),
    )


def _check_same_sweep(settings: Settings, recorded: Settings, level: Level) -> None:
    def decisive(x: Settings) -> dict[str, Any]:
        lengths = {
            key: flatten(x)[key] for key in ("train.epochs", "train.max_time", "train.patience")
        }
        return {**identity(x), **lengths, "tune.space": read_space(x, x.tune.space)}

    now, before = decisive(settings), decisive(recorded)
    changes = [f"{k} (was {before[k]}, now {now[k]})" for k in now if now[k] != before[k]]
    if RunFolder(str(settings.run.dir)).read_json("data.json")["fingerprint"] != level.fingerprint:
        changes.insert(0, "the data, its split or data.nodes")
    require(
        not changes,
        f"{settings.run.dir} holds a sweep whose trials would not compare with these, because of "
        f"{', '.join(changes)}. Choose another run.dir.",
    )


def _combinations(space: Space, keys: tuple[str, ...]) -> list[Point]:
    names = [name for name in space if set(name.split(",")) & set(keys)]
    values = product(*(extremes(space[name]) for name in names))
    return [dict(zip(names, x, strict=True)) for x in values]


def _mesh_key(settings: Settings) -> str:
    return repr([getattr(settings.data, key.partition(".")[2]) for key in MESH_KEYS])


def _node_counts(level: Level) -> list[int]:
    return [len(trajectory.mesh.points) for trajectory in level.trajectories]
