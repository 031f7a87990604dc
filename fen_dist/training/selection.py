"""How the best epoch of a run, and the best trial of a sweep, are chosen."""

from collections.abc import Sequence
from typing import Any

from fen_dist.scaling import Scaling
from fen_dist.training.settings import TrainSettings

Record = dict[str, Any]
"""A line of `history.jsonl`."""


def selection_weights(
    train: TrainSettings, scaling: Scaling, variables: Sequence[str]
) -> dict[str, float]:
    """Return each variable's weight over its spread, so that units do not matter."""
    spreads = scaling.std if scaling.daily_std is None else scaling.daily_std.mean(axis=0)
    return {
        name: train.feature_weights.get(name, 1.0) / (1 if train.units == "data" else spread)
        for name, spread in zip(variables, spreads.tolist(), strict=True)
    }


def selection_score(record: Record, weights: dict[str, float]) -> float:
    """Return the weighted validation MAE or, if that was the loss, the root of the MSE.

    A variable that was never observed does not count.
    """
    errors = record[
        "val_rmse_by_feature" if "val_rmse_by_feature" in record else "val_mae_by_feature"
    ]
    return sum(weight * (errors[name] or 0) for name, weight in weights.items())


def best_record(history: Sequence[Record]) -> Record:
    """Return the first epoch with the fewest diverged windows and, among those, the best score."""
    return min(history, key=lambda record: (record["val_diverged"], record["val_loss"]))
