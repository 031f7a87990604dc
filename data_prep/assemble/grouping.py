"""Decide which files make up each trajectory, and give times to files that carry none."""

import logging
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PurePosixPath

import numpy as np

from data_prep.assemble import alignment, fixed
from data_prep.assemble.fields import check_readable
from data_prep.assemble.masks import find_masks, read_masks
from data_prep.assemble.partitions import are_partitions
from data_prep.assemble.staggering import to_cell_centres
from data_prep.assemble.units import common_units, with_common_axes
from data_prep.io.errors import require
from data_prep.readers.piece import Piece
from data_prep.records import Domain, Schema, calendars
from data_prep.settings import DataSettings
from data_prep.sources.finding import natural_key

MODES = ("one", "folders", "files")
ONLY = "data"
"""The name of a trajectory that is the only one."""
_LAST_NUMBER = re.compile(r"[\W_]*(\d+)(\D*)$")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Group:
    """The files of one trajectory."""

    name: str
    pieces: list[Piece]
    gathered: Domain
    """All the nodes of its files."""
    domain: Domain
    """The nodes that are kept."""
    units: dict[str, str]
    """The unit to which each field is converted."""
    sea: np.ndarray | None
    """(node,) bool, on `gathered`: where the masks allow values. None without masks."""


def group_pieces(
    pieces: list[Piece],
    names: Sequence[str],
    data: DataSettings,
    schema: Schema | None = None,
    mode: str | None = None,
    domains: dict[str, Domain] | None = None,
) -> tuple[list[Group], str]:
    """Sort the pieces that hold the named fields into trajectories; also return the mode used.

    The first name is a variable's. The files must agree with `schema`, if there is one. A store
    passes the `mode` that it was made with, and its trajectories' `domains`.
    """
    wanted = [*names, *fixed.fields_needed(data.fixed, pieces[0].domain)]
    check_readable(pieces, wanted, schema)
    units, masks = (
        common_units(pieces, wanted, data, schema),
        find_masks(pieces, data, strict=schema is None),
    )
    pieces = [piece for piece in pieces if piece.fields.keys() & {*wanted, *masks}]
    pieces = to_cell_centres(with_common_axes(pieces, data, schema))
    timed = [p for p in pieces if any(p.fields[n].timed for n in wanted if n in p.fields)]
    _check_calendars(timed, schema)
    if mode is None:
        mode = data.trajectories if data.trajectories in MODES else _decide(timed, names[0])
    static = sorted(set(pieces) - set(timed), key=lambda piece: piece.path)
    by_name = _trajectories(timed, static, mode, data.dt or 1.0)
    if len(by_name) > 1 and mode != "one":
        log.info("Taking the %s as %d trajectories; see data.trajectories", mode, len(by_name))

    clean = cache(lambda domain: alignment.clean(domain, data.region))
    groups = []
    for name, own in by_name.items():
        gathered = alignment.unite({piece.domain: piece.path for piece in own})
        domain = (domains or {}).get(name) or clean(gathered)
        if domain.kind == "stations" and (more := clean(gathered).size - domain.size) > 0:
            log.warning("Left out %d stations that the store does not have", more)
        groups.append(Group(name, own, gathered, domain, units, read_masks(own, masks, gathered)))
    return groups, mode


def _check_calendars(pieces: list[Piece], schema: Schema | None) -> None:
    require(pieces, "The source has no frames of the variables.")
    found = {piece.calendar: piece.path for piece in pieces}
    found |= {} if schema is None else {schema.calendar: "the store or model"}
    kinds = {"standard" if kind in calendars.GREGORIAN else kind for kind in found}
    listing = ", ".join(f"{kind or 'no dates'} in {path}" for kind, path in found.items())
    require(len(kinds) == 1, f"The calendars differ: {listing}. Use files of one calendar.")


def _decide(pieces: list[Piece], variable: str) -> str:
    """Return the mode under which the files that hold `variable` do not run side by side."""
    holders = [piece for piece in pieces if variable in piece.fields]
    holders = [piece for piece in holders if piece.member == holders[0].member]
    for mode in ("files", "folders"):
        groups = list(_group(holders, mode).values())
        # Two files that cover the same times are more likely a repeat than two runs.
        if len(groups) < (3 if mode == "files" else 2):
            continue
        if mode == "files" and len(groups) == len(_group(holders, "folders")):
            continue
        if min(sum(p.frames for p in group) for group in groups) < 2:
            continue
        beside = [g for g in groups if mode == "folders" or _folder(g[0]) == _folder(groups[0][0])]
        if are_partitions([group[0].domain for group in beside]):
            continue
        starts = {min(0 if p.times is None else p.times.min() for p in group) for group in groups}
        alike = all(alignment.are_alike(group[0].domain, groups[0][0].domain) for group in groups)
        undated = mode == "folders" and holders[0].calendar is None
        if len(starts) == 1 or undated or (not alike and holders[0].domain.kind == "mesh"):
            stations = holders[0].domain.kind == "stations"
            if not stations or len({group[0].domain.key for group in groups}) == 1:
                return mode
    return "one"


def _trajectories(
    pieces: list[Piece], static: list[Piece], mode: str, step: float
) -> dict[str, list[Piece]]:
    """Return each trajectory's pieces, by name in natural order. `static` pieces have no frames."""
    groups = _group(pieces, mode)
    labels = {key: PurePosixPath(key).name for key in groups}
    if len(set(labels.values())) < len(groups):
        root = posixpath.commonpath(groups)
        labels = {key: posixpath.relpath(key, root) for key in groups}
    result = {}
    for key, group in groups.items():
        by_member: dict[str, list[Piece]] = {}
        for piece in group:
            by_member.setdefault(piece.member, []).append(piece)
        shared = by_member.pop("", []) if len(by_member) > 1 else []
        for member, own in by_member.items():
            name = "/".join(filter(None, (labels[key], member))) or ONLY
            above = [
                piece
                for piece in static
                if piece.member in ("", member)
                and (mode == "one" or own[0].path.startswith(_folder(piece) + "/"))
            ]
            result[name] = _timed(own + shared, step) + above
    return dict(sorted(result.items(), key=lambda item: natural_key(item[0])))


def _folder(piece: Piece) -> str:
    return piece.path.rpartition("/")[0]


def _stem(piece: Piece) -> str:
    return re.sub(r"\.\w+(\.(gz|bz2|xz))?$", "", piece.path.rpartition("/")[2])


def _series(piece: Piece) -> str:
    """Single frames whose names differ only in their last number belong together."""
    stem = _LAST_NUMBER.sub(r"\2", _stem(piece)) if piece.frames == 1 else _stem(piece)
    return f"{_folder(piece)}/{stem}"


def _group(pieces: list[Piece], mode: str) -> dict[str, list[Piece]]:
    groups: dict[str, list[Piece]] = {}
    for piece in pieces:
        key = "" if mode == "one" else _folder(piece) if mode == "folders" else _series(piece)
        groups.setdefault(key, []).append(piece)
    return groups


def _timed(pieces: list[Piece], step: float) -> list[Piece]:
    """Number the frames of files without time, for each set of fields, in their names' order."""
    runs: dict[tuple[str, ...], list[Piece]] = {}
    parted = are_partitions([piece.domain for piece in pieces if piece.times is None])
    for piece in pieces:
        if piece.times is None:
            runs.setdefault((*sorted(piece.fields), piece.domain.key if parted else ""), []).append(
                piece
            )
    result = [piece for piece in pieces if piece.times is not None]
    for run in runs.values():
        series = sorted({_series(piece) for piece in run if piece.frames == 1})
        require(
            len(series) <= 1,
            f"The series {', '.join(series[:2])} carry no time and hold the same fields. If they "
            "are separate runs, set data.trajectories=files; otherwise choose one in data.source.",
        )
        starts = np.cumsum([0] + [piece.frames for piece in run])[:-1].astype(np.float64)
        found = [_LAST_NUMBER.search(_stem(piece)) for piece in run if piece.frames == 1]
        # A missing file must leave a gap; but numbers as long as a date do not count evenly.
        numbers = np.array([int(match[1]) for match in found if match and int(match[1]) < 1e7])
        if len(numbers) == len(run) > 1 and (np.diff(numbers) > 0).all():
            usual = np.quantile(np.diff(numbers), 0.5, method="lower")
            starts = (numbers - numbers[0]) / usual
        result += [
            replace(piece, times=(start + np.arange(piece.frames)) * step)
            for piece, start in zip(run, starts, strict=True)
        ]
    return result
