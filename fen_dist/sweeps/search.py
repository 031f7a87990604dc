"""Which point to try next. It follows from the trials so far, so a search has no state to save."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from data_prep.io.roles import ANY_ROLE
from fen_dist.config.keys import flatten
from fen_dist.config.settings import Settings
from fen_dist.runs.resuming import identity
from fen_dist.sweeps.screening import Screening
from fen_dist.sweeps.space import Point, Range, Space, size
from fen_dist.sweeps.trial import Loss, Trial

RANDOM_TRIALS = 5
"""Optuna's own ten would leave a sweep of twelve almost nothing to learn from."""
GUIDED_ATTEMPTS = 10
KEYS_CHANGED_AT_FIRST = 2


def next_point(settings: Settings, space: Space, trials: Sequence[Trial], loss: Loss) -> Point:
    """A point that no trial has had, of which there must be one: a repeat would train the same."""
    assert len(trials) < size(space)
    tried = {repr([trial.point[name] for name in space]) for trial in trials}
    return next(
        point
        for point in _candidates(settings, space, trials, loss)
        if repr(list(point.values())) not in tried
    )


def own_point(settings: Settings, space: Space) -> Point:
    """Return the values that the searched keys have outside the space."""
    written, resolved, point = flatten(settings), identity(settings, ANY_ROLE), {}
    for name, values in space.items():
        key = name.partition(",")[0]
        point[name] = written[key] if _holds(values, written[key]) else resolved[key]
    return point


def screening_of(settings: Settings, space: Space) -> Screening | None:
    if settings.tune.search != "optuna":
        return None
    return Screening.of(space, own_point(settings, space), settings.tune.budget)


def _candidates(
    settings: Settings, space: Space, trials: Sequence[Trial], loss: Loss
) -> Iterator[Point]:
    if settings.tune.search == "grid":
        lists = [values for values in space.values() if isinstance(values, list)]
        yield from (dict(zip(space, values, strict=True)) for values in product(*lists))
        return

    # The settings as they stand go first: they are what the sweep has to beat.
    point = own_point(settings, space)
    if within := all(_holds(space[name], value) for name, value in point.items()):
        yield point
    if screening := screening_of(settings, space):
        yield from screening.points(trials, loss)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = int(np.random.SeedSequence([settings.tune.seed, len(trials)]).generate_state(1)[0])
    distributions = {name: _distribution(values) for name, values in space.items()}

    def ask(study: optuna.Study) -> Point:
        drawn = study.ask(distributions).params
        return {n: x[drawn[n]] if isinstance(x, list) else drawn[n] for n, x in space.items()}

    if settings.tune.search == "optuna":
        if within and len(trials) < RANDOM_TRIALS:
            # Good settings are seldom beaten by a point that differs from them in every key.
            study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
            for _ in range(GUIDED_ATTEMPTS):
                yield point | _least_tried(ask(study), point, trials)
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        study = optuna.create_study(sampler=sampler, direction="minimize")
        study.add_trials(_told(trial, space, distributions, loss) for trial in trials)
        yield from (ask(study) for _ in range(GUIDED_ATTEMPTS))
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    while True:
        yield ask(study)


def _least_tried(drawn: Point, own: Point, trials: Sequence[Trial]) -> Point:
    """Return a few of the drawn values that are not `own`, of the keys that have varied least."""
    new = [name for name in drawn if drawn[name] != own[name]]
    new.sort(key=lambda name: sum(trial.point[name] != own[name] for trial in trials))
    return {name: drawn[name] for name in new[:KEYS_CHANGED_AT_FIRST]}


def _holds(values: list[Any] | Range, value: Any) -> bool:
    if isinstance(values, Range):
        return type(value) is type(values.low) and values.low <= value <= values.high
    return repr(value) in map(repr, values)


def _distribution(values: list[Any] | Range) -> BaseDistribution:
    if isinstance(values, list):
        # By position, since Optuna takes no list as a value.
        return CategoricalDistribution(range(len(values)))
    if isinstance(values.low, int):
        return IntDistribution(values.low, int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)


def _told(
    trial: Trial, space: Space, distributions: dict[str, BaseDistribution], loss: Loss
) -> FrozenTrial:
    """TPE ranks finished trials first, then the pruned by how far they got."""
    state, value, steps = TrialState.FAIL, None, {}
    if trial.status == "unfinished":
        state = TrialState.RUNNING
    elif trial.status == "diverged" or (trial.has_model and trial.best["val_diverged"]):
        state, steps = TrialState.PRUNED, {0: math.inf}
    elif trial.status == "stopped":
        state, steps = TrialState.PRUNED, {len(trial.history): loss(trial.best)}
    elif trial.status == "finished":
        state, value = TrialState.COMPLETE, loss(trial.best)
    params = {
        name: values.index(trial.point[name]) if isinstance(values, list) else trial.point[name]
        for name, values in space.items()
    }
    return optuna.trial.create_trial(
        state=state,
        value=value,
        params=params,
        distributions=distributions,
        intermediate_values=steps,
    )
