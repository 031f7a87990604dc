"""A run of frames, as a small recipe that any worker can turn into values."""

from dataclasses import dataclass, replace

import numpy as np

from data_prep import calendars
from data_prep.alignment import Placement
from data_prep.errors import UserError
from data_prep.missing import masked
from data_prep.readers.piece import Loader, reading


@dataclass(frozen=True)
class Part:
    """What one file gives to a block."""

    path: str
    load: Loader
    columns: dict[str, int]
    own_frames: np.ndarray
    """Rising frame numbers in the file."""
    frames: np.ndarray
    """The same frames, as numbers in the block."""
    placement: Placement

    def gives(self, name: str, frame: int, node: int) -> bool:
        targets = self.placement.targets
        return (
            name in self.columns and frame in self.frames and (targets is None or node in targets)
        )


@dataclass(frozen=True)
class Block:
    parts: list[Part]
    times: np.ndarray
    calendar: str | None
    width: int
    gathered: int
    """The number of nodes on which the parts meet."""
    placement: Placement
    """From those to the trajectory's nodes."""
    dtype: str
    missing: tuple[float | str, ...]

    def cut(self, size: int) -> list["Block"]:
        """Return consecutive blocks of `size` frames."""
        # Sorting the parts first keeps thousands of files from each meeting every block.
        parts: list[list[Part]] = [[] for _ in range(0, len(self.times), size)]
        for part in self.parts:
            for number in np.unique(part.frames // size):
                parts[number].append(part)
        return [
            replace(self, parts=own).between(number * size, (number + 1) * size)
            for number, own in enumerate(parts)
        ]

    def between(self, start: int, stop: int) -> "Block":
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
                    for row, node in np.argwhere(_differ(kept, rows))[:1]:
                        there = np.arange(self.gathered)[nodes][node]
                        first = next(x for x in self.parts if x.gives(name, frames[row], there))
                        raise self._conflict(name, frames[row], first, part)
                    rows = np.where(np.isnan(kept), rows, kept)
                result[where], written[frames, column] = rows, True
        return self.placement(result).astype(self.dtype, copy=False)

    def _without_repeats(
        self, part: Part, name: str, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Merge the rows that one file has for the same frame."""
        order = np.argsort(part.frames, kind="stable")
        frames, starts = np.unique(part.frames[order], return_index=True)
        if len(frames) == len(rows):
            return part.frames, rows
        low, high = (extreme.reduceat(rows[order], starts) for extreme in (np.fmin, np.fmax))
        for frame in frames[_differ(low, high).any(axis=1)][:1]:
            raise self._conflict(name, frame, part, part)
        return frames, low

    def _conflict(self, name: str, frame: int, first: Part, second: Part) -> UserError:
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
