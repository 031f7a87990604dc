"""Runs a training where the settings say: in this process, or on Ray Train."""

from dataclasses import replace
from typing import Any

import torch

from data_prep.io.lock import exclusive
from fen_dist.config.settings import Settings
from fen_dist.ranks import Ranks
from fen_dist.reporting.progress import progress_display
from fen_dist.runs.busy_cores import sharing_busy_cores
from fen_dist.runs.execute import execute
from fen_dist.runs.hardware import use_this_machine
from fen_dist.runs.paths import in_ray_job
from fen_dist.runs.plan import make_plan, prepare_level
from fen_dist.runs.signals import stop_requests


def launch(settings: Settings) -> dict[str, Any]:
    """Prepare, train and score; return the run's metrics."""
    train = settings.train
    several_gpus = train.device != "cpu" and torch.cuda.device_count() > 1
    with exclusive(str(settings.run.dir)):
        if train.workers or (train.workers is None and (in_ray_job() or several_gpus)):
            from fen_dist.distributed.ray_train import train_on_ray

            return train_on_ray(settings)
        return train_here(settings)


def train_here(settings: Settings) -> dict[str, Any]:
    """Prepare, train and score; return the run's metrics."""
    hardware = use_this_machine(settings.train)
    settings = replace(settings, train=replace(settings.train, workers=0))
    plan = make_plan(settings, prepare_level(settings), hardware)
    with stop_requests() as stop, sharing_busy_cores():
        plan.record()
        # The bar redraws over a debugger's prompt, so the debugging path prints lines.
        display = progress_display(bar=settings.model.tuned)
        return execute(plan, Ranks(device=torch.device(hardware.device)), [display], stop)
