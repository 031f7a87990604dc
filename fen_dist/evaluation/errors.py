"""Sums of forecast errors, which add up over windows and workers, and the scores from them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

COUNT, ABSOLUTE, SQUARED, SIGNED = range(4)


class ErrorSums:
    """Errors by step and feature, and by window and feature. Missing targets do not count."""

    def __init__(self, steps: int, windows: int, features: int) -> None:
        self.sums = np.zeros((4, steps + windows, features))
        self.by_step, self.by_window = self.sums[:, :steps], self.sums[:, steps:]

    def add(self, window: int, errors: np.ndarray, weights: np.ndarray) -> None:
        """Count a window's forecast less its truth (step, node, feature), NaN where missing."""
        sums = np.stack([node_sums(terms, weights) for terms in error_terms(errors)])
        self.by_step += sums
        self.by_window[:, window] += sums.sum(axis=1)

    def by_feature(self, kind: int = ABSOLUTE) -> np.ndarray:
        """(feature,): the mean of one kind of error; NaN for a feature that was never observed."""
        return mean(self.by_step.sum(axis=1), kind)

    @property
    def mae(self) -> float:
        """The absolute error in the data's units, summed over features."""
        return float(np.nansum(self.by_feature()))

    @property
    def window_shares(self) -> np.ndarray:
        """(window,): each one's part of the MAE."""
        counts = self.by_window[COUNT].sum(axis=0)
        return np.asarray((self.by_window[ABSOLUTE] / counts.clip(1e-300)).sum(axis=1))

    def summary(self, features: Sequence[str]) -> dict[str, Any]:
        """The MAE, whole and broken down, as JSON; None stands where nothing was observed."""
        return {
            "mae": self.mae,
            "mae_by_feature": named(features, self.by_feature()),
            "rmse_by_feature": named(features, np.sqrt(self.by_feature(SQUARED))),
            "bias_by_feature": named(features, self.by_feature(SIGNED)),
            "mae_by_step": totals(self.by_step),
            "mae_by_feature_and_step": named(features, mean(self.by_step, ABSOLUTE).T),
            "rmse_by_feature_and_step": named(features, np.sqrt(mean(self.by_step, SQUARED)).T),
        }

    def mae_by(self, labels: Sequence[str]) -> dict[str, float | None]:
        """The MAE of the windows that share a label, given one label for each window."""
        groups = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        sums = np.zeros((len(self.sums), len(groups), self.sums.shape[2]))
        np.add.at(sums.swapaxes(0, 1), [groups[x] for x in labels], self.by_window.swapaxes(0, 1))
        return dict(zip(groups, totals(sums), strict=True))


def error_terms(errors: np.ndarray) -> Iterator[np.ndarray]:
    """Yield what each error adds to each kind of sum."""
    known = ~np.isnan(errors)
    yield known
    errors = errors if known.all() else np.where(known, errors, 0)
    yield np.abs(errors)
    yield np.square(errors)
    yield errors


def node_sums(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(..., node, feature) in; (..., feature) out, with each node at its weight."""
    return np.asarray(weights @ terms.astype(np.float64, copy=False))


def mean(sums: np.ndarray, kind: int) -> np.ndarray:
    return np.asarray(sums[kind] / np.where(sums[COUNT] > 0, sums[COUNT], np.nan))


def totals(sums: np.ndarray, kind: int = ABSOLUTE) -> Any:
    """Return the means of (kind, ..., feature), summed over the features, as JSON."""
    summed = np.nansum(mean(sums, kind), axis=-1)
    return numbers(np.where(sums[COUNT].any(axis=-1), summed, np.nan))


def numbers(values: np.ndarray) -> Any:
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]


def named(features: Sequence[str], values: np.ndarray) -> dict[str, Any]:
    return dict(zip(features, numbers(values), strict=True))
