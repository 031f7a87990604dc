"""Scores as tables, for the terminal and for the report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fen_dist.reporting.page import Table

Scores = Mapping[str, Any]
"""A split of `metrics.json`, or an experiment of `evaluation.json`."""

DIVERGED = "A window that diverged is scored as persistence."


def by_forecaster(name: str, scores: Scores) -> dict[str, Scores]:
    return {name: scores, **{k.replace("_", " "): x for k, x in scores["references"].items()}}


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def mae_table(title: str, name: str, columns: Mapping[str, Scores]) -> Table:
    """The model and its references, with a column for each set of windows."""
    results = [by_forecaster(name, scores) for scores in columns.values()]
    rows = [
        [label, *(_relative(x[label]["mae"], x["persistence"]["mae"]) for x in results)]
        for label in results[0]
    ]
    further = [_further_cells(scores) for scores in columns.values()]
    labels = dict.fromkeys(label for cells in further for label in cells)
    rows += [[label, *(cells.get(label, "-") for cells in further)] for label in labels]
    counts = {"windows": "windows", "nfe": "evaluations a window", "diverged": "diverged windows"}
    rows += [[label, *(f"{x[k]:,.0f}" for x in columns.values())] for k, label in counts.items()]
    diverged = any(scores["diverged"] for scores in columns.values())
    note = "In brackets: relative to persistence." + (f" {DIVERGED}" if diverged else "")
    return Table(title, ["", *columns], rows, note)


def _further_cells(scores: Scores) -> dict[str, str]:
    """The model's scores that only some runs have, by their rows' labels."""
    cells = {}
    if "source_mae" in scores:
        pair = scores["source_mae"], scores["source_persistence_mae"]
        cells["at all source points"] = _relative(*pair)
    if own := scores.get("held_out"):
        cells["at held-out stations"] = _relative(own["mae"], own["interpolated_persistence_mae"])
    if scores.get("coverage_90") is not None:
        cells["CRPS"] = _relative(scores["crps"], scores["persistence_mae"])
        cells["within the 90% band"] = f"{scores['coverage_90']:.1%}"
    return cells


def feature_table(name: str, scores: Scores, units: Sequence[str]) -> Table:
    results = by_forecaster(name, scores)
    rows = [
        [feature, unit, kind if kind == "bias" else kind.upper()]
        + [number(x[f"{kind}_by_feature"][feature]) for x in results.values()]
        for feature, unit in zip(scores["mae_by_feature"], units, strict=True)
        for kind in ("mae", "rmse", "bias")
    ]
    correlations = scores["anomaly_correlation_by_feature"].items()
    listed = ", ".join(f"{key} {'-' if x is None else format(x, '.2f')}" for key, x in correlations)
    note = f"Bias is the forecast less the truth. The model's anomaly correlation: {listed}."
    return Table("Error by variable", ["", "units", "", *results], rows, note)


def threshold_table(name: str, scores: Scores) -> Table:
    rows = [
        [f"{x['variable']} above {x['threshold']:g}"]
        + [f"{x[key]:,}" for key in ("events", "hits", "false_alarms")]
        + [number(brier) for brier in x["brier"].values()]
        for x in scores["thresholds"]
    ]
    note = (
        "Counted over all windows, steps and nodes. Hits and false alarms are forecasts of 50% or "
        "more. The last three columns are Brier scores, of which lower is better."
    )
    header = ["", "happened", "hits", "false alarms", name, "climatology", "persistence"]
    return Table("Thresholds", header, rows, note)


def experiment_tables(evaluation: Mapping[str, Any]) -> dict[str, Table]:
    """A table for each experiment that `evaluation.json` holds, under its key there."""
    name, own, split = evaluation["model"], evaluation["forecast"], evaluation["split"]
    title = f"MAE over {own['horizon']} steps, {split} split"
    tables = {"forecast": mae_table(title, name, {f"{own['nodes']:,} nodes": own})}
    if meshes := evaluation["meshes"]:
        columns = {f"{x['nodes']:,} nodes": x for x in meshes}
        tables["meshes"] = mae_table(f"{title}, on other meshes", name, columns)
    if longer := evaluation["extrapolation"]:
        title = f"MAE over {longer['horizon']} steps, {split} split"
        tables["extrapolation"] = mae_table(title, name, {f"{longer['nodes']:,} nodes": longer})
    return tables


def experiments(evaluation: Mapping[str, Any]) -> list[Scores]:
    """Each experiment of `evaluation.json`, once."""
    found = [evaluation["forecast"], *evaluation["meshes"], evaluation["extrapolation"]]
    return list({(x["nodes"], x["horizon"]): x for x in found if x}.values())


def comparison_tables(groups: Mapping[str, Sequence[Mapping[str, Any]]]) -> list[Table]:
    """A table for each experiment, with a row for each group of evaluations."""
    results = {label: [experiments(x) for x in runs] for label, runs in groups.items()}
    tables = []
    for index, first in enumerate(next(iter(results.values()))[0]):
        rows = []
        for label, runs in results.items():
            seeds = [run[index] for run in runs]
            errors = _spread([x["mae"] for x in seeds], ".4g")
            ratios = _spread([x["mae"] / (x["persistence_mae"] or np.nan) for x in seeds], ".3f")
            nfe, diverged = np.mean([x["nfe"] for x in seeds]), sum(x["diverged"] for x in seeds)
            size = f"{groups[label][0]['parameters']:,}"
            rows.append([label, str(len(seeds)), size, errors, ratios, f"{nfe:.0f}", str(diverged)])
        for label, x in list(by_forecaster("", first).items())[1:]:
            ratio = x["mae"] / (first["persistence_mae"] or np.nan)
            rows.append([label, "", "", number(x["mae"]), f"{ratio:.3f}", "", ""])
        table = Table(
            f"{first['horizon']} steps on {first['nodes']:,} nodes, {first['windows']} window(s)",
            ["", "runs", "parameters", "MAE", "relative", "evaluations", "diverged"],
            rows,
            f"Mean ± standard deviation over seeds; relative to persistence. {DIVERGED}",
        )
        tables.append(table)
    return tables


def _relative(mae: float | None, persistence: float | None) -> str:
    return (
        f"{mae:.4g} ({mae / persistence:.3f})" if persistence and mae is not None else number(mae)
    )


def _spread(values: Sequence[float], form: str) -> str:
    mean = format(np.mean(values), form)
    return f"{mean} ± {np.std(values, ddof=1):.2g}" if len(values) > 1 else mean


def closing_table(name: str, metrics: Mapping[str, Any]) -> Table:
    """The table of `metrics.json`."""
    splits = {split: metrics[split] for split in ("val", "test") if split in metrics}
    return mae_table(f"MAE over {metrics['horizon']} steps", name, splits)
