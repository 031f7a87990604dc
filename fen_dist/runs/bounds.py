"""Which variables cannot be negative."""

import numpy as np
from scipy.stats import skew

from data_prep.records import Level, conversion
from fen_dist.scaling import Bounds
from fen_dist.windows.sample import training_sample

CONCENTRATIONS = ("kg m-3", "mol m-3", "m-3")
CROWDED = 2.5
"""Values crowd against zero if their mean is within this many standard deviations of it."""
SKEWED = 0.5


def bounds_by_rule(level: Level) -> Bounds:
    """Give a floor of zero to each variable that is never negative in training, if it is a
    concentration, or if it crowds against zero with a long upper tail and is no temperature."""
    schema, bounds = level.schema, Bounds()
    sample = np.concatenate(training_sample(level.trajectories)[1])
    for name, unit, column in zip(schema.variables, schema.units, sample.T, strict=True):
        values = column[~np.isnan(column)].astype(np.float64)
        if not values.size or values.min() < 0 or values.std() == 0 or _measures(unit, "K"):
            continue
        crowded = values.mean() < CROWDED * values.std() and skew(values) > SKEWED
        if crowded or any(_measures(unit, kind) for kind in CONCENTRATIONS):
            bounds[name] = [0.0, None]
    return bounds


def _measures(unit: str, kind: str) -> bool:
    return bool(unit) and conversion(unit, kind) is not None
