"""Runs a training where the settings say: in this process, or on Ray Train."""

from typing import Any

import torch

from data_prep.io.lock import exclusive
from fen_dist.config.settings import Settings
from fen_dist.runs.local import train_here
from fen_dist.runs.paths import in_ray_job


def launch(settings: Settings) -> dict[str, Any]:
    """Prepare, train and score; return the run's metrics."""
    train = settings.train
    several_gpus = train.device != "cpu" and torch.cuda.device_count() > 1
    with exclusive(str(settings.run.dir)):
        if train.workers or (train.workers is None and (in_ray_job() or several_gpus)):
            from fen_dist.distributed.ray_train import train_on_ray

            return train_on_ray(settings)
        return train_here(settings)
