"""Learning curves, and error by lead time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from fen_dist.reporting.canvas import MOST_FEATURES, figure, png, with_units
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
                    axes.plot(np.arange(len(errors)) + 1, errors, style, label=label)
                axes.set(title=feature, xlabel="lead step", ylabel=with_units(kind.upper(), unit))
                axes.set_ylim(bottom=0)
                axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        grid[0, 0].legend()
        return png(drawing)
