"""Rows of (time, station, values), turned into frames only when those are asked for."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from data_prep.io import limits
from data_prep.io.errors import UserError
from data_prep.readers.missing import masked, require_no_mark
from data_prep.readers.piece import Field, Piece
from data_prep.records import Domain, calendars
from data_prep.settings import DataSettings

_SAMPLED_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows in the order of time, in memory or in a file."""

    arrays: Sequence[np.ndarray] | Path
    """The times, the stations, and then each field of `names`."""
    names: tuple[str, ...]
    count: int
    span: tuple[float, float]
    nodes: np.ndarray | None = None
    """Each station's node, where that is not its own number."""

    @classmethod
    def of(cls, times: np.ndarray, stations: np.ndarray, columns: dict[str, np.ndarray]) -> Self:
        order = np.argsort(times, kind="stable")
        arrays = [values[order] for values in (times, stations, *columns.values())]
        span = times.min(initial=np.inf), times.max(initial=-np.inf)
        return cls(arrays, tuple(columns), len(times), span)

    def saved(self, folder: Path) -> Self:
        path = folder / f"{uuid.uuid4().hex}.npy"
        np.save(path, np.array(self.arrays, np.float64))
        return replace(self, arrays=path)

    def between(self, first: float, last: float, names: Sequence[str]) -> list[np.ndarray]:
        """Return the times, the nodes and the named fields, from one time up to another."""
        arrays = np.load(self.arrays, "r") if isinstance(self.arrays, Path) else self.arrays
        rows = slice(np.searchsorted(arrays[0], first), np.searchsorted(arrays[0], last, "right"))
        numbers = [0, 1, *(2 + self.names.index(name) for name in names)]
        times, stations, *fields = (np.array(arrays[number][rows]) for number in numbers)
        stations = stations.astype(np.int64)
        return [times, stations if self.nodes is None else self.nodes[stations], *fields]


class Observations:
    def __init__(
        self,
        path: str,
        domain: Domain,
        calendar: str | None,
        rows: list[Rows],
        static: dict[str, np.ndarray],
        settings: DataSettings,
    ) -> None:
        """`static` has an entry a station."""
        self.path, self.domain, self.calendar, self.static = path, domain, calendar, static
        self.settings, self.rows, self.times = settings, rows, np.empty(0)
        for own in rows:
            times = own.between(*own.span, ())[0]
            self.times = np.append(self.times, times[np.diff(times, prepend=np.nan) != 0])
            self.times.sort(kind="stable")
            self.times = self.times[np.diff(self.times, prepend=np.nan) != 0]
        limits.check(
            len(self.times) * domain.size,
            limits.MAX_TABLE_VALUES,
            f"pairs of a time and a station in {path}",
            "Give the stations common times, such as with data.round_time=1h.",
        )

    def piece(self, fields: dict[str, Field], time_name: str, time_units: str = "") -> Piece:
        return Piece(
            self.path, self.domain, fields, self.load, len(self.times), self.times, self.calendar,
            time_name, time_units, repeats_static=True, station_steps=self._station_steps(),
            in_memory=not isinstance(self.rows[0].arrays, Path),
        )  # fmt: skip

    def load(self, names: list[str], frames: np.ndarray) -> list[np.ndarray]:
        return [
            self.static[name][None] if name in self.static else self._pivot(name, frames)
            for name in names
        ]

    def _between(self, times: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
        first, last = times[0], times[-1]
        near = [own for own in self.rows if own.span[0] <= last and own.span[1] >= first]
        found = [own.between(first, last, names) for own in near]
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]

    def _station_steps(self) -> np.ndarray | None:
        """Of a long table, only the first, the middle and the last stretch are measured."""
        count = sum(own.count for own in self.rows) // _SAMPLED_ROWS
        stretches = np.array_split(self.times, max(1, min(count, len(self.times) // 100)))
        found = []
        for number in {0, len(stretches) // 2, len(stretches) - 1} if len(self.times) else ():
            times, nodes = self._between(stretches[number], ())
            order = np.lexsort([times, nodes])
            found.append(np.diff(times[order])[np.diff(nodes[order]) == 0])
        steps = np.concatenate([[], *found])
        return np.quantile(steps[steps > 0], [0.05, 0.5]) if (steps > 0).any() else None

    def _pivot(self, name: str, frames: np.ndarray) -> np.ndarray:
        asked = self.times[frames]
        times, nodes, values = self._between(asked, [name])
        values, rows = masked(values, self.settings.marks(name)), np.searchsorted(asked, times)
        wanted = (asked[rows] == times) & ~np.isnan(values)
        values, where = values[wanted], (rows[wanted], nodes[wanted])
        result = np.full((len(frames), self.domain.size), np.nan)
        result[where] = values
        if self.settings.round_time:
            # A mark would hide in a mean.
            require_no_mark(values, name, self.settings.marks(name), [self.path])
            places = np.ravel_multi_index(where, result.shape)
            result[where] = np.bincount(places, values)[places] / np.bincount(places)[places]
            return result
        if (differs := result[where] != values).any():
            clash = differs.argmax()
            node, time = where[1][clash], asked[where[0][clash]]
            labels = self.domain.labels
            station = labels[node] if labels else self.domain.coordinates[node].tolist()
            raise UserError(
                f"{self.path} gives two values of {name} for station {station} at "
                f"{calendars.format_time(time, self.calendar)}: {values[clash]:g} and "
                f"{result[where][clash]:g}. Remove one. Or, if a column tells them apart, pick its "
                "rows with data.select.COLUMN=VALUE, or name it in data.parameter_columns, "
                "data.time or data.trajectories."
            )
        return result
