"""One experiment: a saved model and three references, on one mesh and at one horizon."""

import logging
from typing import Any

from fen_dist.evaluation import least_squares
from fen_dist.evaluation.final import summarise, with_references
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.training.ranks import Ranks
from fen_dist.training.scoring import score
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)


def experiment(saved: SavedModel, windows: Windows) -> dict[str, Any]:
    """Score `windows`. The references are fitted on the training split of the same mesh."""
    level = windows.level
    starts = [(level.trajectories[number], frame) for number, frame in windows.starts]
    nodes = round(sum(len(trajectory.mesh.points) for trajectory, _ in starts) / len(starts))
    log.info("Scoring %d window(s) of %d steps on %d nodes.", len(windows), windows.horizon, nodes)

    train = Windows.of_split(level, "train", windows.horizon)
    loader, longer = saved.loader(), saved.loader(least_squares.CONTEXT)
    ranks = Ranks(device=loader.device)
    scores = score(with_references(saved.model, train, loader), windows, loader, ranks)
    linear = least_squares.LeastSquares.fit(train, longer)
    scores |= score({"least_squares": linear}, windows, longer, ranks)

    several = len(level.trajectories) > 1
    labels = [f"{t.name} " * several + level.schema.format_time(t.times[i]) for t, i in starts]
    return {
        "nodes": nodes,
        "horizon": windows.horizon,
        **summarise(scores, windows),
        "mae_by_window": scores["model"].errors.mae_by(labels),
    }
