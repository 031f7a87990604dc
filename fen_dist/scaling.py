"""The map between the data's own units and the model's."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from data_prep.records import Statistics, day_of_year
from fen_dist.batch import Shape


@dataclass(frozen=True, eq=False)
class Scaling(Statistics):
    """The training split's statistics, made safe to divide by. It travels with the model."""

    time_unit: float = 1.0
    """The time unit of the model's rates, in the data's time unit."""
    calendar: str | None = None

    @classmethod
    def fit(
        cls,
        statistics: Statistics,
        calendar: str | None,
        *,
        scale_time: bool = True,
        scale_coordinates: bool = True,
    ) -> Self:
        s, own = statistics, vars(statistics).copy()
        for kind in ("", "static_", "forcing_", "daily_"):
            if own[f"{kind}std"] is not None:
                own[f"{kind}std"] = _spread(own[f"{kind}std"], own[f"{kind}mean"])
        if not scale_coordinates:
            own |= {"centre": np.zeros_like(s.centre), "radius": 1.0}
        return cls(**own, time_unit=s.time_step if scale_time else 1.0, calendar=calendar)

    @classmethod
    def identity(cls, shape: Shape) -> Self:
        """Leave values, coordinates and times as they are."""
        sizes = (shape.features, shape.static, shape.forcing)
        (m, s), (sm, ss), (fm, fs) = ((np.zeros(n), np.ones(n)) for n in sizes)
        return cls(m, s, sm, ss, fm, fs, time_step=1.0, centre=np.zeros(shape.space), radius=1.0)

    @property
    def shape(self) -> Shape:
        return Shape(
            len(self.mean), len(self.centre), len(self.static_mean), len(self.forcing_mean)
        )

    def moments(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the spread at `times`, to broadcast over (time, node, feature)."""
        if self.daily_mean is None or self.daily_std is None:
            return self.mean[None, None], self.std[None, None]
        days = day_of_year(times, self.calendar)
        return self.daily_mean[days, None], self.daily_std[days, None]

    def standardise(self, values: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Take (time, node, feature) from the data's units to the model's."""
        mean, std = self.moments(times)
        return (values - mean) / std

    def restore(self, values: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Take (time, node, feature) from the model's units to the data's."""
        mean, std = self.moments(times)
        return values * std + mean


def _spread(std: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return `std`, but a constant field's own size, so that its rounding noise stays small."""
    size = np.abs(mean)
    return np.where(std > 1e-12 * size, std, np.where(size > 0, size, 1.0))
