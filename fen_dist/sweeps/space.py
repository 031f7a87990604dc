"""The search space: its default, reading `tune.space`, and refusing what no trial could run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from data_prep.io.errors import UserError, require, suggestion
from data_prep.io.roles import Role
from fen_dist.config.checking import updated
from fen_dist.config.keys import flatten, keys
from fen_dist.config.settings import Settings
from fen_dist.config.tune_settings import MOST_TRIALS
from fen_dist.solver.settings import ADAPTIVE

MOST_CHOICES = 100
TOLERANCES = (1e-4, 1e-3, 1e-2, 1e-1)
WIDTH_SHARES = (1 / 3, 2 / 3, 1, 4 / 3)
NODE_SHARES = (0.25, 0.5)
FEWEST_NODES = 20
SHORT_CONTEXT = 8
SHORT_SHARE, FEWEST_SHORT_EPOCHS = 1 / 3, 2


@dataclass(frozen=True)
class Range:
    """From `low` to `high`, both included; whole numbers if they are."""

    low: float
    high: float
    log: bool = False

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if isinstance(self.low, int) else math.inf

    def __repr__(self) -> str:
        return f"{self.low} to {self.high}{' (log)' if self.log else ''}"


Space = dict[str, list[Any] | Range]
"""By name: a key, or several that share one value, with commas between them."""
Point = dict[str, Any]
"""A value for each name of a space."""


def read_space(settings: Settings, written: Mapping[str, Any]) -> Space:
    """Return the space that `written` describes, if every value in it suits `settings`."""
    entries = list(_entries(written))
    named = [key for name, _ in entries for key in name.split(",")]
    for key in named:
        _check_key(key)
        require(named.count(key) == 1, f"tune.space names {key} twice.")
    try:
        space = {name: _dimension(settings, name, values) for name, values in entries}
        # A rule among the settings binds at most two keys, so pairs stand for all combinations.
        for names in combinations(space, min(2, len(space))):
            for values in product(*(extremes(space[name]) for name in names)):
                at_point(settings, dict(zip(names, values, strict=True)))
    except UserError as error:
        raise UserError(f"In tune.space: {error}") from None
    if settings.tune.search == "grid":
        ranges = [name for name, values in space.items() if isinstance(values, Range)]
        require(not ranges, f"tune.search=grid needs a list of values for {', '.join(ranges)}.")
        require(
            size(space) <= MOST_TRIALS,
            f"The grid has {size(space):,} points, and the limit is {MOST_TRIALS:,}. "
            "List fewer values, or use tune.search=optuna.",
        )
    return space


def at_point(settings: Settings, point: Point) -> Settings:
    return updated(settings, by_key(point))


def by_key(point: Point) -> dict[str, Any]:
    return {key: value for name, value in point.items() for key in name.split(",")}


def chooses_mesh(name: str) -> bool:
    return any(keys()[key].role == Role.MESH for key in name.split(","))


def extremes(values: list[Any] | Range) -> list[Any]:
    """All values of a list, or the ends of a range."""
    return [values.low, values.high] if isinstance(values, Range) else values


def size(space: Space) -> float:
    """Return the number of different points."""
    return math.prod(len(x) if isinstance(x, list) else x.size for x in space.values())


def _entries(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Keys may be dotted or nested; on the command line they arrive nested."""
    for part, value in tree.items():
        name = prefix + str(part).replace(" ", "")
        if isinstance(value, dict) and value and "." not in name.rpartition(",")[2]:
            yield from _entries(value, f"{name}.")
        else:
            yield name, value


def _check_key(key: str) -> None:
    require(
        key in keys(),
        f"tune.space names {key}, which is not a setting.{suggestion(key.lower(), keys())}",
    )
    reason, role = keys()[key].about.get("unsearchable"), keys()[key].role
    if key.startswith("data.") and role != Role.MESH:
        meshing = ", ".join(name for name in keys() if chooses_mesh(name))
        reason = f"all trials share one store. Of its keys, search {meshing}"
    elif role == Role.OUTPUT or key.startswith(("dask.", "tune.")):
        reason = "it does not change the model"
    require(not reason, f"tune.space cannot search {key}: {reason}.")


def _dimension(settings: Settings, name: str, written: Any) -> list[Any] | Range:
    def typed(value: Any) -> Any:
        return flatten(at_point(settings, {name: value}))[name.partition(",")[0]]

    if isinstance(written, list):
        require(
            1 <= len(written) <= MOST_CHOICES,
            f"{name} must list 1 to {MOST_CHOICES} values, not {len(written)}.",
        )
        # By `repr`, since data.nodes tells a count from a share: 1 is not 1.0.
        return list({repr(value): value for value in map(typed, written)}.values())
    require(
        isinstance(written, dict) and {"low", "high"} <= set(written) <= {"low", "high", "log"},
        f"{name} needs a list such as [1,2], or a range such as {{low: 1, high: 9, log: false}}, "
        f"not {written}.",
    )
    require(
        not chooses_mesh(name),
        f"{name} needs a list, not a range, since each mesh is built before the trials start.",
    )
    low, high, log = typed(written["low"]), typed(written["high"]), written.get("log", False)
    require(
        {type(low), type(high)} in ({int}, {float}) and low < high,
        f"The range of {name} needs numbers with low < high, not {low} and {high}.",
    )
    require(isinstance(log, bool), f"For {name}, log must be true or false, not {log}.")
    require(not log or low > 0, f"The range of {name} must lie above 0 for log: true.")
    return Range(low, high, log)


def default_space(
    settings: Settings, own: float, nodes: int, epochs: int | None, *, has_solver: bool
) -> dict[str, Any]:
    """Return the settings' neighbourhood.

    `own` is `data.nodes`, whose least mesh has `nodes`. `epochs` are those of a full training.
    """
    model, solver = settings.model.resolved(), settings.solver
    adaptive = has_solver and solver.method in ADAPTIVE
    if model.name == "latent_fen":
        return _latent_space(settings, _meshes(own, nodes, [0.5]), epochs, adaptive=adaptive)
    space: dict[str, Any] = {
        "solver.rtol,solver.atol": sorted({*TOLERANCES, solver.rtol}) if adaptive else [],
        "model.width": sorted({max(1, round(share * model.width)) for share in WIDTH_SHARES}),
        "model.depth": list(range(max(1, model.depth - 2), model.depth + 2)),
        "data.nodes": _meshes(own, nodes, NODE_SHARES),
    }
    return {name: values for name, values in space.items() if len(values) > 1}


def _latent_space(
    settings: Settings, meshes: list[float], epochs: int | None, *, adaptive: bool
) -> dict[str, Any]:
    """What has gained most on validation comes first, since a small budget reaches only that."""
    model, tolerance = settings.model.resolved(), settings.solver.rtol
    short = int(SHORT_SHARE * (epochs or 0))
    cycles = max(model.cycle_steps or 0, 3 * (model.mean_cycle or 0))
    # Where these are unset, rules on the data decide them, so they stay unset.
    stages, context = settings.model.memory_stages, settings.model.context
    space: dict[str, list[Any]] = {
        "model.dropout": [0.05, model.dropout, 0.4],
        "solver.rtol,solver.atol": [tolerance / 10, tolerance] if adaptive else [],
        "model.memory_stages": [stages, (model.memory_stages or 0) + 2],
        "model.context": [SHORT_CONTEXT, context] if cycles < SHORT_CONTEXT < model.context else [],
        "model.depth": [model.depth, model.depth + 1],
        "data.nodes": meshes,
        "model.width": [max(1, model.width // 2), model.width, model.width * 3 // 2],
        "model.smoothness": [1.0, model.smoothness],
        "train.epochs": [short, settings.train.epochs] if short >= FEWEST_SHORT_EPOCHS else [],
    }
    return {name: list(dict.fromkeys(x)) for name, x in space.items() if len(set(x)) > 1}


def _meshes(own: float, nodes: int, shares: Sequence[float]) -> list[float]:
    coarser = [share * own for share in shares if share * nodes >= FEWEST_NODES]
    return [*(coarser if isinstance(own, float) else map(round, coarser)), own]
