"""What the scores say, in plain words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fen_dist.windows.splits import Windows

REFERENCES = {
    "persistence": "persistence",
    "damped_persistence": "damped persistence",
    "climatology": "climatology",
    "last_cycle": "the same time in the last cycle",
    "last_cycle_change": "the start plus the last cycle's change",
    "least_squares": "least squares",
}
IN_A_DAY = {"days": 1, "hours": 24, "minutes": 24 * 60, "seconds": 24 * 3600}
_PERIODS = {"train": "training", "val": "validation", "test": "test"}


def lead_times(windows: Windows) -> dict[str, Any]:
    """Return each step's median lead time, in a unit that suits it."""
    level, some = windows.level, windows.spaced(101).starts
    times = np.array([level.trajectories[n].times[i : i + 1 + windows.horizon] for n, i in some])
    leads, unit = np.median(times[:, 1:] - times[:, :1], axis=0), level.schema.time_units
    if level.schema.calendar:
        unit = next(
            (name for name, count in IN_A_DAY.items() if leads[0] * count > 0.99), "seconds"
        )
        leads = leads * IN_A_DAY[unit]
    return {"lead_times": [float(f"{lead:.6g}") for lead in leads], "lead_unit": unit}


def verdict(scores: Mapping[str, Any], split: str) -> str:
    """Set the model against the best reference, and say how often its band held."""
    period, best = _PERIODS[split], scores["best_reference_mae"]
    reference = f"the best simple forecast, {REFERENCES[scores['best_reference']]}"
    leads, unit = scores["lead_times"], scores["lead_unit"]
    span = f"{leads[-1]:g} {unit}" if unit else f"{len(leads)} steps"
    interval = scores["relative_mae_interval"]
    if not best:
        text = f"In the {period} period {reference}, is exact, so the model can gain nothing."
    elif interval is None:
        text = (
            f"The {period} period is too short to tell whether the model beats {reference}. On "
            f"{scores['windows']} window(s), its error is {_side(scores['mae'] / best)} that one's."
        )
    else:
        low, high = interval
        relation = "beats" if high < 1 else "loses to" if low > 1 else "cannot be told apart from"
        text = (
            f"The model {relation} {reference}. In the {period} period, up to {span} ahead, its "
            f"error is {_side(scores['mae'] / best)} that forecast's (90% interval: from "
            f"{_side(low)} to {_side(high)})."
        )
    if scores.get("coverage_90") is not None:
        text += f" Its 90% band held {scores['coverage_90']:.0%} of the values."
    if scores["diverged"]:
        text += f" {scores['diverged']} of its {scores['windows']} forecasts diverged."
    return text


def _side(ratio: float) -> str:
    if ratio >= 2:
        return f"{ratio:,.1f} times"
    return f"{abs(1 - ratio):.0%} {'below' if ratio <= 1 else 'above'}"
