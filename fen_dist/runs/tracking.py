"""Ties a run folder to its one run in Weights & Biases."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import torch

from fen_dist.forecasting.model_file import FILE_NAME
from fen_dist.reporting.wandb_log import WandbLog
from fen_dist.runs.plan import Plan
from fen_dist.training.failures import TrainingInterrupted
from fen_dist.training.loop import Training

log = logging.getLogger(__name__)


@contextmanager
def tracked(plan: Plan, training: Training) -> Iterator[WandbLog]:
    """Log `training`'s epochs and, unless it fails, its model file. Only the first rank logs."""
    tracker, failed = WandbLog(), True
    if training.ranks.leads and plan.settings.wandb.mode != "disabled":
        if training.ranks.device.type == "cuda":  # A sweep's process has run other trials.
            torch.cuda.reset_peak_memory_stats()
        _open(tracker, plan)
        # Ahead of the others, since a sweep's callback may end the run.
        training.callbacks = [tracker, *training.callbacks]
    try:
        yield tracker
        failed = False
    except TrainingInterrupted:
        failed = False
        raise
    finally:
        if tracker.run and not failed and plan.folder.has(FILE_NAME):
            tracker.add_model(plan.folder / FILE_NAME)
        tracker.close(failed=failed)


def picture(training: Training) -> bytes:
    """A forecast of a validation window by `training.model`, as a PNG."""
    from fen_dist.reporting.maps import forecast_picture

    return forecast_picture(training.model, training.loader, training.val)


def _open(tracker: WandbLog, plan: Plan) -> None:
    folder, settings = plan.folder, plan.settings.wandb
    if not folder.has("wandb.json"):
        folder.write_json("wandb.json", {"id": uuid.uuid4().hex[:12]})
    local = Path(folder.url)
    if "://" in folder.url:
        local = Path.home() / "fen_dist"
        log.info("W&B needs a local folder, so its files go to %s/wandb.", local)
    config = {
        k: x for k, x in asdict(plan.settings).items() if k not in ("tune", "evaluate", "forecast")
    }
    named = replace(settings, name=settings.name or folder.name)
    tracker.open(named, folder.read_json("wandb.json")["id"], local, config)
