"""The end of a sweep: its table, its winner's settings, model and test scores, and its report."""

import logging
from dataclasses import replace
from typing import Any

from data_prep.io import files
from fen_dist.config.settings import RunSettings, Settings
from fen_dist.config.yaml_files import to_yaml
from fen_dist.forecasting.model_file import FILE_NAME, SavedModel
from fen_dist.ranks import Ranks
from fen_dist.reporting.tables import print_closing_table, print_table
from fen_dist.runs.execute import score_run
from fen_dist.runs.folder import NODE_SCORES
from fen_dist.runs.hardware import Hardware
from fen_dist.sweeps.ranking import TOLERANCE, Ranking
from fen_dist.sweeps.report import sweep_page
from fen_dist.sweeps.search import own_point
from fen_dist.sweeps.sweep import Sweep
from fen_dist.sweeps.tables import describe_point, overview, trials_csv
from fen_dist.sweeps.trial import Trial
from fen_dist.training.calibration import calibrate
from fen_dist.training.failures import TrainingFailed
from fen_dist.training.state import Progress

log = logging.getLogger(__name__)

ROWS_PRINTED = 40
CHANCE_GAIN = 0.02
"""On small data sets, seeds differ by up to this share of the error."""


def conclude(sweep: Sweep) -> dict[str, Any]:
    """Write and print the results; return the winner's metrics."""
    folder, ranking = sweep.folder, Ranking(sweep.trials(), sweep.objective.loss)
    files.write(folder / "trials.csv", trials_csv(sweep, ranking))
    title = "Trials, the best first (* on the front of loss against training time)"
    print_table(title, *overview(sweep, ranking, ranking.trials[:ROWS_PRINTED]))
    if not ranking.rivals:
        first = ranking.trials[0]
        raise TrainingFailed(
            f"No trial gave a model. Trial {first.number} {first.status}: {first.cause}"
        )

    winner, cheapest = ranking.winner, ranking.cheapest_near_best
    files.write(folder / "best.yaml", to_yaml(_for_train(sweep, winner)))
    files.write(folder / "cheapest.yaml", to_yaml(_for_train(sweep, cheapest)))
    metrics = _publish_winner(sweep, winner)
    verdict = f"Trial {winner.number} is the best: {describe_point(sweep, winner.point)}."
    verdict += _gain(sweep, ranking)
    other = f"The cheapest within {TOLERANCE:.0%} of it is the same trial."
    if cheapest is not winner:
        other = (
            f"Trial {cheapest.number} is the cheapest within {TOLERANCE:.0%} of it, at "
            f"{cheapest.seconds:.1f} s against {winner.seconds:.1f} s: "
            f"{describe_point(sweep, cheapest.point)}."
        )
    files.write(folder / "report.html", sweep_page(sweep, ranking, metrics, f"{verdict} {other}"))
    print_closing_table(f"trial {winner.number}", metrics)
    print(f"{verdict}\n{other}")
    print(f"The model, best.yaml, trials.csv and report.html are in {folder.url}")
    return metrics


def _gain(sweep: Sweep, ranking: Ranking) -> str:
    """Set the winner against the settings as they stand, if another trial had those."""
    own, winner = own_point(sweep.settings, sweep.space), ranking.winner
    default = next((trial for trial in ranking.rivals[1:] if trial.point == own), None)
    if default is None:
        return ""
    gain = 1 - 1 / (1 + ranking.excess(default))
    doubt = " Another seed can gain as much." if gain < CHANCE_GAIN else ""
    return (
        f" It validates {gain:.1%} better than the unchanged settings, and trained for "
        f"{winner.seconds:.0f} s against {default.seconds:.0f} s.{doubt}"
    )


def _for_train(sweep: Sweep, trial: Trial) -> Settings:
    """The trial's settings, free of the sweep's folder and of the machine that it ran on."""
    settings, recorded = sweep.trial_settings(trial), sweep.trial_folder(trial.number).settings()
    return replace(
        settings,
        train=replace(
            settings.train, batch_size=recorded.train.batch_size, epochs=recorded.train.epochs
        ),
        run=RunSettings(),
        wandb=replace(sweep.settings.wandb, name=None),
    )


def _publish_winner(sweep: Sweep, winner: Trial) -> dict[str, Any]:
    """Give the sweep's folder the winner's model, calibrated and tested, unless it has that."""
    folder, source = sweep.folder, sweep.trial_folder(winner.number)
    files.write(folder / "history.jsonl", files.read(source / "history.jsonl"))
    metrics: dict[str, Any] = folder.read_json("metrics.json") if folder.has("metrics.json") else {}
    if metrics.get("trial") == winner.number and folder.has(FILE_NAME) and folder.has(NODE_SCORES):
        return metrics
    log.info("Testing trial %d.", winner.number)
    files.remove(folder / "metrics.json")
    saved = SavedModel.load(source / FILE_NAME, sweep.trial_settings(winner).model.term_names)
    saved.model.to(Hardware.here("cpu" if sweep.settings.train.device == "cpu" else "auto").device)
    windows, ranks = sweep.objective.windows(), Ranks(device=saved.model.device)
    loader = saved.loader()
    saved = replace(saved, uncertainty=calibrate(saved.model, loader, windows, ranks))
    saved.save(folder / FILE_NAME)
    progress = Progress(
        len(winner.history), seconds=winner.seconds, best_epoch=winner.best["epoch"]
    )
    scores = score_run(
        folder, saved, windows, ranks, progress, sweep.settings.forecast.above, loader
    )
    metrics = {"trial": winner.number, **scores}
    folder.write_json("metrics.json", metrics)
    return metrics
