"""Scores of a forecast's distribution: CRPS, coverage, and the chances of passing thresholds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from data_prep.records import Level, Mesh
from fen_dist.evaluation.calendar_references import SeasonalFit
from fen_dist.evaluation.errors import COUNT, mean, named, node_sums, numbers, totals
from fen_dist.evaluation.scoring import Outcome
from fen_dist.uncertainty.distribution import BAND, Distribution
from fen_dist.windows.sample import training_sample
from fen_dist.windows.splits import Windows

LEVELS = (np.arange(40) + 0.5) / 40
"""The CRPS is that of an ensemble of the quantiles at these levels."""
BINS = 10
RARE = 0.95
"""Without thresholds, each variable's is the value that training passes once in twenty."""
_CRPS, _COVERED = 1, 2
_VALUES_AT_ONCE = 30_000
"""They stay in the cache through all levels."""


class BandScores:
    def __init__(self, windows: Windows) -> None:
        self.features = windows.level.schema.variables
        self.sums = np.zeros((3, windows.horizon, len(self.features)))

    def add(self, outcome: Outcome) -> None:
        for nodes, distribution in _in_blocks(outcome):
            terms = _band_terms(outcome.truth[:, nodes], distribution)
            self.sums += node_sums(terms, outcome.weights[nodes])

    def summary(self) -> dict[str, Any]:
        by_feature, by_step = self.sums.sum(axis=1), self.sums.sum(axis=2)
        return {
            "crps": totals(by_feature, _CRPS),
            "crps_by_feature": named(self.features, mean(by_feature, _CRPS)),
            "crps_by_step": totals(self.sums, _CRPS),
            "coverage_90": numbers(mean(by_step.sum(axis=1), _COVERED)),
            "coverage_90_by_feature": named(self.features, mean(by_feature, _COVERED)),
            "coverage_90_by_step": numbers(mean(by_step, _COVERED)),
        }


def _in_blocks(outcome: Outcome) -> Iterator[tuple[slice, Distribution]]:
    """Yield blocks of nodes, each with its part of the distribution."""
    whole, size = outcome.distribution, max(1, _VALUES_AT_ONCE // outcome.truth[:, 0].size)
    assert whole
    for first in range(0, len(outcome.weights), size):
        nodes = slice(first, first + size)
        yield nodes, replace(whole, centre=whole.centre[:, nodes], spread=whole.spread[:, nodes])


def _band_terms(truth: np.ndarray, distribution: Distribution) -> np.ndarray:
    pinball, quantile = np.zeros_like(truth), distribution.quantile
    for level in LEVELS:
        excess = truth - quantile(level)
        pinball += excess * (level - (excess < 0))
    covered = (quantile(BAND[0]) <= truth) & (truth <= quantile(BAND[1]))
    return np.stack([~np.isnan(truth), np.nan_to_num(2 * pinball / len(LEVELS)), covered])


class Events:
    """Some variables passing some thresholds, and how often they did in training."""

    def __init__(self, level: Level, above: Mapping[str, Sequence[float]]) -> None:
        self.variables = level.schema.variables
        above = above or _rare_values(level)
        self.listed = [(self.variables.index(k), float(x)) for k, own in above.items() for x in own]
        self.frequency = SeasonalFit(level, self._passed)

    def _passed(self, mesh: Mesh, frames: np.ndarray) -> np.ndarray:
        features, thresholds = [f for f, _ in self.listed], [x for _, x in self.listed]
        return np.where(np.isnan(frames[..., features]), np.nan, frames[..., features] > thresholds)


class EventScores:
    """Brier scores beside those of climatology and persistence, and the reliability."""

    FORECASTERS = "model", "climatology", "persistence"

    def __init__(self, events: Events, steps: int) -> None:
        self.events = events
        self.sums = np.zeros((len(events.listed), 4 * steps + 3 * BINS))
        self.briers = self.sums[:, : 4 * steps].reshape(-1, 4, steps)
        """The count, and each forecaster's squared errors."""
        self.bins = self.sums[:, 4 * steps :].reshape(-1, 3, BINS)
        """By the model's probability: the count, the sum of probabilities, and the events."""

    def add(self, outcome: Outcome) -> None:
        usual = self.events.frequency(outcome.trajectory.mesh, outcome.times).clip(0, 1)
        usual = np.broadcast_to(usual, (*outcome.truth.shape[:2], usual.shape[2]))
        blocks = product(_in_blocks(outcome), enumerate(self.events.listed))
        for (nodes, distribution), (number, (feature, threshold)) in blocks:
            truth, chance = outcome.truth[:, nodes, feature], distribution.above(feature, threshold)
            known, happened = ~np.isnan(truth), (truth > threshold).astype(np.float64)
            forecasts = chance, usual[:, nodes, number], outcome.state[nodes, feature] > threshold
            squares = (known * (x - happened) ** 2 for x in forecasts)
            self.briers[number] += np.stack([known, *squares]) @ outcome.weights[nodes]
            bins = (chance[known] * BINS).astype(int).clip(max=BINS - 1)
            self.bins[number] += [
                np.bincount(bins, x[known], BINS) for x in (known, chance, happened)
            ]

    def summary(self) -> dict[str, Any]:
        return {"thresholds": [self._of(number) for number in range(len(self.sums))]}

    def _of(self, number: int) -> dict[str, Any]:
        (feature, threshold), briers = self.events.listed[number], self.briers[number]
        bins, kinds = self.bins[number], list(enumerate(self.FORECASTERS, start=1))
        warned = bins[:, BINS // 2 :].sum(axis=1)
        return {
            "variable": self.events.variables[feature],
            "threshold": threshold,
            "events": int(bins[2].sum()),
            "hits": int(warned[2]),
            "false_alarms": int(warned[COUNT] - warned[2]),
            "brier": {name: numbers(mean(briers.sum(axis=1), kind)) for kind, name in kinds},
            "brier_by_step": {name: numbers(mean(briers, kind)) for kind, name in kinds},
            "reliability": {
                "count": bins[COUNT].astype(int).tolist(),
                "probability": numbers(mean(bins, 1)),
                "frequency": numbers(mean(bins, 2)),
            },
        }


def _rare_values(level: Level) -> dict[str, list[float]]:
    """Round each to about a tenth of its variable's spread."""
    values, found = np.concatenate(training_sample(level.trajectories)[1]), {}
    for name, own, std in zip(level.schema.variables, values.T, level.statistics.std, strict=True):
        if std > 0 and not np.isnan(own).all():
            found[name] = [
                round(float(np.nanquantile(own, RARE)), 1 - int(np.floor(np.log10(std))))
            ]
    return found
