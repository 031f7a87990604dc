"""What a default sweep gains over the default settings, and how well early ranks foretell the end.

    python -m benchmarks.sweep_gain gain STORE RUN_DIR    12 trials; the winner against trial 0
    python -m benchmarks.sweep_gain ranks STORE RUN_DIR   a grid, with no trial stopped

Further arguments are settings.
"""

import math
import subprocess
import sys
import time

from scipy.stats import spearmanr

from data_prep.io.lock import exclusive
from fen_dist.cli.locations import located_settings
from fen_dist.evaluation.scoring import score
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.ranks import Ranks
from fen_dist.sweeps.early_stopping import FIRST_COMPARISON, standing
from fen_dist.sweeps.ranking import Ranking
from fen_dist.sweeps.sweep import open_sweep
from fen_dist.training.selection import best_record
from fen_dist.windows.splits import Windows

GRID = [
    *("tune.search=grid", "tune.scheduler=none", "tune.space.data.nodes=[500,1000]"),
    *("tune.space.model.width=[48,96]", "tune.space.model.dropout=[0.05,0.4]"),
]


def swept(arguments):
    began = time.monotonic()
    subprocess.run([sys.executable, "-m", "fen_dist.tune", *arguments], check=True)
    print(f"\nThe sweep took {time.monotonic() - began:.0f} s.")
    settings = located_settings(arguments, sweep=True)
    with exclusive(settings.run.dir):
        return open_sweep(settings)


def gain(arguments):
    sweep = swept(arguments)
    trials, val = sweep.trials(), sweep.objective.windows()
    ranking, test = (
        Ranking(trials, sweep.objective.loss),
        Windows.of_split(val.level, "test", val.horizon),
    )

    def figures(trial):
        saved = SavedModel.load(sweep.trial_folder(trial.number).url)
        found = score({"": saved.model.eval()}, test, saved.loader(), Ranks())[""]
        return {"validation": ranking.loss[trial], "test": found.errors.mae, "time": trial.seconds}

    default = figures(trials[0])
    for name, trial in {"winner": ranking.winner, "cheapest": ranking.cheapest_near_best}.items():
        ratios = (f"{key} {x / default[key]:.3f}" for key, x in figures(trial).items())
        print(f"The {name}, trial {trial.number}, over the defaults:", ", ".join(ratios))


def ranks(arguments):
    sweep = swept([*GRID, *arguments])

    trials, loss = sweep.trials(), sweep.objective.loss
    final = [loss(trial.best) for trial in trials]
    for share in (0.25, FIRST_COMPARISON, 0.5):
        so_far, foretold = [], []
        for trial in trials:
            epochs = sweep.trial_folder(trial.number).settings().train.epochs
            early = trial.history[: math.ceil(share * epochs)]
            so_far.append(loss(best_record(early)))
            foretold.append(standing(sweep, trial.number, early)["loss"])
        asha, plain = (spearmanr(own, final).statistic for own in (foretold, so_far))
        print(
            f"Spearman at {share:.0%}: {asha:.2f} for ASHA's ranks, {plain:.2f} by the loss so far"
        )


if __name__ == "__main__":
    what, store, folder, *settings = sys.argv[1:]
    {"gain": gain, "ranks": ranks}[what]([f"data.store={store}", f"run.dir={folder}", *settings])
