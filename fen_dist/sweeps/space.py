"""The search space: its default, reading `tune.space`, and refusing what no trial could run."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from data_prep.io.errors import UserError, require, suggestion
from data_prep.io.roles import Role
from fen_dist.config.checking import updated
from fen_dist.config.keys import flatten, keys
from fen_dist.config.settings import Settings
from fen_dist.config.tune_settings import MOST_TRIALS
from fen_dist.models.settings import ResolvedModelSettings
from fen_dist.solver.settings import ADAPTIVE

MOST_CHOICES = 100
TOLERANCES = (1e-4, 1e-3, 1e-2, 1e-1)
WIDTH_SHARES = (1 / 3, 2 / 3, 1, 4 / 3)
NODE_SHARES = (0.25, 0.5)
LATENT_WIDTH_SHARES = (0.5, 1, 1.5)
LATENT_VALUES = {"dropout": (0.05, 0.4), "smoothness": (1.0,)}
"""Which is best depends on the data: how noisy it is, and how fast it changes."""
FEWEST_NODES = 20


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
    settings: Settings, own: float, nodes: int, *, has_solver: bool
) -> dict[str, Any]:
    """Return the settings' neighbourhood. `own` is `data.nodes`, whose least mesh has `nodes`."""
    model, solver, space = settings.model.resolved(), settings.solver, {}
    if has_solver and solver.method in ADAPTIVE:
        space["solver.rtol,solver.atol"] = sorted({*TOLERANCES, solver.rtol})
    space["model.width"] = sorted({max(1, round(share * model.width)) for share in WIDTH_SHARES})
    space["model.depth"] = list(range(max(1, model.depth - 2), model.depth + 2))
    if model.name == "latent_fen":
        space |= _latent_space(model)
    coarser = [
        share * own if isinstance(own, float) else round(share * own)
        for share in NODE_SHARES
        if share * nodes >= FEWEST_NODES
    ]
    return {**space, "data.nodes": [*coarser, own]} if coarser else space


def _latent_space(model: ResolvedModelSettings) -> dict[str, Any]:
    space = {
        f"model.{key}": sorted({getattr(model, key), *others})
        for key, others in LATENT_VALUES.items()
    }
    widths = sorted({max(1, round(share * model.width)) for share in LATENT_WIDTH_SHARES})
    return {"model.width": widths, **space}
