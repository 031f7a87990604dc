"""Rows of (time, station, values), turned into frames only when those are asked for."""

import numpy as np

from data_prep.io import limits
from data_prep.io.errors import UserError
from data_prep.readers.missing import masked, require_no_mark
from data_prep.readers.piece import Field, Piece
from data_prep.readers.times import rounded
from data_prep.records import Domain, calendars
from data_prep.settings import DataSettings


class Observations:
    def __init__(
        self,
        path: str,
        domain: Domain,
        times: np.ndarray,
        calendar: str | None,
        nodes: np.ndarray,
        columns: dict[str, np.ndarray],
        static: dict[str, np.ndarray],
        settings: DataSettings,
    ) -> None:
        """`times`, `nodes` and `columns` have an entry a row; `static` has one a station."""
        self.path, self.domain, self.calendar, self.static = path, domain, calendar, static
        self.settings, times = settings, rounded(times, settings.round_time, calendar)
        order = np.argsort(times, kind="stable")
        self.times, self.frames = np.unique(times[order], return_inverse=True)
        self.nodes = nodes[order]
        self.columns = {name: values[order] for name, values in columns.items()}
        limits.check(
            len(self.times) * domain.size,
            limits.MAX_TABLE_VALUES,
            f"pairs of a time and a station in {path}",
            "Give the stations common times, such as with data.round_time=1h.",
        )

    def piece(self, fields: dict[str, Field], time_name: str, time_units: str = "") -> Piece:
        return Piece(
            self.path, self.domain, fields, self.load, len(self.times), self.times, self.calendar,
            time_name, time_units, repeats_static=True, in_memory=True,
            station_steps=self._station_steps(),
        )  # fmt: skip

    def _station_steps(self) -> np.ndarray | None:
        order = np.argsort(self.nodes, kind="stable")
        steps = np.diff(self.times[self.frames[order]])[np.diff(self.nodes[order]) == 0]
        return np.quantile(steps[steps > 0], [0.05, 0.5]) if (steps > 0).any() else None

    def load(self, names: list[str], frames: np.ndarray) -> list[np.ndarray]:
        return [
            self.static[name][None] if name in self.static else self._pivot(name, frames)
            for name in names
        ]

    def _pivot(self, name: str, frames: np.ndarray) -> np.ndarray:
        rows = np.arange(*np.searchsorted(self.frames, [frames[0], frames[-1] + 1]))
        values = masked(self.columns[name][rows], self.settings.marks(name))
        wanted = np.isin(self.frames[rows], frames) & ~np.isnan(values)
        rows, values = rows[wanted], values[wanted]
        where = np.searchsorted(frames, self.frames[rows]), self.nodes[rows]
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
            node, time = self.nodes[rows[clash]], self.times[self.frames[rows[clash]]]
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
