"""The search space: reading it from `tune.space`, and refusing what no trial could run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

from data_prep.errors import UserError, require
from fen_dist.config.checking import convert, suggestion
from fen_dist.config.keys import keys
from fen_dist.config.settings import Settings
from fen_dist.config.tune_settings import MOST_TRIALS
from fen_dist.runs.locations import MESH_KEYS

MOST_CHOICES = 100

UNSEARCHABLE = {
    ("solver.eval_tolerance", "train.val_windows", "model.prescribed"): (
        "it decides how trials are scored, which must be the same for all"
    ),
    ("train.workers", "train.worker_cpus", "train.device"): "all trials get the same resources",
    ("data.",): f"all trials share one store. Of its keys, search {', '.join(MESH_KEYS)}",
    ("dask.", "run.", "wandb.", "tune.", "evaluate.", "forecast."): "it does not change the model",
}


@dataclass(frozen=True)
class Range:
    """From `low` to `high`, both included; whole numbers if they are."""

    low: float
    high: float
    log: bool = False

    def __repr__(self) -> str:
        return f"{self.low} to {self.high}{' (log)' * self.log}"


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
        space = {name: _dimension(name, values) for name, values in entries}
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
    changes: dict[str, dict[str, Any]] = {}
    for key, value in by_key(point).items():
        section, _, field = key.partition(".")
        changes.setdefault(section, {})[field] = value
    sections = {name: replace(getattr(settings, name), **x) for name, x in changes.items()}
    return replace(settings, **sections)


def by_key(point: Point) -> dict[str, Any]:
    return {key: value for name, value in point.items() for key in name.split(",")}


def extremes(values: list[Any] | Range) -> list[Any]:
    """All values of a list, or the ends of a range."""
    return [values.low, values.high] if isinstance(values, Range) else values


def size(space: Space) -> float:
    """The number of different points."""
    return math.prod(
        len(x)
        if isinstance(x, list)
        else x.high - x.low + 1
        if isinstance(x.low, int)
        else math.inf
        for x in space.values()
    )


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
        key in keys(), f"tune.space names {key}, which is not a setting.{suggestion(key, keys())}"
    )
    for prefixes, reason in UNSEARCHABLE.items():
        require(
            key in MESH_KEYS or not key.startswith(prefixes),
            f"tune.space cannot search {key}: {reason}.",
        )


def _dimension(name: str, written: Any) -> list[Any] | Range:
    def typed(value: Any) -> Any:
        return [convert(key, value) for key in name.split(",")][0]  # noqa: RUF015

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
        not set(name.split(",")) & set(MESH_KEYS),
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
