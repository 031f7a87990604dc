"""Fit the statistics of the training split."""

import math

import numpy as np

from data_prep.convert.moments import Moments
from data_prep.io.errors import listing, require
from data_prep.records import Schema, Statistics, day_of_year


def fit(
    training: list[tuple[np.ndarray, Moments, Moments]],
    points: np.ndarray,
    schema: Schema,
    daily: list[str],
) -> Statistics:
    """Pool each training trajectory's times, moments by frame, and moments of its static inputs.

    `points` are their source nodes, as a model sees them.
    """
    times, by_frame, timeless = zip(*training, strict=True)
    frames = Moments.join(by_frame)
    mean, std = frames.pooled().mean_and_std()
    static = Moments.join(timeless).pooled().mean_and_std()
    names = [*schema.variables, *schema.forcing, *schema.static]
    empty = [n for n, value in zip(names, [*mean, *static[0]], strict=True) if np.isnan(value)]
    require(
        not empty,
        f"The training split has no value of {listing(empty, 30)}. Choose other fields with "
        "data.variables and data.inputs, or change data.split, data.select or data.region.",
    )
    count = len(schema.variables)
    steps = np.concatenate([np.diff(own) for own in times])
    centre = np.array([math.fsum(axis) / len(points) for axis in points.T])

    if schema.on_sphere:
        centre = np.zeros(3)
    daily_mean = daily_std = None
    if daily:
        days = day_of_year(np.concatenate(times), schema.calendar)
        daily_mean, daily_std = np.tile(mean[:count], (365, 1)), np.tile(std[:count], (365, 1))
        for name in (part for own in daily for part in schema.vectors.get(own, [own])):
            column = schema.variables.index(name)
            daily_mean[:, column], daily_std[:, column] = _by_day(frames, days, column)
    return Statistics(
        mean[:count], std[:count], *static, mean[count:], std[count:],
        time_step=float(np.median(steps)) if len(steps) else 1.0,
        centre=centre,
        radius=math.fsum(np.linalg.norm(points - centre, axis=1)) / len(points),
        daily_mean=daily_mean,
        daily_std=daily_std,
    )  # fmt: skip


def _by_day(frames: Moments, days: np.ndarray, column: int) -> list[np.ndarray]:
    """Days that training never saw are interpolated around the year."""
    seen = np.unique(days[frames.count[:, column] > 0])
    figures = np.array([frames[days == day].pooled().mean_and_std() for day in seen])[..., column]
    return [np.interp(np.arange(365), seen, figure, period=365) for figure in figures.T]
