"""A model's scores beside the references': what `metrics.json` and `evaluation.json` hold."""

import logging
from collections.abc import Mapping
from typing import Any

from data_prep.records import Level
from fen_dist.evaluation import least_squares
from fen_dist.evaluation.references import DampedPersistence, Persistence
from fen_dist.evaluation.scoring import ForecastFunction, Score, score
from fen_dist.models.base import Model
from fen_dist.ranks import Ranks
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)


def final_metrics(
    model: Model,
    level: Level,
    horizon: int,
    loader: Loader,
    ranks: Ranks,
) -> dict[str, Any]:
    """Score the model and the references on every window of each split. Every rank must call it."""
    forecasters = with_references(model, Windows.of_split(level, "train", horizon), loader)
    windows = {split: Windows.of_split(level, split, horizon) for split in ("val", "test")}
    return {k: summarise(score(forecasters, x, loader, ranks), x) for k, x in windows.items()}


def experiment(model: Model, loader: Loader, windows: Windows) -> dict[str, Any]:
    """Score an experiment of `evaluation.json`. References are fitted on the same mesh."""
    level = windows.level
    starts = [(level.trajectories[number], frame) for number, frame in windows.starts]
    nodes = round(sum(len(trajectory.mesh.points) for trajectory, _ in starts) / len(starts))
    log.info("Scoring %d window(s) of %d steps on %d nodes.", len(windows), windows.horizon, nodes)

    train = Windows.of_split(level, "train", windows.horizon)
    longer = Loader(
        loader.scaling, least_squares.CONTEXT, prescribed=loader.prescribed, device=loader.device
    )
    ranks = Ranks(device=loader.device)
    scores = score(with_references(model, train, loader), windows, loader, ranks)
    linear = least_squares.LeastSquares.fit(train, longer)
    scores |= score({"least_squares": linear}, windows, longer, ranks)

    labels = [level.schema.format_time(trajectory.times[frame]) for trajectory, frame in starts]
    if len(level.trajectories) > 1:
        labels = [f"{own.name} {label}" for (own, _), label in zip(starts, labels, strict=True)]
    return {
        "nodes": nodes,
        "horizon": windows.horizon,
        **summarise(scores, windows),
        "mae_by_window": scores["model"].errors.mae_by(labels),
    }


def with_references(model: Model, train: Windows, loader: Loader) -> dict[str, ForecastFunction]:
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
