"""What ASHA compares of a trial, and when."""

import math
from typing import Any

from fen_dist.sweeps.search import own_point, screening_of
from fen_dist.sweeps.sweep import Sweep
from fen_dist.sweeps.trial import Loss
from fen_dist.training.recipes import EPOCHS
from fen_dist.training.selection import Record, best_record

FIRST_COMPARISON = 1 / 3
"""The default share of training after which ASHA first compares a trial."""
WORST = 1e30
"""ASHA never stops a NaN, and its percentile of infinities is NaN."""


def first_comparison(sweep: Sweep) -> float:
    """Return the share of training that `tune.grace` stands for."""
    grace, epochs = sweep.settings.tune.grace, sweep.settings.train.epochs or EPOCHS
    return min(1.0, grace / epochs) if grace else FIRST_COMPARISON


def standing(sweep: Sweep, number: int, history: list[Record]) -> dict[str, Any]:
    """Return how far a trial has come, and where it is heading. One at its end is left to finish.

    Trials meet at equal shares of their epochs or their time, where their rates have fallen alike.
    """
    train = sweep.trial_folder(number).settings().train
    seconds = sum(record["seconds"] for record in history)
    share = max(len(history) / (train.epochs or math.inf), seconds / (train.max_time or math.inf))
    point, screening = sweep.trial(number).point, screening_of(sweep.settings, sweep.space)
    # A short trial costs no more than one that is stopped.
    if share >= 1 or (screening and screening.is_short(point)):
        return {}
    diverged = best_record(history)["val_diverged"]
    return {
        "share": share + 1e-9,  # Rounding must not put it just short of a comparison.
        "loss": WORST if diverged else _final_loss(history, share, sweep.objective.loss),
        "is_default": point == own_point(sweep.settings, sweep.space),
    }


def _final_loss(history: list[Record], share: float, loss: Loss) -> float:
    """Carry the gain of the last third of the epochs on to the end, as log(loss) = a + b / time.

    By the loss so far, a trial with little dropout would lead although it will overfit.
    """
    before = history[: max(1, round(2 / 3 * len(history)))]
    then, now = loss(best_record(before)), loss(best_record(history))
    if then <= now:
        return now
    return float(now * (now / then) ** ((1 - share) / (len(history) / len(before) - 1)))
