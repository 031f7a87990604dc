"""Decide which files make up each trajectory, and give times to files that carry none."""

import posixpath
import re
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from data_prep.alignment import are_alike
from data_prep.errors import require
from data_prep.readers.piece import Piece
from data_prep.sources import natural_key

MODES = ("one", "folders", "files")
ONLY = "data"
"""The name of a trajectory that is the only one."""
_LAST_NUMBER = re.compile(r"[\W_]*(\d+)(\D*)$")


def decide(pieces: list[Piece], variable: str) -> str:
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
        if mode == "files" and min(sum(p.frames for p in group) for group in groups) < 2:
            continue
        starts = {min(0 if p.times is None else p.times.min() for p in group) for group in groups}
        alike = all(are_alike(group[0].domain, groups[0][0].domain) for group in groups)
        undated = mode == "folders" and holders[0].calendar is None
        if len(starts) == 1 or undated or (not alike and holders[0].domain.kind == "mesh"):
            stations = holders[0].domain.kind == "stations"
            if not stations or len({group[0].domain.key for group in groups}) == 1:
                return mode
    return "one"


def trajectories(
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
    for piece in pieces:
        if piece.times is None:
            runs.setdefault(tuple(sorted(piece.fields)), []).append(piece)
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
