"""The `train.*` values that follow from the model, where they are left unset."""

import math
from typing import Any

from fen_dist.training.settings import TrainSettings
from fen_dist.windows.splits import Windows

EPOCHS = 8
RATES = {"adam": 3e-3, "soap": 7e-3}
LATENT_STEPS = 1500
"""`latent_fen` trains for about this many steps, within `EPOCHS` and `MOST_EPOCHS`."""
MOST_EPOCHS = 40
LATENT_AVERAGING = 0.125
LONG_HORIZONS = 4


def optimiser_recipe(train: TrainSettings, model: str) -> dict[str, Any]:
    latent = model == "latent_fen"
    optimiser = train.optimiser or ("soap" if latent else "adam")
    averaging = LATENT_AVERAGING if latent else 0.0
    return {
        "optimiser": optimiser,
        "lr": train.lr or RATES[optimiser],
        "averaging": averaging if train.averaging is None else train.averaging,
    }


def default_epochs(train: TrainSettings, model: str, steps_an_epoch: int) -> int | None:
    """None stands for all that fit in `train.max_time`."""
    wanted = math.ceil(LATENT_STEPS / steps_an_epoch) if model == "latent_fen" else 0
    return None if train.max_time else min(max(EPOCHS, wanted), MOST_EPOCHS)


def long_horizon(train: TrainSettings, model: str, windows: Windows) -> int:
    if train.long_horizon:
        return Windows.of_split(windows.level, "train", train.long_horizon).horizon
    if train.long_horizon == 0 or model != "latent_fen":
        return 0
    frames = max(len(t.splits["train"]) for t in windows.level.trajectories)
    steps = min(LONG_HORIZONS * windows.horizon, frames // 2)
    return steps if steps > windows.horizon and Windows.find(windows.level, "train", steps) else 0
