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
        s = statistics
        daily_std = None
        if s.daily_mean is not None and s.daily_std is not None:
            daily_std = _spread(s.daily_std, s.daily_mean)
        return cls(
            mean=s.mean,
            std=_spread(s.std, s.mean),
            static_mean=s.static_mean,
            static_std=_spread(s.static_std, s.static_mean),
            forcing_mean=s.forcing_mean,
            forcing_std=_spread(s.forcing_std, s.forcing_mean),
            centre=s.centre if scale_coordinates else np.zeros_like(s.centre),
            radius=float(s.radius) if scale_coordinates else 1.0,
            time_step=float(s.time_step),
            time_unit=float(s.time_step) if scale_time else 1.0,
            calendar=calendar,
            daily_mean=s.daily_mean,
            daily_std=daily_std,
        )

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
        assert self.calendar is not None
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
