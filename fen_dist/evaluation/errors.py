"""Sums of forecast errors, which add up over batches and workers, and the scores from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fen_dist.batch import Inputs, Targets

COUNT, ABSOLUTE, SQUARED = range(3)


class ErrorSums:
    """Errors by step and feature, and by window and feature. Missing targets do not count."""

    def __init__(self, steps: int, windows: int, features: int) -> None:
        self.sums = np.zeros((3, steps + windows, features))
        self.by_step, self.by_window = self.sums[:, :steps], self.sums[:, steps:]

    def add(self, values: Tensor, inputs: Inputs, targets: Targets, windows: Sequence[int]) -> None:
        """Count a forecast (step, feature, node) of the windows with these numbers."""
        standardised = (values - targets.values).abs().where(targets.observed, 0).double()
        absolute = standardised * targets.unit
        terms = torch.stack([targets.observed, absolute, absolute.square()])
        by_window = torch.stack([x.sum(dim=-1) for x in terms.split(list(inputs.sizes), dim=-1)])
        for window, sums in zip(windows, by_window.cpu().numpy(), strict=True):
            self.by_step += sums
            self.by_window[:, window] += sums.sum(axis=1)

    def by_feature(self, kind: int = ABSOLUTE) -> np.ndarray:
        """(feature,): the mean of one kind of error; NaN for a feature that was never observed."""
        return _mean(self.by_step.sum(axis=1), kind)

    @property
    def mae(self) -> float:
        """The absolute error in the data's units, summed over features."""
        return float(np.nansum(self.by_feature()))

    def summary(self, features: Sequence[str]) -> dict[str, Any]:
        """The MAE, whole and broken down, as JSON; None stands where nothing was observed."""

        def named(values: np.ndarray) -> dict[str, Any]:
            return dict(zip(features, _numbers(values), strict=True))

        return {
            "mae": self.mae,
            "mae_by_feature": named(self.by_feature()),
            "rmse_by_feature": named(np.sqrt(self.by_feature(SQUARED))),
            "mae_by_step": _totals(self.by_step),
            "mae_by_feature_and_step": named(_mean(self.by_step, ABSOLUTE).T),
            "rmse_by_feature_and_step": named(np.sqrt(_mean(self.by_step, SQUARED)).T),
        }

    def mae_by(self, labels: Sequence[str]) -> dict[str, float | None]:
        """The MAE of the windows that share a label, given one label for each window."""
        groups = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        sums = np.zeros((3, len(groups), self.sums.shape[2]))
        np.add.at(sums.swapaxes(0, 1), [groups[x] for x in labels], self.by_window.swapaxes(0, 1))
        return dict(zip(groups, _totals(sums), strict=True))


def _mean(sums: np.ndarray, kind: int) -> np.ndarray:
    return sums[kind] / np.where(sums[COUNT] > 0, sums[COUNT], np.nan)


def _totals(sums: np.ndarray) -> list[float | None]:
    totals = np.nansum(_mean(sums, ABSOLUTE), axis=-1)
    return _numbers(np.where(sums[COUNT].any(axis=-1), totals, np.nan))


def _numbers(values: np.ndarray) -> list[Any]:
    return list(np.where(np.isnan(values), None, values).tolist())  # type: ignore[call-overload]
