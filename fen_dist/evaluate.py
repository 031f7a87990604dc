"""Score the model of `run.dir` beside reference forecasts, and write its report.

It writes evaluation.json, report.html and, for a FEN, dynamics.nc. With no arguments it takes the
run that `python -m fen_dist.train` made.

Examples:
  python -m fen_dist.evaluate run.dir=runs/currents
  python -m fen_dist.evaluate run.dir=runs/currents evaluate.nodes=[500,1000,2500]
  python -m fen_dist.evaluate run.dir=runs/currents evaluate.horizon=60
  python -m fen_dist.evaluate 'evaluate.runs=[runs/tfen-*,runs/gwn-*]'
"""

import sys
from collections.abc import Sequence

from fen_dist.cli.arguments import read_arguments
from fen_dist.cli.command import run_command
from fen_dist.cli.locations import run_folder
from fen_dist.runs.folder import RunFolder


def evaluate(arguments: Sequence[str]) -> None:
    given = read_arguments(arguments)

    # Imported only now, so that --help and a mistyped key answer at once.
    from fen_dist.reporting.scores import experiment_tables
    from fen_dist.reporting.tables import print_table, print_verdict
    from fen_dist.runs.comparing import compare_runs, find_runs
    from fen_dist.runs.evaluating import evaluate_run
    from fen_dist.runs.report import page_url

    if runs := find_runs(given.settings.evaluate.runs):
        beside = RunFolder(runs[0].url.rpartition("/")[0])
        folder = run_folder(arguments) if given.settings.run.dir else beside
        tables, page = compare_runs(given, runs, folder), folder / "comparison.html"
    else:
        folder = run_folder(arguments)
        evaluation = evaluate_run(given, folder)
        tables, page = list(experiment_tables(evaluation).values()), page_url(folder)
        print_verdict(evaluation["forecast"])
    for table in tables:
        print_table(table.title, table.header, table.rows)
    print(f"{tables[-1].note}\nThe report is {page}")


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("evaluate", __doc__, ["run", "evaluate"], evaluate, arguments)


if __name__ == "__main__":
    sys.exit(main())
