"""The scores that close a run: the content of `metrics.json`."""

from collections.abc import Sequence
from typing import Any

from data_prep.records import Level
from fen_dist.evaluation.references import DampedPersistence, persistence
from fen_dist.models.base import Model
from fen_dist.training.ranks import Ranks
from fen_dist.training.scoring import Forecaster, score
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows


def final_metrics(
    model: Model,
    level: Level,
    horizon: int,
    loader: Loader,
    ranks: Ranks,
    splits: Sequence[str] = ("val", "test"),
) -> dict[str, Any]:
    """Score the model and the references on every window of each split. Every rank must call it."""
    forecasters: dict[str, Forecaster] = {
        "model": model.eval(),
        "persistence": persistence,
        "damped_persistence": DampedPersistence.fit(
            Windows.of_split(level, "train", horizon), loader
        ),
    }
    features, names = level.schema.variables, [t.name for t in level.trajectories]
    metrics = {}
    for split in splits:
        windows = Windows.of_split(level, split, horizon)
        scores = score(forecasters, windows, loader, ranks)
        own = scores.pop("model")
        metrics[split] = {
            **own.errors.summary(features, names),
            **{f"{name}_mae": reference.errors.mae for name, reference in scores.items()},
            "nfe": own.nfe,
            "windows": own.windows,
            "diverged": own.diverged,
            "skipped_windows": dict(windows.skipped),
            "references": {name: x.errors.summary(features, names) for name, x in scores.items()},
        }
    return metrics
