"""Which variables cannot be negative."""

import numpy as np
from scipy.stats import skew

from data_prep.records import Level, conversion
from fen_dist.scaling import Bounds

CONCENTRATIONS = ("kg m-3", "mol m-3", "m-3")
CROWDED = 2.5
"""Values crowd against zero if their mean is within this many standard deviations of it."""
SKEWED = 0.5
_FRAMES, _VALUES = 1000, 5_000_000


def bounds_by_rule(level: Level) -> Bounds:
    """Give a floor of zero to each variable that is never negative in training, if it is a
    concentration, or if it crowds against zero with a long upper tail and is no temperature."""
    schema, bounds = level.schema, Bounds()
    for name, unit, column in zip(schema.variables, schema.units, _sample(level).T, strict=True):
        values = column[~np.isnan(column)].astype(np.float64)
        if not values.size or values.min() < 0 or values.std() == 0 or _measures(unit, "K"):
            continue
        crowded = values.mean() < CROWDED * values.std() and skew(values) > SKEWED
        if crowded or any(_measures(unit, kind) for kind in CONCENTRATIONS):
            bounds[name] = [0.0, None]
    return bounds


def _measures(unit: str, kind: str) -> bool:
    return bool(unit) and conversion(unit, kind) is not None


def _sample(level: Level) -> np.ndarray:
    """Return (value, variable), from evenly spread training frames."""
    frames = [(t, i) for t in level.trajectories for i in t.splits["train"]]
    count = np.clip(_VALUES // np.prod(frames[0][0].values.shape[1:]), 2, _FRAMES)
    chosen = np.unique(np.linspace(0, len(frames) - 1, count).astype(int))
    return np.concatenate([t.values[i : i + 1][0] for t, i in (frames[k] for k in chosen)])
