"""All scores of a saved model on some windows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from data_prep.records import Level
from fen_dist.evaluation.errors import ABSOLUTE, SIGNED, mean
from fen_dist.evaluation.metrics import Verification
from fen_dist.evaluation.node_scores import NodeScores
from fen_dist.evaluation.verdict import lead_times, verdict
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.forecasting.settings import check_above
from fen_dist.forecasting.source import Source
from fen_dist.forecasting.source_scores import SourceScores
from fen_dist.ranks import Ranks
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows


@dataclass(frozen=True, eq=False)
class Verified:
    scores: dict[str, Any]
    """As JSON."""
    by_window: dict[str, float | None]
    by_node: pd.DataFrame
    """A row for each node. It ends with each variable's MAE, bias, and best reference's MAE."""


class Verifier:
    """Scores windows of the level of `train`, to which the references are fitted.

    `source_of` returns the source of a trajectory by its number; by default, from the store. A
    `loader` of the model's may have the meshes ready.
    """

    def __init__(
        self,
        saved: SavedModel,
        train: Windows,
        above: Mapping[str, Sequence[float]] | None = None,
        source_of: Callable[[int], Source] | None = None,
        loader: Loader | None = None,
    ) -> None:
        check_above(above or {}, saved.schema.variables)
        self.saved, self.source_of = saved, source_of or _in_store(train.level)
        self.verification = Verification(
            saved.model.eval(), saved.uncertainty, loader or saved.loader(), train, above or {}
        )

    def __call__(self, windows: Windows, split: str, ranks: Ranks | None = None) -> Verified:
        """Every rank must call it."""
        level, first = windows.level, int(windows.starts[0, 0])
        thinned = len(level.trajectories[first].mesh.points) < self.source_of(first).usable().sum()
        further = [SourceScores(windows, self.source_of, self.saved.scaling)] if thinned else []
        scores, sums, nodes = self.verification.of(
            windows, ranks or Ranks(device=self.saved.model.device), further
        )
        scores |= lead_times(windows)
        starts = [(level.trajectories[number], frame) for number, frame in windows.starts]
        labels = [level.schema.format_time(own.times[frame]) for own, frame in starts]
        if len(level.trajectories) > 1:
            labels = [f"{own.name} {label}" for (own, _), label in zip(starts, labels, strict=True)]
        return Verified(
            {"verdict": verdict(scores, split), **scores},
            sums["model"].errors.mae_by(labels),
            self._by_node(nodes, level, scores["best_reference"]),
        )

    def _by_node(self, nodes: NodeScores, level: Level, best: str) -> pd.DataFrame:
        source = self.source_of(level.trajectories.index(nodes.trajectory))
        places = source.nodes_of(nodes.trajectory.mesh, level.schema)
        columns = [("station", np.array(places.labels))] if places.labels else []
        columns += zip(places.names, places.coordinates.T, strict=True)
        kinds = {
            "mae": ("model", ABSOLUTE),
            "bias": ("model", SIGNED),
            "reference_mae": (best, ABSOLUTE),
        }
        columns += [
            (f"{variable}_{label}", mean(nodes.of(name), kind)[:, feature])
            for feature, variable in enumerate(level.schema.variables)
            for label, (name, kind) in kinds.items()
        ]
        return pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1)


def _in_store(level: Level) -> Callable[[int], Source]:
    from data_prep.store import StoredSources

    return partial(Source.in_store, StoredSources(level))
