"""A model's scores beside the references': the content of `metrics.json`."""

from collections.abc import Mapping, Sequence
from typing import Any

from data_prep.records import Level
from fen_dist.evaluation.references import DampedPersistence
from fen_dist.models.base import Model
from fen_dist.training.persistence import Persistence
from fen_dist.training.ranks import Ranks
from fen_dist.training.scoring import Forecaster, Score, score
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
    forecasters = with_references(model, Windows.of_split(level, "train", horizon), loader)
    windows = {split: Windows.of_split(level, split, horizon) for split in splits}
    return {k: summarise(score(forecasters, x, loader, ranks), x) for k, x in windows.items()}


def with_references(model: Model, train: Windows, loader: Loader) -> dict[str, Forecaster]:
    return {
        "model": model.eval(),
        "persistence": Persistence(loader.scaling),
        "damped_persistence": DampedPersistence.fit(train, loader),
    }


def summarise(scores: Mapping[str, Score], windows: Windows) -> dict[str, Any]:
    """Turn the scores of the "model" and of its references into JSON."""
    level, own = windows.level, scores["model"]
    trajectories = [level.trajectories[number].name for number in windows.starts[:, 0]]
    references = {k: x.errors.summary(level.schema.variables) for k, x in scores.items()}
    return {
        **references.pop("model"),
        **{f"{name}_mae": reference["mae"] for name, reference in references.items()},
        "nfe": own.nfe,
        "windows": own.windows,
        "diverged": own.diverged,
        "skipped_windows": dict(windows.skipped),
        "mae_by_trajectory": own.errors.mae_by(trajectories),
        "references": references,
    }
