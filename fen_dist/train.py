"""Train a model and test the best one. With no arguments: the built-in demo.

It prepares the store if that is missing. The same command on the same `run.dir` resumes the run.

Examples:
  python -m fen_dist.train
  python -m fen_dist.train data.source=currents/ data.nodes=1000 run.dir=runs/currents
  python -m fen_dist.train agulhas debug data.source=globcurrent/
  python -m fen_dist.train train.init_from=runs/january run.dir=runs/february
  ray job submit -- python -m fen_dist.train data.store=/shared/a.zarr run.dir=/shared/run
"""

import sys
from collections.abc import Sequence
from typing import Any

from fen_dist.cli.command import run_command
from fen_dist.cli.locations import located_settings
from fen_dist.config.settings import Settings
from fen_dist.runs.folder import RunFolder


def train(arguments: Sequence[str]) -> dict[str, Any]:
    """Run the command, and return what it writes to `metrics.json`."""
    return train_and_report(located_settings(arguments))


def train_and_report(settings: Settings) -> dict[str, Any]:
    # Imported only now, so that --help and a mistyped key answer at once.
    from fen_dist.cli.launch import launch
    from fen_dist.reporting.tables import print_closing_table
    from fen_dist.reporting.wandb_log import require_key

    require_key(settings.wandb)
    metrics = launch(settings)
    print_closing_table(settings.model.name, metrics)
    if metrics["val"]["diverged"] or metrics["test"]["diverged"]:
        print(f"Some forecasts diverged.{settings.model.inflow_advice}")

    from fen_dist.runs.report import write_report

    write_report(RunFolder(str(settings.run.dir)), settings.model.term_names)
    print(f"The model, its scores and report.html are in {settings.run.dir}")
    return metrics


def main(arguments: Sequence[str] | None = None) -> int:
    sections = ["data", "dask", "model", "solver", "train", "run", "wandb"]
    return run_command("train", __doc__, sections, train, arguments)


if __name__ == "__main__":
    sys.exit(main())
