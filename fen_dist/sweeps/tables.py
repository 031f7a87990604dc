"""A sweep's trials as rows: exact for `trials.csv`, rounded for people."""

import json
from typing import Any

from fen_dist.spreadsheet import to_csv
from fen_dist.sweeps.ranking import Ranking
from fen_dist.sweeps.search import own_point
from fen_dist.sweeps.space import Point, by_key
from fen_dist.sweeps.sweep import Sweep
from fen_dist.sweeps.trial import Trial

SCORES = ("val_mae", "val_loss", "val_diverged", "val_nfe", "nfe", "best_epoch", "on_front")


def trials_csv(sweep: Sweep, ranking: Ranking) -> str:
    rows = [
        {
            "trial": trial.number,
            "status": trial.status,
            **{key: _cell(value) for key, value in by_key(trial.point).items()},
            "nodes": sweep.nodes(trial),
            **dict(zip(SCORES, _scores(trial, ranking), strict=True)),
            "epochs": len(trial.history),
            "seconds": trial.seconds,
            "cause": trial.cause,
        }
        for trial in ranking.trials
    ]
    return to_csv(rows)


def overview(
    sweep: Sweep, ranking: Ranking, trials: list[Trial]
) -> tuple[list[str], list[list[str]]]:
    """A header and rows; a star marks the front."""
    header = ["trial", *map(label, sweep.space), "status", "trained"]
    header += ["val MAE", "loss", "NFE", "time"]
    rows = []
    for trial in trials:
        scores = ["", "", ""]
        if trial.has_model:
            best, excess = trial.best, ranking.excess(trial)
            scores = [f"{best['val_mae']:.4g}", f"{excess:+.1%}", f"{best['nfe']:.0f}"]
        number = f"{trial.number} *" if trial in ranking.front else str(trial.number)
        point = [shown(sweep, trial, name) for name in sweep.space]
        time = f"{trial.seconds:.1f} s" if trial.seconds < 10 else f"{trial.seconds:.0f} s"
        rows.append([number, *point, trial.status, str(len(trial.history)), *scores, time])
    return header, rows


def label(name: str) -> str:
    return " ".join(key.partition(".")[2] for key in name.split(","))


def shown(sweep: Sweep, trial: Trial, name: str) -> str:
    """A trial's value for one name of the space; for the mesh, the nodes that it really has."""
    value = sweep.nodes(trial) if name == "data.nodes" else trial.point[name]
    return "unset" if value is None else _rounded(value)


def describe_point(sweep: Sweep, point: Point) -> str:
    """Name what differs from the settings as they stand."""
    own = own_point(sweep.settings, sweep.space)
    changed = by_key({name: x for name, x in point.items() if repr(x) != repr(own[name])})
    return " ".join(f"{key}={_rounded(x)}" for key, x in changed.items()) or "no setting changed"


def _scores(trial: Trial, ranking: Ranking) -> list[Any]:
    if not trial.has_model:
        return [None] * len(SCORES)
    own = {"val_loss": ranking.loss[trial], "best_epoch": trial.best["epoch"]}
    values = trial.best | own | {"on_front": trial in ranking.front}
    return [values[key] for key in SCORES]


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _rounded(value: Any) -> str:
    if isinstance(value, str):
        return value
    return _cell(float(f"{value:.3g}") if isinstance(value, float) else value)
