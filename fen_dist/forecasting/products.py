"""What a forecast gives for each variable besides its value: quantiles, chances and members."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from data_prep.io.errors import require
from data_prep.records import Domain
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.forecasting.places import AtPlaces
from fen_dist.forecasting.settings import QUANTILES, check_above, check_products
from fen_dist.uncertainty.distribution import Distribution
from fen_dist.uncertainty.patterns import nearby_weights

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Product:
    name: str
    feature: int
    description: str = ""
    """With `{}` for the variable's long name. Empty for the point forecast."""
    units: str | None = None
    """If not the variable's."""


class Products:
    """Turns a start's forecast at `places` into arrays (time, place), or (member, time, place)."""

    def __init__(
        self,
        saved: SavedModel,
        places: Domain,
        quantiles: Sequence[float],
        above: Mapping[str, Sequence[float]],
        members: int,
    ) -> None:
        check_products(quantiles, members)
        check_above(above, saved.schema.variables)
        if not saved.uncertainty:
            lack = (
                "This model holds no uncertainty: it is from 0.1.0, or a sweep's trial. Running "
                "fen_dist.train on its run.dir, or fen_dist.tune on a whole sweep's, adds that."
            )
            require(tuple(quantiles) in ((), QUANTILES) and not above and not members, lack)
            if quantiles:
                log.info(lack)
            quantiles = ()
        self.saved, self.members = saved, members
        self.quantiles = sorted(set(quantiles))
        self.above = {name: sorted(set(own)) for name, own in above.items()}
        if members and saved.uncertainty:
            points = (
                saved.schema.project(places.coordinates) - saved.scaling.centre
            ) / saved.scaling.radius
            self.to_places = nearby_weights(saved.uncertainty.patterns.points, points)

    @property
    def count(self) -> int:
        """Of the values at one time and place."""
        each = 1 + len(self.quantiles) + self.members
        return each * len(self.saved.schema.variables) + sum(map(len, self.above.values()))

    def __call__(
        self, forecast: AtPlaces, start: float, steps: np.ndarray
    ) -> dict[Product, np.ndarray]:
        """The forecast's times lie `steps` after the time `start`."""
        uncertainty, bounds = self.saved.uncertainty, self.saved.scaling.bounds
        variables, values = (
            list(enumerate(self.saved.schema.variables)),
            forecast.values.clip(*bounds),
        )
        found = {Product(name, feature): values[..., feature] for feature, name in variables}
        if not uncertainty or forecast.spread is None:
            return found
        distribution = Distribution(values, forecast.spread, uncertainty.shape, bounds)
        for level in self.quantiles:
            values, percent = distribution.quantile(level), f"{100 * level:02.10g}"
            for feature, name in variables:
                product = Product(
                    f"{name}_q{percent}", feature, f"{100 * level:.10g}% quantile of {{}}"
                )
                found[product] = values[..., feature]
        for feature, name in variables:
            for threshold in self.above.get(name, ()):
                text = f"{threshold:.12g}"
                product = Product(
                    f"{name}_above_{text}", feature, f"probability of {{}} above {text}", "1"
                )
                found[product] = distribution.above(feature, threshold)
        if self.members:
            # The same start always gives the same members, and another start others.
            rng = np.random.default_rng(np.array([start], np.float64).view(np.uint64))
            values = uncertainty.patterns.draw(self.members, steps, self.to_places, rng)
            for member in values:
                member[:] = distribution.at_scores(member)
            for feature, name in variables:
                found[Product(f"{name}_members", feature, "scenarios of {}")] = values[..., feature]
        return found
