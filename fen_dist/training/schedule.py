"""The learning rate and the horizon, as functions of the place in training."""

import math

from fen_dist.training.settings import ResolvedTrainSettings, TrainSettings

WARM_UP_STEPS = 30
DECAY_SHARE = 0.5
LONG_EVERY = 16
"""One step in so many takes windows of `train.long_horizon`."""
CURRICULUM_SHARE = 0.6
"""With a time limit, the horizon is full after this share of it at the latest."""


def learning_rate(settings: ResolvedTrainSettings, step: int, progress: float) -> float:
    """The rate for optimiser step `step` (from 0), when the share `progress` of training is done.

    A trapezoid's plateau does not depend on where training ends. So a run that is continued with
    more epochs returns to the plateau, and anneals again at its new end.
    """
    if settings.schedule == "constant":
        return settings.lr
    return settings.lr * min((step + 1) / WARM_UP_STEPS, 1.0, max(0.0, 1 - progress) / DECAY_SHARE)


def curriculum_horizon(
    settings: TrainSettings, epoch: int, horizon: int, seconds: float = 0
) -> int:
    """The number of steps of epoch `epoch` (from 0), which begins after `seconds` of training."""
    first, share = settings.first_horizon or horizon, seconds / (settings.max_time or math.inf)
    return min(horizon, first + max(epoch, int((horizon - first) * share / CURRICULUM_SHARE)))
