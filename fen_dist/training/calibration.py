"""Learn a trained model's errors: where they are large from training windows, their size and shape
from validation windows, and their patterns from both. The model itself does not change."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from data_prep.records import Mesh
from fen_dist.batch import Inputs
from fen_dist.evaluation.intervals import ratio_margin
from fen_dist.evaluation.scoring import solved_batches
from fen_dist.models.base import Model
from fen_dist.ranks import Ranks
from fen_dist.training.recipes import default_patch_nodes, patches_for
from fen_dist.uncertainty.calibrated import Uncertainty
from fen_dist.uncertainty.distribution import BAND, SCORES, ErrorShape
from fen_dist.uncertainty.network import SpreadNetwork
from fen_dist.uncertainty.patterns import ErrorPatterns, nearby_weights
from fen_dist.uncertainty.situation import Situation
from fen_dist.windows.fill import spread
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)

CELLS = {"train": 40_000, "val": 100_000, "few": 8_000}
WINDOWS = {"train": (16, 128), "val": (16, 256), "few": (4, 48)}
"""Windows are forecast until their meshes hold so many cells, within these limits."""
WIDE_PATCH, FEWEST_WIDE_PATCHES, LARGE_CELLS = 16, 8, 4_000_000
"""A wide patch is so many of training's. Its halo is wider, so its errors are nearly those of the
whole mesh. A mesh of more than so many wide patches is solved whole only for so many cells."""
FAR = 4
"""How errors grow past the horizon is measured on training windows so many times as long."""
MOST_ROWS = 500_000
"""Of each split. A row is one node at one step."""
MOST_STRETCH = 10.0
WIDENING = {1: 1.6, 5: 1.0}
"""By the horizons that the validation period covers. A short one shows a single kind of weather:
on short pieces of six public records, its errors gave 90% bands that held about 80%."""
MOST_PATTERNS, PATTERN_VALUES = 128, 2_000_000


@dataclass(frozen=True, eq=False)
class _Sample:
    """One window's forecast, at some of its nodes."""

    mesh: Mesh
    nodes: np.ndarray
    leads: np.ndarray
    situations: np.ndarray
    """(step, node, column)"""
    errors: np.ndarray
    """(step, node, feature): the truth less the forecast, standardised; NaN where unknown."""
    diverged: bool
    """Whether any window of its solve did."""


def calibrate(model: Model, loader: Loader, val: Windows, ranks: Ranks) -> Uncertainty:
    """Every rank must call it, and gets the same.

    The errors' size, shape and patterns always come from whole meshes.
    """
    log.debug("Calibrating the uncertainty")
    model.eval()
    wide = patches_for(model.settings, WIDE_PATCH * default_patch_nodes(model.settings, val))
    if wide and wide.count(val.trajectory(0).mesh) <= FEWEST_WIDE_PATCHES:
        wide = None

    def some(windows: Windows, kind: str) -> Windows:
        fewest = WINDOWS[kind][0]
        if wide and kind == "val":
            return windows.spaced(int(np.clip(LARGE_CELLS // windows.cells.mean(), 2, fewest)))
        if wide:
            return windows.patch_sample(wide, fewest)
        return windows.spaced(int(np.clip(CELLS[kind] // windows.cells.mean(), *WINDOWS[kind])))

    widening = widening_for(val)
    train, val = some(Windows.of_split(val.level, "train", val.horizon), "train"), some(val, "val")
    samples = partial(_samples, model, loader, ranks, val.horizon, bool(wide))
    checked, fitted = samples(val), samples(train)
    rows = (_joined([x.situations for x in fitted]), _joined([x.errors for x in fitted]))
    network = SpreadNetwork.fit(*(torch.from_numpy(x).flatten(0, 1) for x in rows))

    def standardised(samples: list[_Sample]) -> tuple[np.ndarray, list[np.ndarray]]:
        ratios = [x.errors / network(torch.from_numpy(x.situations)).numpy() for x in samples]
        factors = _mean_size(ratios)
        return factors, [x / factors[:, None] for x in ratios]

    factors, residuals = standardised(checked)
    shape = _shape(residuals, val)
    leads = np.mean([x.leads for x in checked], axis=0)
    # A short validation period holds few kinds of weather, so the training errors' patterns join.
    past = list(zip([*checked, *fitted], [*residuals, *standardised(fitted)[1]], strict=True))
    patterns = _patterns(past[: len(checked)] if wide else past, leads, shape, loader)
    without_past = np.ones_like(factors)
    if model.context > 1:
        few = some(val, "few")
        same = np.linspace(0, len(val) - 1, len(few)).round().astype(int)
        with_past = samples(few) if wide else [checked[i] for i in same]
        pair = samples(few, Inputs.without_past), with_past
        without_past = np.divide(*(standardised(own)[0] for own in pair)).clip(1)
    growth = np.full(len(loader.scaling.mean), 0.5)  # That of a random walk.
    # A model that diverges within the horizon would use up the solver's budget on longer windows.
    is_stable = not any(x.diverged for x in (*checked, *fitted))
    if is_stable and len(far := Windows.find(val.level, "train", FAR * val.horizon)):
        growth = _growth(standardised(samples(some(far, "few")))[0])
    factors = widening * factors
    return Uncertainty(
        model.settings, network, factors, without_past, growth, shape, patterns, bool(wide)
    )


@torch.no_grad()
def _samples(
    model: Model,
    loader: Loader,
    ranks: Ranks,
    horizon: int,
    local: bool,
    windows: Windows,
    change: Callable[[Inputs], Inputs] = lambda inputs: inputs,
) -> list[_Sample]:
    most, found = max(1, MOST_ROWS // (len(windows) * windows.horizon)), {}
    for batch in solved_batches({"model": lambda x: model(change(x))}, windows, loader, ranks):
        inputs, values = change(batch.inputs), batch.values["model"]
        situation = Situation(inputs, model.settings, horizon, local)
        known = batch.targets.observed & ~situation.certain
        errors = (batch.targets.values - values).where(known, torch.nan).mT
        nodes = [np.sort(np.random.default_rng(0).permutation(n)[:most]) for n in inputs.sizes]
        parts = (_at(nodes, inputs, rows) for rows in (situation.rows(values), iter(errors)))
        diverged = [bool(batch.counts["model"][1])] * len(nodes)
        for number, *sample in zip(
            batch.numbers, nodes, inputs.lead_times, *parts, diverged, strict=True
        ):
            found[number] = sample
        # The next solve needs the memory.
        del batch, inputs, values, situation, known, errors, parts
    found = {number: x for share in ranks.gather(found) for number, x in share.items()}
    meshes = (windows.trajectory(number).mesh for number in range(len(windows)))
    return [_Sample(mesh, *found[number]) for number, mesh in enumerate(meshes)]


def _at(nodes: list[np.ndarray], inputs: Inputs, steps: Iterator[Tensor]) -> list[np.ndarray]:
    """Return each window's (step, node, column) at its own `nodes`, from each step's rows."""
    firsts = np.cumsum([0, *inputs.sizes[:-1]])
    chosen = np.concatenate([own + first for own, first in zip(nodes, firsts, strict=True)])
    index = inputs.to_device(chosen, torch.int64)
    values = torch.stack([rows[index] for rows in steps]).float().cpu().numpy()
    return np.split(values, np.cumsum([len(own) for own in nodes[:-1]], dtype=int), axis=1)


def _joined(windows: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(windows, axis=1)


def _mean_size(windows: list[np.ndarray]) -> np.ndarray:
    """Return (step, feature). A step that was never observed takes the mean of the others."""
    sizes = np.ma.masked_invalid(np.abs(_joined(windows), dtype=np.float64)).mean(axis=1)
    return np.where(np.ma.getmaskarray(sizes), sizes.mean(axis=0).filled(1), sizes).clip(1e-12)


def widening_for(val: Windows) -> float:
    steps = (val.spans - 1 + val.horizon).sum()
    return float(np.interp(steps / val.horizon, list(WIDENING), list(WIDENING.values())))


def _shape(residuals: list[np.ndarray], val: Windows) -> ErrorShape:
    """Their median is kept only as far as it stands out from chance, since a bias seldom lasts."""
    columns = []
    for feature, own in enumerate(_joined(residuals).T):
        known = own[~np.isnan(own)].astype(np.float64)
        if not known.size:
            columns.append(SCORES * np.sqrt(np.pi / 2))
            continue
        above, below = (
            np.array([1 + np.count_nonzero(sign * x[..., feature] > 0) for x in residuals])
            for sign in (1, -1)
        )
        margin, odds = ratio_margin(above, below, val), abs(np.log(above.sum() / below.sum()))
        chance = 1 if margin is None or odds <= margin else (margin / odds) ** 2
        columns.append(_quantiles(known, (1 - chance) * np.median(known)))
    return ErrorShape(np.column_stack(columns))


def _quantiles(errors: np.ndarray, centre: float) -> np.ndarray:
    """Move their quantiles to `centre`, and stretch them until the 90% band holds 90% again."""
    median = np.median(errors)
    low, high = np.quantile(errors, BAND) - median
    reach = np.where(errors > centre, high, -low).clip(1e-9)
    stretch = np.quantile(abs(errors - centre) / reach, BAND[1] - BAND[0])
    return np.asarray(
        centre + min(stretch, MOST_STRETCH) * (np.quantile(errors, ndtr(SCORES)) - median)
    )


def _growth(factors: np.ndarray) -> np.ndarray:
    """Return the power of the lead time that fits `factors` (step, feature) past the horizon."""
    later = factors[len(factors) // FAR - 1 :]
    ages = np.log(1 + np.arange(len(later)) * FAR / len(factors))
    return np.asarray(ages @ np.log(later / later[0]) / (ages @ ages)).clip(0, 1)


def _patterns(
    past: list[tuple[_Sample, np.ndarray]], leads: np.ndarray, shape: ErrorShape, loader: Loader
) -> ErrorPatterns:
    """Carry evenly spread windows' normal scores to some nodes of the first one's mesh."""
    past = [past[i] for i in np.unique(np.linspace(0, len(past) - 1, MOST_PATTERNS).astype(int))]
    first, residuals = past[0]
    most = max(1, PATTERN_VALUES // (len(past) * residuals[:, 0].size))
    points = loader.scaled(first.mesh).points[
        np.random.default_rng(0).permutation(first.nodes)[:most]
    ]
    patterns = []
    for sample, own in past:
        mesh = loader.scaled(sample.mesh)
        scores = np.stack([shape.score(x, feature) for feature, x in enumerate(own.T)], axis=-1)
        if len(sample.nodes) == len(mesh.points):
            scores = spread(scores, mesh.neighbours)
        carried = nearby_weights(mesh.points[sample.nodes], points) @ np.nan_to_num(scores).reshape(
            len(scores), -1
        )
        patterns.append(carried.reshape(len(points), len(leads), -1).swapaxes(0, 1))
    return ErrorPatterns(points, leads, np.array(patterns, np.float16))
