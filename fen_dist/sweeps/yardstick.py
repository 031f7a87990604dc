"""The one measure of all trials, whatever mesh, horizon or loss they trained with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from data_prep.records import Level
from data_prep.store.reading import open_level
from fen_dist.config.settings import Settings
from fen_dist.scaling import Scaling
from fen_dist.windows.splits import Windows


@dataclass(frozen=True)
class Yardstick:
    """With `solver.eval_tolerance` and `train.val_windows`, which no trial may change."""

    store: str
    level: str
    horizon: int
    weights: dict[str, float]
    """For each variable's MAE: its weight over its spread, so that units do not matter."""

    @classmethod
    def of(cls, settings: Settings, level: Level) -> Yardstick:
        train, schema = settings.train, level.schema
        spreads = Scaling.fit(level.statistics, schema.calendar).std.tolist()
        weights = {
            name: train.feature_weights.get(name, 1.0) / (1 if train.units == "data" else spread)
            for name, spread in zip(schema.variables, spreads, strict=True)
        }
        assert train.horizon
        return cls(str(settings.data.store), level.name, train.horizon, weights)

    def windows(self) -> Windows:
        return Windows.of_split(open_level(self.store, self.level), "val", self.horizon)

    def loss(self, record: dict[str, Any]) -> float:
        """What trials are ranked by, from a line of history."""
        errors = record["val_mae_by_feature"]
        return sum(weight * (errors[name] or 0) for name, weight in self.weights.items())
