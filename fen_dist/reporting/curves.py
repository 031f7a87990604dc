"""Learning curves, and scores by lead time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fen_dist.reporting.canvas import MOST_FEATURES, figure, png, shortened, with_units
from fen_dist.reporting.scores import Scores, by_forecaster


def learning_curves(history: Sequence[Mapping[str, Any]]) -> bytes:
    def column(key: str) -> np.ndarray:
        return np.array([record.get(key) for record in history], float)

    panels = {
        "Loss": {"training": "train_loss", "validation": "val_loss"},
        "Validation MAE": {"validation": "val_mae"},
        "Evaluations a window": {"training": "nfe", "validation": "val_nfe"},
    }
    if not column("nfe").any():
        panels.popitem()
    with figure(1, len(panels), 2.7) as (drawing, grid):
        for axes, (title, curves) in zip(grid[0], panels.items(), strict=True):
            for label, key in curves.items():
                colour = "C0" if label == "validation" else "C1"
                axes.plot(column("epoch"), column(key), marker=".", color=colour, label=label)
            axes.set(title=title, xlabel="epoch")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        grid[0, 0].legend()
        return png(drawing)


def error_by_lead(name: str, scores: Scores, units: Sequence[str]) -> bytes:
    """MAE and RMSE of the model and its references, with a column for each feature."""
    features = list(scores["mae_by_feature"])[:MOST_FEATURES]
    shape = (1, 2) if len(features) == 1 else (2, len(features))
    with figure(*shape, 2.5) as (drawing, grid):
        for kind, row in zip(("mae", "rmse"), grid.reshape(2, -1), strict=True):
            for axes, feature, unit in zip(row, features, units, strict=False):
                for label, result in by_forecaster(name, scores).items():
                    errors = np.array(result[f"{kind}_by_feature_and_step"][feature], float)
                    style = ".-" if label == name else ".--" if len(errors) == 1 else "--"
                    axes.plot(scores["lead_times"], errors, style, label=label)
                _by_lead(
                    axes,
                    scores,
                    title=shortened(feature, 100 // shape[1]),
                    ylabel=with_units(kind.upper(), unit),
                )
        drawing.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
        return png(drawing)


def probability_curves(name: str, scores: Scores) -> bytes:
    """The band's coverage; and for each threshold its Brier scores and its reliability."""
    thresholds = scores["thresholds"][:MOST_FEATURES]
    with figure(max(1, len(thresholds)), 3, 2.9) as (drawing, grid):
        coverage = 100 * np.array(scores["coverage_90_by_step"], float)
        grid[0, 0].plot(scores["lead_times"], coverage, ".-")
        grid[0, 0].axhline(90, color="#8791a3", linestyle=":")
        _by_lead(grid[0, 0], scores, title="Values within the 90% band", ylabel="%", ylim=(0, 100))
        for axes in (*grid[1:, 0], *grid[len(thresholds) :, 1:].flat):
            axes.set_axis_off()
        for (_, brier, reliability), event in zip(grid, thresholds, strict=False):
            title = f"{shortened(event['variable'], 26)} above {event['threshold']:g}"
            for label, values in event["brier_by_step"].items():
                own = label == "model"
                brier.plot(
                    scores["lead_times"],
                    np.array(values, float),
                    ".-" if own else "--",
                    label=name if own else label,
                )
            _by_lead(brier, scores, title=title, ylabel="Brier score")
            said, seen, count = (
                np.array(event["reliability"][key], float)
                for key in ("probability", "frequency", "count")
            )
            reliability.plot([0, 1], [0, 1], color="#8791a3", linestyle=":")
            reliability.scatter(said, seen, 8 * np.log1p(count))
            reliability.set(
                title="Reliability", xlabel="forecast probability", ylabel="observed frequency"
            )
        if thresholds:
            grid[0, 1].legend()
        return png(drawing)


def _by_lead(axes: Axes, scores: Scores, **properties: Any) -> None:
    axes.set_ylim(bottom=0)
    axes.set(xlabel=with_units("lead time", scores["lead_unit"]), **properties)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], min_n_ticks=1))
