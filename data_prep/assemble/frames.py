"""Frames that are read from their files only when they are needed."""

from dataclasses import dataclass, replace

import numpy as np

from data_prep.assemble.alignment import NodeMap
from data_prep.io.errors import UserError, reading
from data_prep.readers.missing import masked, require_no_mark
from data_prep.readers.piece import ReadValues
from data_prep.records import SAME, calendars
from data_prep.records.units import Conversion, converted
from data_prep.settings import Marks
from data_prep.sources.finding import SourceFile


@dataclass(frozen=True)
class FileSlice:
    """The columns and frames that one file provides."""

    path: str
    file: SourceFile
    load: ReadValues
    columns: dict[str, int]
    own_frames: np.ndarray
    """Rising frame numbers in the file."""
    frames: np.ndarray
    """The same frames, numbered as in `LazyFrames`."""
    placement: NodeMap
    change: dict[str, Conversion]
    """From each field's unit in the file to the schema's."""
    weight: np.ndarray | float | None = None
    """Set where files may differ at a node, and are averaged: of each of the file's nodes."""

    def gives(self, name: str, frame: int, node: int) -> bool:
        targets = self.placement.targets
        return (
            name in self.columns and frame in self.frames and (targets is None or node in targets)
        )


@dataclass(frozen=True)
class LazyFrames:
    """Values (frame, column, node) that lie in files. It is small enough to send to a worker."""

    parts: list[FileSlice]
    times: np.ndarray
    calendar: str | None
    width: int
    gathered: int
    """The number of nodes on which the parts meet."""
    placement: NodeMap
    """From those to the trajectory's nodes."""
    dtype: str
    missing: dict[str, Marks]
    """For each column, by its name."""
    measured: bool
    """False on a simulation's mesh."""

    def cut(self, size: int, offset: int = 0) -> list["LazyFrames"]:
        """Return consecutive blocks of `size` frames. The first lacks `offset` of them."""
        firsts = range(-offset, len(self.times), size)
        if len(firsts) == 1:
            return [self]
        # Sorting the parts first keeps thousands of files from each meeting every block.
        parts: list[list[FileSlice]] = [[] for _ in firsts]
        for part in self.parts:
            for number in np.unique((part.frames + offset) // size):
                parts[number].append(part)
        return [
            replace(self, parts=own).between(max(first, 0), first + size)
            for first, own in zip(firsts, parts, strict=True)
        ]

    def between(self, start: int, stop: int) -> "LazyFrames":
        if start == 0 and stop >= len(self.times):
            return self
        parts = [
            replace(part, own_frames=part.own_frames[inside], frames=part.frames[inside] - start)
            for part in self.parts
            if (inside := (part.frames >= start) & (part.frames < stop)).any()
        ]
        return replace(self, parts=parts, times=self.times[start:stop])

    def read(self) -> np.ndarray:
        """Return (frame, column, node), NaN where no file has a value."""
        result = np.full((len(self.times), self.width, self.gathered), np.nan, self.dtype)
        written = np.zeros(result.shape[:2], dtype=bool)
        averaged = any(part.weight is not None for part in self.parts)
        weights = np.zeros(result.shape) if averaged else None
        for part in self.parts:
            with reading(part.path):
                arrays = part.load(list(part.columns), part.own_frames)
            # With a file for each station, no file's work may grow with the number of the others.
            nodes, placement = part.placement.narrowed()
            for (name, column), array in zip(part.columns.items(), arrays, strict=True):
                array = masked(array, self.missing[name])
                if averaged or part.change[name] != SAME:  # Either would disguise a mark.
                    self._require_no_mark(array, name, [part])
                rows = placement(converted(array, part.change[name]))
                rows = np.broadcast_to(rows, (len(part.frames), placement.size))
                if weights is not None:
                    weight = placement(np.atleast_1d(1.0 if part.weight is None else part.weight))
                    _average_in(
                        result[:, column], weights[:, column], part.frames, nodes, rows, weight
                    )
                    continue
                frames, rows = self._without_repeats(part, name, rows)
                where = frames if isinstance(nodes, slice) else frames[:, None], column, nodes
                if written[frames, column].any():
                    kept = result[where]
                    if (differs := _differ(kept, rows)).any():
                        row, node = np.argwhere(differs)[0]
                        there = np.arange(self.gathered)[nodes][node]
                        first = next(x for x in self.parts if x.gives(name, frames[row], there))
                        raise self._conflict(name, frames[row], first, part)
                    rows = np.where(np.isnan(kept), rows, kept)
                result[where], written[frames, column] = rows, True
        result = self.placement(result).astype(self.dtype, copy=False)
        for column, name in enumerate(self.missing):
            self._require_no_mark(result[:, column], name, self.parts)
        return result

    def _require_no_mark(self, values: np.ndarray, name: str, parts: list[FileSlice]) -> None:
        paths = dict.fromkeys(part.path for part in parts if name in part.columns)
        require_no_mark(values, name, self.missing[name], paths, measured=self.measured)

    def _without_repeats(
        self, part: FileSlice, name: str, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Merge the rows that one file has for the same frame."""
        order = np.argsort(part.frames, kind="stable")
        frames, starts = np.unique(part.frames[order], return_index=True)
        if len(frames) == len(rows):
            return part.frames, rows
        low, high = (extreme.reduceat(rows[order], starts) for extreme in (np.fmin, np.fmax))
        if (differs := _differ(low, high).any(axis=1)).any():
            raise self._conflict(name, frames[differs][0], part, part)
        return frames, low

    def _conflict(self, name: str, frame: int, first: FileSlice, second: FileSlice) -> UserError:
        when = calendars.format_time(self.times[frame], self.calendar)
        if first.path == second.path:
            return UserError(
                f"{first.path} gives different values of {name} at time {when}. If it holds "
                "several forecasts or versions, pick one with data.select (such as "
                "data.select.step=6), or name the dimension that tells them apart in "
                "data.trajectories."
            )
        return UserError(
            f"{first.path} and {second.path} give different values of {name} at time {when}. Leave "
            "one out or, if they are separate runs, set data.trajectories=files or folders."
        )


def _average_in(
    means: np.ndarray,
    weights: np.ndarray,
    frames: np.ndarray,
    nodes: np.ndarray | slice,
    rows: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Add rows to running means (frame, node), in place."""
    for frame, row in zip(frames, rows, strict=True):
        own = np.where(np.isnan(row), 0, weight)
        before, total = means[frame, nodes], weights[frame, nodes] + own
        share = own / np.where(total > 0, total, 1)
        moved = np.where(share < 1, before + share * (row - before), row)
        means[frame, nodes], weights[frame, nodes] = np.where(own > 0, moved, before), total


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where both have a value, and not the same one."""
    return np.asarray(np.abs(first - second) > 1e-6 * np.abs(first))


class Columns:
    """Some columns of `LazyFrames`, as (frame, node, column)."""

    def __init__(self, frames: LazyFrames, columns: slice) -> None:
        self._frames, self._columns = frames, columns
        self.shape = (len(frames.times), frames.placement.size, len(range(frames.width)[columns]))

    def __getitem__(self, index: slice) -> np.ndarray:
        start, stop, step = index.indices(self.shape[0])
        return self._frames.between(start, stop).read()[::step, self._columns].transpose(0, 2, 1)
