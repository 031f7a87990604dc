"""Divide frames or trajectories among training, validation and test."""

import fnmatch
import logging
import re
from typing import Any

import numpy as np

from data_prep.io.errors import UserError, listing, require
from data_prep.records import SPLITS, Schema

log = logging.getLogger(__name__)

Cuts = tuple[int, int, int]
"""The frames where validation and test begin, and the number of frames."""
_RANGE = re.compile(r"(.*?)(\d+)\.\.(\d+)")
_LONG_NAMES = {"train": "training", "val": "validation", "test": "test"}


def ranges(cuts: Cuts) -> dict[str, range]:
    return dict(zip(SPLITS, map(range, (0, *cuts), cuts), strict=False))


def divide(split: list[Any], times: dict[str, np.ndarray], schema: Schema) -> dict[str, Cuts]:
    """Return the cuts of each trajectory that is used."""
    if isinstance(split[0], list):
        owners = _listed(split, list(times))
        for part, patterns in zip(SPLITS, split, strict=True):
            require(
                not patterns or SPLITS.index(part) in owners.values(),
                f"data.split: {patterns} matches no trajectory for {_LONG_NAMES[part]}. There are "
                f"{len(times):,}: {listing(list(times))}.",
            )
        return {name: _whole(owners[name], len(times[name])) for name in times if name in owners}
    if len(split) == 2:
        starts = _starts(split, schema)
        return {name: _at(starts, own) for name, own in times.items()}
    if len(times) < 3:
        return {name: _by_shares(split, len(own)) for name, own in times.items()}
    val, test = (max(round(share * len(times)), share > 0) for share in split[1:])
    while val + test >= len(times):
        val, test = (val - 1, test) if val >= test else (val, test - 1)
    parts = [0] * (len(times) - val - test) + [1] * val + [2] * test
    return {name: _whole(part, len(times[name])) for name, part in zip(times, parts, strict=True)}


def extend(
    split: list[Any], times: dict[str, np.ndarray], schema: Schema, before: dict[str, Cuts]
) -> dict[str, Cuts]:
    """Return the cuts after an append, which moves no frame into another split."""
    result = {}
    owners = _listed(split, list(times)) if isinstance(split[0], list) else None
    for name, own in times.items():
        if len(split) == 2:
            result[name] = _at(_starts(split, schema), own)
        elif name in before:
            val, test, frames = before[name]
            # A split that began at the end is empty, and stays so.
            val, test = (len(own) if cut == frames else cut for cut in (val, test))
            result[name] = val, test, len(own)
        elif owners is None:
            result[name] = _whole(2, len(own))
        elif name in owners:
            result[name] = _whole(owners[name], len(own))
    return result


def shortage(cuts: list[Cuts], needed: int) -> str | None:
    """Say which split is too short for `needed` frames in a row, if one is."""
    longest = {part: max(len(ranges(own)[part]) for own in cuts) for part in SPLITS}
    short = [part for part in SPLITS if longest[part] < needed]
    if not short:
        return None
    total = sum(own[2] for own in cuts)
    have = ", ".join(f"{longest[part]:,} for {_LONG_NAMES[part]}" for part in SPLITS)
    return (
        f"Too few frames: a window needs {needed:,} in a row in every split, but of "
        f"{total:,} in all the longest runs are {have}. Add frames, change data.split, or lower "
        "train.horizon."
    )


def _whole(part: int, frames: int) -> Cuts:
    """Return the cuts that put all frames into the split with the number `part`."""
    return [(frames, frames, frames), (0, frames, frames), (0, 0, frames)][part]


def _by_shares(shares: list[float], frames: int) -> Cuts:
    val = max(round(shares[0] * frames), 1)
    return val, max(round((shares[0] + shares[1]) * frames), val), frames


def _starts(split: list[Any], schema: Schema) -> list[float]:
    try:
        starts = [schema.parse_time(when) for when in split]
    except UserError as error:
        raise UserError(f"data.split={split} must be two times or three shares. {error}") from None
    require(starts[0] <= starts[1], f"data.split={split}: validation must begin before test.")
    return starts


def _at(starts: list[float], times: np.ndarray) -> Cuts:
    val, test = np.searchsorted(times, np.array(starts) - 1e-12 * np.abs(starts))
    return int(val), int(test), len(times)


def _listed(split: list[list[int | str]], names: list[str]) -> dict[str, int]:
    owners: dict[str, int] = {}
    for part, patterns in enumerate(split):
        for pattern in patterns:
            found = _matching(pattern, names)
            require(
                found or _RANGE.fullmatch(str(pattern)),
                f"data.split names '{pattern}', but the trajectories are {listing(names)}.",
            )
            for name in found:
                twice = owners.setdefault(name, part) != part
                require(not twice, f"data.split puts the trajectory {name} in two splits.")
    return owners


def _matching(pattern: int | str, names: list[str]) -> list[str]:
    """A pattern is a name, a place in the list, a glob, or a range of last numbers: `run_0..9`."""
    if str(pattern) in names:
        return [str(pattern)]
    if isinstance(pattern, int):
        return names[pattern : pattern + 1]
    if span := _RANGE.fullmatch(pattern):
        numbered = (re.fullmatch(re.escape(span[1]) + r"(\d+)", name) for name in names)
        return [m[0] for m in numbered if m and int(span[2]) <= int(m[1]) <= int(span[3])]
    return [name for name in names if fnmatch.fnmatchcase(name, pattern)]


def require_enough(
    cuts: dict[str, Cuts], times: dict[str, np.ndarray], schema: Schema, split: Any, needed: int
) -> None:
    """Refuse splits without `needed` frames in a row, and say what they leave out."""
    every = np.concatenate(list(times.values()))
    period = " to ".join(schema.format_time(time) for time in (every.min(), every.max()))
    context = f" (The data runs from {period}; data.split={split}.)"
    require(any(own[0] for own in cuts.values()), "No frame is left for training." + context)
    if problem := shortage(list(cuts.values()), needed):
        raise UserError(problem + context)
    if problem := shortage(list(cuts.values()), 2):
        log.warning("This store cannot be trained on. %s", problem)
    if len(cuts) < len(times):
        log.info("Left out %d trajectories that data.split does not list", len(times) - len(cuts))
