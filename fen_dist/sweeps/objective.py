"""The one measure of all trials, whatever mesh, horizon or loss they trained with."""

from dataclasses import dataclass
from typing import Any, Self

from data_prep.records import Level
from data_prep.store import open_level
from fen_dist.config.settings import Settings
from fen_dist.scaling import Scaling
from fen_dist.training.selection import selection_score, selection_weights
from fen_dist.windows.splits import Windows


@dataclass(frozen=True)
class SweepObjective:
    """The validation windows and weights by which every trial is scored."""

    store: str
    level: str
    horizon: int
    weights: dict[str, float]

    @classmethod
    def of(cls, settings: Settings, level: Level, horizon: int) -> Self:
        scaling = Scaling.fit(level.statistics, level.schema)
        weights = selection_weights(settings.train, scaling, level.schema.variables)
        return cls(level.store, level.name, horizon, weights)

    def windows(self) -> Windows:
        return Windows.of_split(open_level(self.store, self.level), "val", self.horizon)

    def loss(self, record: dict[str, Any]) -> float:
        """What trials are ranked by, from a line of history."""
        return selection_score(record, self.weights)
