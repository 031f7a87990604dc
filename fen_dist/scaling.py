"""The map between the data's own units and the model's."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from data_prep.io.errors import require
from data_prep.records import Schema, Statistics, day_of_year
from fen_dist.batch import Shape

Bounds = dict[str, list[float | None]]
"""The least and the most of some variables, in the data's units; None is no bound."""


@dataclass(frozen=True, eq=False)
class Scaling(Statistics):
    """The training split's statistics, made safe to divide by. It travels with the model."""

    time_unit: float = 1.0
    """The time unit of the model's rates, in the data's time unit."""
    calendar: str | None = None
    limits: tuple[tuple[float | None, float | None], ...] = ()
    """Each variable's bounds, if any has some."""
    on_sphere: bool = False
    vectors: tuple[tuple[int, int], ...] = ()
    """As in `Shape`. A vector has no mean and one spread, so that it is a vector when scaled."""

    @classmethod
    def fit(
        cls,
        statistics: Statistics,
        schema: Schema,
        *,
        scale_time: bool = True,
        scale_coordinates: bool = True,
    ) -> Self:
        s, own = statistics, vars(statistics).copy()
        kinds = {"": schema.variables, "daily_": schema.variables}
        kinds |= {"static_": schema.static, "forcing_": schema.forcing}
        for kind, names in kinds.items():
            if own[f"{kind}std"] is not None:
                mean, std = own[f"{kind}mean"].copy(), own[f"{kind}std"].copy()
                for pair in map(list, schema.vector_columns(names)):
                    squares = np.square([mean[..., pair], std[..., pair]]).sum(axis=0)
                    mean[..., pair], std[..., pair] = 0, np.sqrt(squares.mean(-1, keepdims=True))
                own[f"{kind}mean"], own[f"{kind}std"] = mean, _spread(std, mean)
        if not scale_coordinates:
            own |= {"centre": np.zeros_like(s.centre), "radius": 1.0}
        return cls(
            **own,
            time_unit=s.time_step if scale_time else 1.0,
            calendar=schema.calendar,
            on_sphere=schema.on_sphere,
            vectors=schema.vector_columns((*schema.variables, *schema.forcing, *schema.static)),
        )

    @classmethod
    def identity(cls, shape: Shape) -> Self:
        """Leave values, coordinates and times as they are."""
        sizes = (shape.features, shape.static, shape.forcing)
        (m, s), (sm, ss), (fm, fs) = ((np.zeros(n), np.ones(n)) for n in sizes)
        return cls(m, s, sm, ss, fm, fs, time_step=1.0, centre=np.zeros(shape.space), radius=1.0)

    @property
    def shape(self) -> Shape:
        sizes = map(len, (self.mean, self.centre, self.static_mean, self.forcing_mean))
        features, space, static, forcing = sizes
        return Shape(features, space, static, forcing, self.on_sphere, self.vectors)

    def with_bounds(self, bounds: Bounds, variables: tuple[str, ...]) -> Self:
        """Return the scaling with these variables' bounds replaced."""
        unknown = ", ".join(bounds.keys() - set(variables))
        require(
            not unknown,
            f"data.bounds names {unknown}, but the variables are {', '.join(variables)}.",
        )
        before = self.limits or [(None, None)] * len(variables)
        limits = (bounds.get(name, own) for name, own in zip(variables, before, strict=True))
        return replace(self, limits=tuple((low, high) for low, high in limits)) if bounds else self

    @property
    def bounds(self) -> np.ndarray:
        """(2, feature): the least and the most that a forecast may be, in the data's units."""
        given = np.array(self.limits or [(None, None)] * len(self.mean), np.float64)
        return np.where(np.isnan(given), [-np.inf, np.inf], given).T

    def moments(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the spread at `times`, to broadcast over (time, node, feature)."""
        if self.daily_mean is None or self.daily_std is None:
            return self.mean[None, None], self.std[None, None]
        days = day_of_year(times, self.calendar)
        return self.daily_mean[days, None], self.daily_std[days, None]

    def standardise(self, values: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Take (time, node, feature) from the data's units to the model's."""
        mean, std = self.moments(times)
        # NumPy is slow along so short a last axis, so in memory the nodes come last.
        result = values.mT.astype(np.float64, order="C").mT
        result -= mean
        result /= std
        return result

    def restore(self, values: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Take (time, node, feature) from the model's units to the data's."""
        mean, std = self.moments(times)
        return values * std + mean

    def restore_spread(self, spread: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The same for the size of an error, which has no mean."""
        return np.asarray(spread * self.moments(times)[1])


def _spread(std: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return `std`, but a constant field's own size, so that its rounding noise stays small."""
    size = np.abs(mean)
    return np.where(std > 1e-12 * size, std, np.where(size > 0, size, 1.0))
