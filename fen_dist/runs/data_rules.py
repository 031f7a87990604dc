"""The choices of `latent_fen` that follow from the training split: cycles, and a drifting level."""

import logging
import math
from dataclasses import replace

import numpy as np
import torch

from fen_dist.batch import Forecast, Inputs, TrainingSummary
from fen_dist.evaluation.calendar_references import LastCycle, calendar_cycles
from fen_dist.evaluation.references import Persistence, fitting_batches, fitting_sample
from fen_dist.evaluation.scoring import Score, score
from fen_dist.models.history import FEWEST_MEAN_CYCLES, TRAILING_STEPS, History
from fen_dist.models.settings import ModelSettings
from fen_dist.ranks import Ranks
from fen_dist.scaling import Scaling
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)

FEWEST_CYCLES = 2
DRIFT = 0.8
"""A level drifts if the trailing mean's error is below this share of the training mean's."""
SLOW = 0.15
"""So it does if a field stays within this share of its spread from its trailing mean. The spread
is then a fixed pattern's, in which the changes would be lost."""
LONGEST_CYCLE, LONGEST_FAST_CYCLE = 255, 8
FAST_CYCLE_GAIN = 0.99
"""A fast cycle counts if it brings persistence's error below this share."""
GLOBAL_STAGES = 6
"""On the globe, weather comes from further away than two stencils reach."""
_COMPARED_WINDOWS = 64


def with_data_rules(model: ModelSettings, train: Windows, scaling: Scaling) -> ModelSettings:
    """Fill in, and say, what is unset of the cycles and `drift`."""
    if model.memory_stages is None and scaling.on_sphere:
        model = replace(model, memory_stages=GLOBAL_STAGES)
    if model.cycles is None:
        found = calendar_cycles(train.level, FEWEST_CYCLES)
        model = replace(model, cycles=list(found.values()))
        if found:
            log.info("The model sees the time of %s (model.cycles).", " and of ".join(found))
    if model.mean_cycle is None:
        model = replace(model, mean_cycle=_fast_cycle(model, train, scaling))
        if model.mean_cycle:
            log.info(
                "A cycle of %d steps is too fast for the ODE, so its mean is added apart "
                "(model.mean_cycle).",
                model.mean_cycle,
            )
    if model.cycle_steps is None:
        steps = 0.0 if model.mean_cycle else _helpful_cycle(model, train, scaling)
        model = replace(model, cycle_steps=steps)
        if model.cycle_steps:
            log.info(
                "The change %g steps ago beats persistence, so the model reads it "
                "(model.cycle_steps).",
                model.cycle_steps,
            )
    if model.drift is None:
        names = _drifting(train, scaling)
        model = replace(model, drift=bool(names))
        if names:
            log.info(
                "The level of %s drifts, so the model follows trailing means (model.drift).",
                ", ".join(names),
            )
    return model


def summarise(train: Windows, scaling: Scaling) -> TrainingSummary:
    """Measure the observed values of evenly spread training windows."""
    features = len(scaling.mean)
    squares, counts = torch.zeros(2, 3, features, dtype=torch.float64)
    low, high = torch.zeros(2, features)
    for inputs, targets in fitting_batches(train, Loader(scaling, TRAILING_STEPS)):
        seen = targets.observed & ~inputs.fixed
        first_step = inputs.to_device(inputs.lead_times[:, 0])[inputs.window]
        departures = [
            (
                (targets.values[:1] - inputs.state) / first_step.sqrt(),
                seen[:1] & inputs.observed[-1],
            ),
            (targets.values - inputs.node_mean, seen),
            (targets.values - History(inputs).trailing_mean(), seen),
        ]
        for row, (departure, known) in enumerate(departures):
            squares[row] += (departure * known).square().sum(dim=(0, 2))
            counts[row] += known.sum(dim=(0, 2))
        low = low.minimum(targets.values.amin(dim=(0, 2)))
        high = high.maximum(targets.values.amax(dim=(0, 2)))
    change, from_training, from_trailing = (squares / counts.clamp(min=1)).sqrt().float()
    return TrainingSummary(change, from_training, from_trailing, low, high)


def _fast_cycle(model: ModelSettings, train: Windows, scaling: Scaling) -> int:
    exact = min(model.cycles or [0]) / scaling.time_step
    steps, context = round(exact), model.resolved().context
    most = min(LONGEST_FAST_CYCLE, (context - 1) // FEWEST_MEAN_CYCLES)
    if model.cycle_steps or not 2 <= steps <= most or abs(exact - steps) > 1e-3:
        return 0

    def with_cycle(inputs: Inputs) -> Forecast:
        cycle = History(inputs).mean_cycle(steps)
        course = cycle.about_mean(inputs, np.pad(inputs.lead_times, ((0, 0), (1, 0))))
        return Forecast(plain(inputs).values + course[1:] - course[0])

    plain, some = Persistence(scaling), fitting_sample(train, _COMPARED_WINDOWS)
    scores = score({"plain": plain, "cycle": with_cycle}, some, Loader(scaling, context), Ranks())
    return steps if _helps(scores, scaling, FAST_CYCLE_GAIN) else 0


def _helpful_cycle(model: ModelSettings, train: Windows, scaling: Scaling) -> float:
    steps = round(min(model.cycles or [0]) / scaling.time_step, 3)
    whole = train[train.starts[:, 1] >= steps]
    if not 2 <= steps <= min(LONGEST_CYCLE, (model.context or math.inf) - 1) or not len(whole):
        return 0.0
    plain = {"plain": Persistence(scaling)}
    rules = {"cycle": LastCycle(min(model.cycles or [])).change}
    some = fitting_sample(whole, _COMPARED_WINDOWS)
    scores = score(plain, some, Loader(scaling), Ranks(), rules=rules)
    return steps if _helps(scores, scaling) else 0.0


def _helps(scores: dict[str, Score], scaling: Scaling, share: float = 1.0) -> bool:
    """Whether the error with the cycle is below this share of the plain one."""
    errors = {name: np.nansum(x.errors.by_feature() / scaling.std) for name, x in scores.items()}
    return bool(errors["cycle"] < share * errors["plain"])


def _drifting(train: Windows, scaling: Scaling) -> list[str]:
    """Return the variables that drift. Between separate trajectories, levels differ anyway."""
    if not any(t.splits["train"] and t.splits["val"] for t in train.level.trajectories):
        return []
    summary = summarise(train, scaling)
    limit = (DRIFT * summary.from_training_mean).clamp(min=SLOW)
    drifts = (summary.from_trailing_mean < limit) & (summary.change > 0)
    return [name for name, own in zip(train.level.schema.variables, drifts, strict=True) if own]
