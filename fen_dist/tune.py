"""Search for the best settings with Ray Tune, and test the winner.

By default it varies the solver's tolerance, the model, the mesh and the epochs. Every trial is
scored on the mesh of `data.nodes`. The same command on the same `run.dir` resumes the sweep.

Examples:
  python -m fen_dist.tune tune.trials=6
  python -m fen_dist.tune agulhas data.source=globcurrent/ run.dir=runs/sweep
  python -m fen_dist.tune tune.search=grid 'tune.space.model.width=[32,64]' train.workers=2
  ray job submit -- python -m fen_dist.tune space.yaml data.store=/shared/a.zarr run.dir=/shared/s
  python -m fen_dist.train runs/sweep/best.yaml train.epochs=30
"""

import sys
from collections.abc import Sequence
from typing import Any

from fen_dist.cli.command import run_command
from fen_dist.cli.locations import located_settings
from fen_dist.sweeps.space import read_space


def tune(arguments: Sequence[str]) -> dict[str, Any]:
    """Run the command, and return the winner's scores, as in `metrics.json`."""
    settings = located_settings(arguments, sweep=True)
    read_space(settings, settings.tune.space)

    # Imported only now, so that --help and a bad key or search space answer at once.
    from data_prep.io.lock import exclusive
    from fen_dist.reporting.wandb_log import require_key
    from fen_dist.sweeps.results import conclude
    from fen_dist.sweeps.sweep import open_sweep
    from fen_dist.sweeps.trial_queue import TrialQueue

    require_key(settings.wandb)
    with exclusive(str(settings.run.dir)):
        trial_queue = TrialQueue(open_sweep(settings))
        if not trial_queue.exhausted:
            from fen_dist.distributed.ray_tune import run_trials

            run_trials(trial_queue)
        return conclude(trial_queue.sweep)


def main(arguments: Sequence[str] | None = None) -> int:
    sections = ["tune", "data", "dask", "model", "solver", "train", "run", "wandb"]
    return run_command("tune", __doc__, sections, tune, arguments)


if __name__ == "__main__":
    sys.exit(main())
