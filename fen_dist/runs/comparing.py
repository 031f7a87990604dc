"""Several runs in one table. Runs that differ only in their seed share a row."""

import logging
from collections.abc import Sequence
from typing import Any

from data_prep.io import files
from data_prep.io.errors import require
from data_prep.io.roles import Role
from data_prep.io.urls import located
from fen_dist.config.settings import Given
from fen_dist.forecasting.model_file import FILE_NAME
from fen_dist.reporting.page import Section, Table, render_page
from fen_dist.reporting.scores import comparison_tables, experiments
from fen_dist.runs.evaluating import evaluate_run
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.paths import absolute
from fen_dist.runs.resuming import identity
from fen_dist.spreadsheet import to_csv

log = logging.getLogger(__name__)


def find_runs(patterns: Sequence[str]) -> list[RunFolder]:
    urls = []
    for pattern in patterns:
        url = absolute("evaluate.runs", pattern)
        filesystem, path = located(f"{url}/{FILE_NAME}")
        found = [path] if filesystem.exists(path) else sorted(filesystem.glob(path))
        require(found, f"evaluate.runs: there is no model in {pattern}. Name finished runs.")
        urls += [filesystem.unstrip_protocol(x).removeprefix("file://") for x in found]
    return [RunFolder(url.rpartition("/")[0]) for url in dict.fromkeys(urls)]


def compare_runs(given: Given, runs: list[RunFolder], output: RunFolder) -> list[Table]:
    """Evaluate each run, write `comparison.html` and `comparison.csv`, and return the tables."""
    groups: dict[str, list[dict[str, Any]]] = {}
    lines, first = [], None
    for label, run in zip(_labels(runs), runs, strict=True):
        log.info("Evaluating %s", run.url)
        evaluation = evaluate_run(given, run)
        windows = evaluation["data"], evaluation["forecast"]["horizon"]
        first = first or windows
        require(
            windows == first,
            f"{run.url} and {runs[0].url} differ in their data, mesh or train.horizon, so their "
            "scores cannot be compared. To score all on one mesh, set data.store and data.nodes.",
        )
        groups.setdefault(label, []).append(evaluation)
        for scores in experiments(evaluation):
            errors = {f"{name}_mae": scores[f"{name}_mae"] for name in scores["references"]}
            keys = ("nodes", "horizon", "windows", "mae", "nfe", "diverged")
            names = {"run": run.url, "group": label}
            lines.append(names | {key: scores[key] for key in keys} | errors)

    files.write(output / "comparison.csv", to_csv(lines))
    tables = comparison_tables(groups)
    summary = f"{len(runs)} runs, scored on the same windows of the {evaluation['split']} split."
    page = render_page("Comparison", summary, [Section("Scores", tables)])
    files.write(output / "comparison.html", page)
    return tables


def _labels(runs: list[RunFolder]) -> list[str]:
    """Each run's model, and the settings in which runs of that model differ."""
    roles = Role.RUN_IDENTITY | Role.LENGTH | Role.MESH
    described = [identity(run.settings(), roles) | {"train.seed": 0} for run in runs]
    labels = []
    for own in described:
        peers = [other for other in described if other["model.name"] == own["model.name"]]
        differing = [f"{k}={v}" for k, v in own.items() if any(x[k] != v for x in peers)]
        labels.append(" ".join([str(own["model.name"]), *differing]))
    return labels
