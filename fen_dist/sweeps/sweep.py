"""A sweep and its folder: all that is settled and checked before Ray starts."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from itertools import count, product, takewhile
from pkgutil import resolve_name

from data_prep.io.errors import require
from data_prep.io.formats import from_tree, require_known_format, to_tree
from data_prep.io.roles import Role
from data_prep.records import SPLITS, Level
from data_prep.store import choose_level, open_level, read_manifest
from fen_dist.config.keys import flatten
from fen_dist.config.settings import RunSettings, Settings
from fen_dist.config.tune_settings import TuneSettings
from fen_dist.models.base import ContinuousModel
from fen_dist.models.settings import MODELS
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.hardware import Hardware
from fen_dist.runs.plan import batches_and_epochs, default_horizon, prepare_level
from fen_dist.runs.resuming import changes, identity, require_same_data
from fen_dist.sweeps.objective import SweepObjective
from fen_dist.sweeps.space import (
    Point,
    Space,
    at_point,
    chooses_mesh,
    default_space,
    extremes,
    read_space,
    size,
)
from fen_dist.sweeps.trial import Trial
from fen_dist.training.recipes import AVERAGING
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)

FORMAT = 1


@dataclass(frozen=True)
class Sweep:
    settings: Settings
    """With the space, the mesh, the horizon and the scoring tolerance filled in."""
    space: Space
    objective: SweepObjective
    levels: dict[str, tuple[str, int]]
    """The name and the mean node count of each mesh that trials train on."""

    @property
    def folder(self) -> RunFolder:
        return RunFolder(str(self.settings.run.dir))

    @property
    def budget(self) -> int:
        """The most trials."""
        return int(min(self.settings.tune.budget, size(self.space)))

    def trial_folder(self, number: int) -> RunFolder:
        return RunFolder(self.folder / f"trials/{number:03d}")

    def trial_settings(self, trial: Trial) -> Settings:
        name, wandb = self.folder.name, self.settings.wandb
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
        return open_level(self.objective.store, self._mesh(trial)[0])

    def nodes(self, trial: Trial) -> int:
        return self._mesh(trial)[1]

    def _mesh(self, trial: Trial) -> tuple[str, int]:
        return self.levels[_mesh_key(at_point(self.settings, trial.point))]

    def trial(self, number: int) -> Trial:
        """Return the trial as the folder has it now."""
        folder = self.trial_folder(number)
        return from_tree(Trial, {**folder.read_json("trial.json"), "history": folder.history()})

    def trials(self) -> list[Trial]:
        """Every trial that was ever begun."""
        begun = takewhile(lambda n: self.trial_folder(n).has("trial.json"), count())
        return [self.trial(number) for number in begun]

    def record(self, trial: Trial) -> None:
        fields = {key: value for key, value in to_tree(trial).items() if key != "history"}
        self.trial_folder(trial.number).write_json("trial.json", fields)

    def seconds_spent(self) -> float:
        return float(self.folder.read_json("sweep.json")["seconds"])

    def record_seconds(self, seconds: float) -> None:
        self.folder.write_json("sweep.json", {"format": FORMAT, "seconds": seconds})


def open_sweep(settings: Settings) -> Sweep:
    """Build the store and every mesh, and begin or continue the folder, which the caller holds."""
    folder = RunFolder(str(settings.run.dir))
    begun = folder.has("sweep.json")
    require(
        begun or not folder.has_run(), f"{folder.url} holds a single run. Choose another run.dir."
    )
    if begun:
        require_known_format(folder.read_json("sweep.json")["format"], FORMAT, folder.url)
    level = prepare_level(settings)
    horizon = settings.train.horizon or default_horizon(level)
    settings = _pinned(settings, level, horizon, begun=begun)
    space = read_space(settings, settings.tune.space)
    if folder.has_run():
        require_same_data(folder, level, "sweep")
        _require_same_sweep(settings, folder.settings())
    for point in _combinations(space, lambda name: "train.horizon" in name.split(",")):
        for split in SPLITS:
            Windows.of_split(level, split, at_point(settings, point).train.horizon or 1)

    levels = {}
    for point in _combinations(space, chooses_mesh):
        variant = at_point(settings, point)
        built = level if variant.data == settings.data else prepare_level(variant)
        nodes = _node_counts(built)
        levels[_mesh_key(variant)] = built.name, round(sum(nodes) / len(nodes))

    sweep = Sweep(settings, space, SweepObjective.of(settings, level, horizon), levels)
    if not begun:
        sweep.record_seconds(0.0)
    folder.record(settings, level.name, level.fingerprint)
    log.info("Searching %s.", "; ".join(f"{name} in {values}" for name, values in space.items()))
    count = len(sweep.objective.windows().spaced(settings.train.val_windows))
    log.info(
        f"Every trial is scored on {count} validation windows of {horizon} steps, on "
        f"{max(_node_counts(level)):,} nodes, at tolerance {settings.solver.eval_tolerance:g}."
    )
    return sweep


def _pinned(settings: Settings, level: Level, horizon: int, *, begun: bool) -> Settings:
    """Fill in what must be the same for all trials."""
    mesh = choose_level(settings.data, read_manifest(level.store))
    settings = replace(settings, data=replace(settings.data, **asdict(mesh)))
    space = settings.tune.space
    if not space:
        has_solver = issubclass(resolve_name(MODELS[settings.model.name][0]), ContinuousModel)
        nodes, windows = min(_node_counts(level)), Windows.of_split(level, "train", horizon)
        # The cluster is not known yet. On one CPU the rule gives the fewest epochs.
        epochs = batches_and_epochs(settings, windows, Hardware(), 1)["epochs"]
        space = default_space(settings, mesh.nodes, nodes, epochs, has_solver=has_solver)
    train = replace(settings.train, horizon=horizon)
    if not begun and train.averaging is None:
        # Averaged weights show early what the weights themselves show once the rate has fallen.
        train = replace(train, averaging=AVERAGING)
    return replace(
        settings,
        train=train,
        solver=replace(settings.solver, eval_tolerance=settings.solver.evaluation_tolerance),
        tune=replace(settings.tune, space=space),
    )


def _require_same_sweep(settings: Settings, recorded: Settings) -> None:
    now, before = (
        identity(x, Role.RUN_IDENTITY | Role.LENGTH) | {"tune.space": read_space(x, x.tune.space)}
        for x in (settings, recorded)
    )
    changed = changes(now, before)
    require(
        not changed,
        f"{settings.run.dir} holds a sweep whose trials would not compare with these, because of "
        f"{', '.join(changed.values())}. Choose another run.dir.",
    )


def _combinations(space: Space, wanted: Callable[[str], bool]) -> list[Point]:
    names = list(filter(wanted, space))
    values = product(*(extremes(space[name]) for name in names))
    return [dict(zip(names, x, strict=True)) for x in values]


def _mesh_key(settings: Settings) -> str:
    return repr(flatten(settings, Role.MESH))


def _node_counts(level: Level) -> list[int]:
    return [len(trajectory.mesh.points) for trajectory in level.trajectories]
