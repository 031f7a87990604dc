"""One rank's share of a run, from the plan to the model file and its scores."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from data_prep.records import SPLITS
from data_prep.store import open_level
from fen_dist.forecasting.model_file import FILE_NAME, SavedModel
from fen_dist.forecasting.trained_on import trained_spans
from fen_dist.forecasting.verifying import Verifier
from fen_dist.ranks import Ranks
from fen_dist.runs.data_rules import summarise
from fen_dist.runs.first_model import load_parent, new_model
from fen_dist.runs.folder import NODE_SCORES, HistoryWriter, RunFolder
from fen_dist.runs.plan import Plan
from fen_dist.runs.tracking import picture, tracked
from fen_dist.training.calibration import calibrate
from fen_dist.training.checkpoints import Checkpoints
from fen_dist.training.events import Callback
from fen_dist.training.loop import Training
from fen_dist.training.recipes import default_patch_nodes
from fen_dist.training.state import Progress
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows

LARGE_MESH, SCORED_CELLS, FEWEST_SCORED = 100_000, 10_000_000, 4
"""With more cells than the first, a split is scored on evenly spread windows that hold so many."""
HEADLINES = (
    "mae",
    "mae_by_feature",
    "persistence_mae",
    "damped_persistence_mae",
    "best_reference",
    "best_reference_mae",
    "crps",
    "coverage_90",
    "nfe",
)


def set_up_training(
    plan: Plan,
    ranks: Ranks,
    callbacks: Sequence[Callback] = (),
    stop: threading.Event | None = None,
    val: Windows | None = None,
) -> Training:
    """Set up training. `val` replaces the training mesh's own validation windows."""
    settings, folder = plan.settings, plan.folder
    level = open_level(str(settings.data.store), plan.level)
    model, scaling = new_model(settings, level)
    train = Windows.of_split(level, "train", settings.train.horizon)
    if not settings.train.init_from:
        model.adapt(partial(summarise, train, scaling))
    return Training(
        model=model.to(ranks.device),
        loader=Loader.of(model, scaling, pin_memory=settings.train.pin_memory),
        train=train,
        val=val or Windows.of_split(level, "val", settings.train.horizon),
        settings=settings.train,
        checkpoints=Checkpoints(folder / "checkpoints"),
        ranks=ranks,
        callbacks=[HistoryWriter(folder), *callbacks] if ranks.leads else callbacks,
        stop=stop or threading.Event(),
        val_patch_nodes=default_patch_nodes(settings.model, val) if val else None,
    )


def trained_model(plan: Plan, training: Training) -> SavedModel:
    """Return `training.model` with all that its file holds, but for its uncertainty."""
    windows = training.train
    first = windows.level.trajectories[windows.starts[0, 0]]
    model, scaling, schema = training.model, training.loader.scaling, windows.level.schema
    parent = load_parent(plan.settings)
    spans = [*(parent.trained_on if parent else []), *trained_spans(windows.level)]
    return SavedModel(model, scaling, schema, first.mesh, first.static, windows.horizon, spans)


def execute(
    plan: Plan,
    ranks: Ranks,
    callbacks: Sequence[Callback] = (),
    stop: threading.Event | None = None,
) -> dict[str, Any]:
    """Train or resume, then score the best model. Every rank calls it; the first writes."""
    training = set_up_training(plan, ranks, callbacks, stop)
    with tracked(plan, training) as tracker:
        progress = training.run()
        if training.patches:
            training.loader.forget_meshes()
        saved = trained_model(plan, training)
        saved = replace(
            saved,
            uncertainty=calibrate(saved.model, training.loader, training.val, ranks),
        )
        if ranks.leads:
            saved.save(plan.folder / FILE_NAME)
        metrics = score_run(
            plan.folder,
            saved,
            training.val,
            ranks,
            progress,
            plan.settings.forecast.above,
            training.loader,
        )
        if ranks.leads:
            plan.folder.write_json("metrics.json", metrics)
        brief = {
            split: {key: metrics[split][key] for key in HEADLINES} for split in ("val", "test")
        }
        tracker.summarise({"final": metrics | brief}, lambda: picture(training))
    return metrics


def score_run(
    folder: RunFolder,
    saved: SavedModel,
    windows: Windows,
    ranks: Ranks,
    progress: Progress,
    above: dict[str, list[float]],
    loader: Loader,
) -> dict[str, Any]:
    """Return the content of `metrics.json`, on the mesh and the horizon of `windows`.

    The first rank writes the test split's scores by node.
    """
    splits = {split: Windows.of_split(windows.level, split, windows.horizon) for split in SPLITS}
    verifier = Verifier(saved, splits["train"], above, loader=loader)
    cells = windows.cells.mean()
    most = max(FEWEST_SCORED, int(SCORED_CELLS // cells)) if cells > LARGE_MESH else None
    val, test = (verifier(splits[x].spaced(most), x, ranks) for x in ("val", "test"))
    if ranks.leads:
        folder.write_table(NODE_SCORES, test.by_node)
    return {
        "model": saved.model.settings.name,
        "parameters": sum(p.numel() for p in saved.model.parameters()),
        "horizon": windows.horizon,
        "epochs": progress.epoch,
        "best_epoch": progress.best_epoch,
        "seconds": progress.seconds,
        "val": val.scores,
        "test": test.scores,
    }
