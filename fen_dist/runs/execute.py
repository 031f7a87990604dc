"""One rank's share of a run, from the plan to the model file and its scores."""

import threading
from collections.abc import Sequence
from typing import Any

from data_prep.store.reading import open_level

from data_prep.records import Level
from fen_dist.evaluation.final import final_metrics
from fen_dist.forecasting.model_file import FILE_NAME, SavedModel
from fen_dist.runs.assembly import new_model
from fen_dist.runs.folder import HistoryWriter
from fen_dist.runs.plan import Plan
from fen_dist.training.checkpoints import Checkpoints
from fen_dist.training.events import Callback
from fen_dist.training.loop import Training
from fen_dist.training.ranks import Ranks
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows


def assemble(
    plan: Plan,
    ranks: Ranks,
    callbacks: Sequence[Callback] = (),
    stop: threading.Event | None = None,
    val_level: Level | None = None,
) -> Training:
    """Set up training. `val_level` is the mesh to validate on, by default the training mesh."""
    settings, folder = plan.settings, plan.folder
    level = open_level(str(settings.data.store), plan.level)
    model, scaling = new_model(settings, level)
    assert settings.train.horizon
    return Training(
        model=model.to(ranks.device),
        loader=Loader(
            scaling,
            model.context,
            prescribed=model.settings.prescribed,
            device=ranks.device,
            pin_memory=settings.train.pin_memory,
        ),
        train=Windows.of_split(level, "train", settings.train.horizon),
        val=Windows.of_split(val_level or level, "val", settings.train.horizon),
        settings=settings.train,
        checkpoints=Checkpoints(folder / "checkpoints"),
        ranks=ranks,
        callbacks=[HistoryWriter(folder), *callbacks] if ranks.leads else callbacks,
        stop=stop or threading.Event(),
    )


def save_model(plan: Plan, training: Training) -> None:
    """Write the weights that `training.model` has now to the run's model file."""
    windows = training.train
    first = windows.level.trajectories[windows.starts[0, 0]]
    saved = SavedModel(
        training.model,
        training.loader.scaling,
        windows.level.schema,
        first.mesh,
        first.static,
        windows.horizon,
    )
    saved.save(plan.folder / FILE_NAME)


def execute(
    plan: Plan,
    ranks: Ranks,
    callbacks: Sequence[Callback] = (),
    stop: threading.Event | None = None,
) -> dict[str, Any]:
    """Train or resume, then score the best model. Every rank calls it; the first writes."""
    training = assemble(plan, ranks, callbacks, stop)
    progress = training.run()
    if ranks.leads:
        save_model(plan, training)
    model, windows = training.model, training.train
    metrics = {
        "model": model.settings.name,
        "parameters": sum(p.numel() for p in model.parameters()),
        "horizon": windows.horizon,
        "epochs": progress.epoch,
        "best_epoch": progress.best_epoch,
        "seconds": progress.seconds,
        **final_metrics(model, windows.level, windows.horizon, training.loader, ranks),
    }
    if ranks.leads:
        plan.folder.write_json("metrics.json", metrics)
    return metrics
