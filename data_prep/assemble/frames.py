"""Frames that are read from their files only when they are needed."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from data_prep.assemble.alignment import NodeMap
from data_prep.assemble.missing import masked
from data_prep.io.errors import UserError, reading
from data_prep.readers.piece import Piece, ReadValues
from data_prep.records import calendars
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

    @classmethod
    def of(cls, piece: Piece, *rest: Any) -> Self:
        return cls(piece.path, piece.file, piece.load, *rest)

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
    missing: tuple[float | str, ...]

    def cut(self, size: int) -> list["LazyFrames"]:
        """Return consecutive blocks of `size` frames."""
        # Sorting the parts first keeps thousands of files from each meeting every block.
        parts: list[list[FileSlice]] = [[] for _ in range(0, len(self.times), size)]
        for part in self.parts:
            for number in np.unique(part.frames // size):
                parts[number].append(part)
        return [
            replace(self, parts=own).between(number * size, (number + 1) * size)
            for number, own in enumerate(parts)
        ]

    def between(self, start: int, stop: int) -> "LazyFrames":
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
        for part in self.parts:
            with reading(part.path):
                arrays = part.load(list(part.columns), part.own_frames)
            # With a file for each station, no file's work may grow with the number of the others.
            nodes, placement = part.placement.narrowed()
            for (name, column), array in zip(part.columns.items(), arrays, strict=True):
                rows = placement(masked(array, self.missing, f"In {part.path}, {name}"))
                rows = np.broadcast_to(rows, (len(part.frames), placement.size))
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
        return self.placement(result).astype(self.dtype, copy=False)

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
        who = (
            f"{first.path} and {second.path} give" if first is not second else f"{first.path} gives"
        )
        return UserError(
            f"{who} different values of {name} at time {when}. Leave one out or, if they are "
            "separate runs, set data.trajectories=files or folders."
        )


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
