"""The `train.*` values that follow from the model, where they are left unset."""

import math
from typing import Any

from data_prep.io.errors import require
from fen_dist.models.settings import ModelSettings
from fen_dist.training.settings import TrainSettings
from fen_dist.windows.patches import Patches
from fen_dist.windows.splits import Windows

EPOCHS = 8
RATES = {"adam": 3e-3, "soap": 7e-3}
LATENT_STEPS = 1500
"""`latent_fen` trains for about this many steps, within `EPOCHS` and `MOST_EPOCHS`."""
MOST_EPOCHS = 40
AVERAGING = 0.125
LONG_HORIZONS = 4
PATCH_NODES = {1: 1024, 2: 1024, 3: 4096}
"""By the cells' dimension."""
FEWEST_PATCHES, FEWEST_PATCH_FRAMES = 8, 500
"""Whole meshes are cheap enough if one is no larger than so many patches, or if all training
frames together are no larger than so many."""
PATCH_STEPS, PATCH_VAL_WINDOWS = 512, 32


def optimiser_recipe(train: TrainSettings, model: str) -> dict[str, Any]:
    latent = model == "latent_fen"
    optimiser = train.optimiser or ("soap" if latent else "adam")
    averaging = AVERAGING if latent else 0.0
    return {
        "optimiser": optimiser,
        "lr": train.lr or RATES[optimiser],
        "averaging": averaging if train.averaging is None else train.averaging,
    }


def patch_nodes(train: TrainSettings, model: ModelSettings, windows: Windows) -> int:
    if train.patch_nodes is not None:
        require(
            not (train.patch_nodes and model.pooling),
            "model.pooling needs the whole domain at once. Set train.patch_nodes=0.",
        )
        return train.patch_nodes
    return default_patch_nodes(model, windows)


def patches_for(model: ModelSettings, size: int) -> Patches | None:
    # The paper's transport term blows up where flow enters through free nodes.
    return Patches(size, held=model.has_paper_transport) if size else None


def default_patch_nodes(model: ModelSettings, windows: Windows) -> int:
    largest = windows.trajectory(int(windows.cells.argmax())).mesh
    size = PATCH_NODES[largest.cells.shape[1] - 1]
    in_all = sum(len(t.splits["train"]) * len(t.mesh.points) for t in windows.level.trajectories)
    is_large = len(largest.points) > FEWEST_PATCHES * size and in_all > FEWEST_PATCH_FRAMES * size
    return size if is_large and not model.pooling else 0


def windows_an_epoch(train: TrainSettings, windows: int, batch: int, *, in_patches: bool) -> int:
    if in_patches:
        return train.windows_per_epoch or max(windows, PATCH_STEPS * batch)
    return min(train.windows_per_epoch or windows, windows)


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
