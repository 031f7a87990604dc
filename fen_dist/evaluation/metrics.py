"""A model's scores beside the references': what `metrics.json` and `evaluation.json` hold."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from fen_dist.evaluation import least_squares
from fen_dist.evaluation.calendar_references import Climatology, LastCycle, calendar_cycles
from fen_dist.evaluation.errors import named, node_sums
from fen_dist.evaluation.intervals import ratio_margin
from fen_dist.evaluation.node_scores import NodeScores
from fen_dist.evaluation.probabilities import BandScores, Events, EventScores
from fen_dist.evaluation.references import DampedPersistence, Persistence
from fen_dist.evaluation.scoring import ForecastFunction, Outcome, Rule, Score, score
from fen_dist.ranks import Ranks
from fen_dist.uncertainty.calibrated import Uncertainty
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows


class Tally(Protocol):
    """Scores that follow from sums over the windows, which are then added up over the ranks."""

    sums: np.ndarray

    def add(self, outcome: Outcome) -> None: ...

    def summary(self) -> dict[str, Any]: ...


class Verification:
    """Fits the references to the `train` windows, and then scores others of the same level."""

    def __init__(
        self,
        model: ForecastFunction,
        uncertainty: Uncertainty | None,
        loader: Loader,
        train: Windows,
        above: Mapping[str, Sequence[float]],
    ) -> None:
        self.loader, self.uncertainty = loader, uncertainty
        self.short_loader = loader.with_context(least_squares.CONTEXT)
        self.forecasters: dict[str, ForecastFunction] = {
            "model": model,
            "persistence": Persistence(loader.scaling),
            "damped_persistence": DampedPersistence.fit(train, self.short_loader),
        }
        self.linear = {"least_squares": least_squares.LeastSquares.fit(train, self.short_loader)}
        self.rules: dict[str, Rule] = {"climatology": Climatology(train.level, loader)}
        if cycles := calendar_cycles(train.level):
            last = LastCycle(min(cycles.values()))
            self.rules |= {"last_cycle": last, "last_cycle_change": last.change}
        self.events = Events(train.level, above) if uncertainty else None

    def of(
        self, windows: Windows, ranks: Ranks, further: Sequence[Tally] = ()
    ) -> tuple[dict[str, Any], dict[str, Score], NodeScores]:
        """Return the scores as JSON, each forecaster's sums, and those by node, on every rank."""
        tallies = [_AnomalyCorrelation(windows), *further]
        if self.events:
            tallies += [BandScores(windows), EventScores(self.events, windows.horizon)]
        nodes = NodeScores(windows, [*self.forecasters, *self.rules, *self.linear])
        scores = score(
            self.forecasters,
            windows,
            self.loader,
            ranks,
            rules=self.rules,
            uncertainty=self.uncertainty,
            observers=[nodes.add, *(tally.add for tally in tallies)],
        )
        scores |= score(self.linear, windows, self.short_loader, ranks, observers=[nodes.add])
        nodes.sums[:], found = ranks.sum(nodes.sums), dict[str, Any]()
        for tally in tallies:
            tally.sums[:] = ranks.sum(tally.sums)
            found |= tally.summary()
        return (
            summarise(scores, windows) | _against_the_best(scores, windows) | found,
            scores,
            nodes,
        )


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


def _against_the_best(scores: Mapping[str, Score], windows: Windows) -> dict[str, Any]:
    name = min((name for name in scores if name != "model"), key=lambda k: scores[k].errors.mae)
    own, best = scores["model"].errors, scores[name].errors
    margin, interval = ratio_margin(own.window_shares, best.window_shares, windows), None
    if margin is not None:
        interval = [own.mae / best.mae * math.exp(side * margin) for side in (-1, 1)]
    return {
        "best_reference": name,
        "best_reference_mae": best.mae,
        "relative_mae_interval": interval,
    }


class _AnomalyCorrelation:
    """Between the forecast's and the truth's departures from climatology, over all nodes."""

    def __init__(self, windows: Windows) -> None:
        self.features = windows.level.schema.variables
        self.sums = np.zeros((3, windows.horizon, len(self.features)))

    def add(self, outcome: Outcome) -> None:
        known, usual = ~np.isnan(outcome.truth), outcome.forecasts["climatology"]
        own, true = (
            np.where(known, x - usual, 0) for x in (outcome.forecasts["model"], outcome.truth)
        )
        self.sums += [
            node_sums(x * y, outcome.weights) for x, y in ((own, true), (own, own), (true, true))
        ]

    def summary(self) -> dict[str, Any]:
        def correlation(sums: np.ndarray) -> dict[str, Any]:
            sizes = np.sqrt(sums[1] * sums[2])
            return named(self.features, (sums[0] / np.where(sizes > 0, sizes, np.nan)).T)

        return {
            "anomaly_correlation_by_feature": correlation(self.sums.sum(axis=1)),
            "anomaly_correlation_by_feature_and_step": correlation(self.sums),
        }
