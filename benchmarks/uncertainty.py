"""Measure the default model's bands, probabilities, members and hindcasts, for results.md.

    python -m benchmarks.uncertainty --stores FOLDER [bands] [operations] [short] [--sets ...]

It takes the arguments of `benchmarks.defaults`, and shares its runs.
"""

import json
import time

import numpy as np
import torch

import data_prep
import fen_dist
from benchmarks.defaults import ONE_THREAD, SEEDS, coverage, default_run, level_of, main, spread
from benchmarks.pages import table
from benchmarks.training import kept
from data_prep.store import StoredSources
from fen_dist.cli.arguments import read_arguments
from fen_dist.evaluation.probabilities import LEVELS
from fen_dist.ranks import Ranks
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.plan import prepare_level
from fen_dist.training.calibration import calibrate, widening_for
from fen_dist.windows.order import CELLS_IN_A_SOLVE, micro_batches
from fen_dist.windows.splits import Windows

SETS = ["agulhas", "pm10", "molene"]
MEMBERS, FAR, STARTS = 40, 40, 100
SHORT_FRAMES, SHORT_PIECES, SHORT_NODES = (75, 140), 4, 150


def timed(function, *arguments, **options):
    began = time.process_time()
    function(*arguments, **options)
    return time.process_time() - began


def hindcast(forecaster, level, split, suffix="", **options):
    """Return a split's forecasts (..., start, step, node, feature), and their truth."""
    cube = forecaster.forecast(level, starts=split, quantiles=[], **options)
    starts = Windows.of_split(level, split, forecaster.saved.horizon).starts[:, 1]
    truth = level.trajectories[0].values[:][
        starts[:, None] + 1 + np.arange(forecaster.saved.horizon)
    ]
    return np.stack([cube[name + suffix] for name in level.schema.variables], axis=-1), truth


def crps_of_validation_errors(forecaster, level, split):
    """Add each step's and variable's quantiles of the validation errors to the point forecast."""
    (past, past_truth), (values, truth) = (hindcast(forecaster, level, x) for x in ("val", split))
    quantiles, pinball = np.nanquantile(past_truth - past, LEVELS, axis=(0, 2), keepdims=True), 0
    for share, own in zip(LEVELS, quantiles, strict=True):
        excess = truth - (values + own).clip(*forecaster.saved.scaling.bounds)
        pinball += np.nanmean(excess * (share - (excess < 0)), axis=(0, 1, 2)).sum()
    return 2 * pinball / len(LEVELS)


def spread_over_error(forecaster, level, split):
    """Of the mean over the nodes that have a reading; the mean over the variables."""
    members, truth = hindcast(forecaster, level, split, "_members", members=MEMBERS)
    seen = ~np.isnan(truth)
    count = np.where(seen.any(axis=2), seen.sum(axis=2), np.nan)
    members, truth = (np.where(seen, x, 0).sum(axis=-2) / count for x in (members, truth))
    variance = np.nanmean(members.var(axis=0, ddof=1), axis=(0, 1)) * (1 + 1 / MEMBERS)
    return np.sqrt(variance / np.nanmean((members.mean(axis=0) - truth) ** 2, axis=(0, 1))).mean()


def band_figures(run, level, split="test"):
    forecaster, metrics = fen_dist.load(run), json.loads((run / "metrics.json").read_text())
    saved, own = forecaster.saved, metrics[split]
    val = Windows.of_split(level, "val", saved.horizon)
    return {
        "coverage": own["coverage_90"],
        "by_step": own["coverage_90_by_step"],
        "over_mae": own["crps"] / own["mae"],
        "over_plain": own["crps"] / crps_of_validation_errors(forecaster, level, split),
        "members": float(spread_over_error(forecaster, level, split)),
        "far": forecaster.evaluate(split=split, horizon=FAR, windows=24)["coverage_90_by_step"][-1],
        "cost": timed(calibrate, saved.model, saved.loader(), val, Ranks()) / metrics["seconds"],
    }


def bands(options):
    rows = []
    for name in options.sets:
        runs = [default_run(options, name, seed)[0] for seed in SEEDS]
        found = [
            kept(run / "bands.json", band_figures, run, level_of(options, name)) for run in runs
        ]
        each = {key: np.array([own[key] for own in found]) for key in found[0]}
        rows.append(
            [
                f"`{name}`",
                f"{each['coverage'].min():.1%} to {each['coverage'].max():.1%}",
                f"{each['by_step'].min():.0%} to {each['by_step'].max():.0%}",
                f"{each['far'].mean():.0%}",
                *(spread(each[key]) for key in ("over_mae", "over_plain", "members")),
                f"{each['cost'][-1]:.0%}",
            ]
        )
    header = ["", "In the 90% band", "At each lead", f"At step {FAR}", "CRPS over MAE"]
    header += [
        "CRPS over that of validation errors",
        "Area mean: spread over error",
        "Added training time",
    ]
    return [table(header, rows)]


def source_by_lead(run, level):
    """Return the MAE on the source grid over persistence's, at each lead."""
    forecaster = fen_dist.load(run)
    cube, steps = forecaster.forecast(level, starts="test", at="source"), forecaster.saved.horizon
    starts = Windows.of_split(level, "test", steps).starts[:, 1]
    frames = StoredSources(level).values(0, slice(None))[starts[:, None] + np.arange(steps + 1)]
    values = np.stack([cube[name] for name in level.schema.variables], -1).reshape(
        frames[:, 1:].shape
    )
    own, same = (
        np.nanmean(abs(x - frames[:, 1:]), axis=(0, 2, 3)) for x in (values, frames[:, :1])
    )
    return (own / same).tolist()


@torch.no_grad()
def hindcast_cost(run, level):
    """Return the seconds of a hindcast with its file, and those of its batched solves alone."""
    forecaster, record = fen_dist.load(run), level.trajectories[0]
    saved, starts = (
        forecaster.saved,
        list(range(len(record.times) - 20 - STARTS, len(record.times) - 20)),
    )
    loader, cells = saved.loader(), np.full(STARTS, len(record.mesh.cells))
    batches = [
        loader.inputs([loader.window(record, starts[i], saved.horizon) for i in batch])
        for batch in micro_batches(cells, CELLS_IN_A_SOLVE["cpu"])
    ]
    saved.model(batches[0])
    forecaster.write(forecaster.forecast(), run / "hindcast.nc")  # The libraries are imported.
    whole = timed(lambda: forecaster.write(forecaster.forecast(starts=starts), run / "hindcast.nc"))
    return whole, sum(timed(saved.model, inputs) for inputs in batches)


def operations(options):
    air, held = level_of(options, "pm10"), ["data.hold_out=0.15", "forecast.above.pm10=[50]"]
    briers = []
    for run in (default_run(options, "pm10", seed)[0] for seed in SEEDS):
        (event,) = fen_dist.load(run).evaluate(air, above={"pm10": [50]})["thresholds"]
        briers.append(event["brier_by_step"])
    rows = [
        [label, *(f"{1000 * max(x[name][day] for x in briers):.1f}" for day in range(4))]
        for name, label in {
            "model": "`latent_fen`, the worst seed",
            "climatology": "Climatology",
            "persistence": "Persistence",
        }.items()
    ]
    run = default_run(options, "pm10", 0, *held)[0]
    apart = json.loads((run / "metrics.json").read_text())["test"]["held_out"]
    blind = apart["mae"] / apart["interpolated_persistence_mae"]
    run = default_run(options, "agulhas", 0, "data.nodes=250")[0]
    leads = source_by_lead(run, level_of(options, "agulhas", "data.nodes=250"))
    costs = {x: hindcast_cost(default_run(options, x, 0)[0], level_of(options, x)) for x in SETS}
    return [
        table(
            [
                "PM10 above 50 µg/m³: Brier score, in thousandths",
                *(f"Day {day + 1}" for day in range(4)),
            ],
            rows,
        ),
        f"At {len(apart['stations'])} PM10 stations that training never saw, and whose readings "
        f"the forecast does not get, its MAE is {blind:.3f} of interpolated persistence's.",
        "On `agulhas` with 250 nodes, the MAE on the source grid over persistence's is, from day "
        f"1 to 10: {', '.join(f'{x:.2f}' for x in leads)}.",
        f"A hindcast of {STARTS} starts from Python, with its quantiles and its NetCDF file, takes "
        + ", ".join(
            f"{a:.1f} s on `{x}` ({a / b:.1f} times its solves)" for x, (a, b) in costs.items()
        )
        + ".",
    ]


def short_run(options, name, frames, piece):
    """Train on a piece of the training split, and on some of its nodes, as on a whole record."""
    run = options.runs / f"{name}-{frames}-frames-{piece}"
    if not (run / "metrics.json").exists():
        record = level_of(options, name).trajectories[0]
        first = (len(record.splits["train"]) - frames) * (piece + 1) // (SHORT_PIECES + 1)
        values = record.values[first : first + frames]
        nodes = np.flatnonzero(np.isnan(values).mean(axis=(0, 2)) < 0.3)
        nodes = np.random.default_rng(piece).permutation(nodes)[:SHORT_NODES]
        fields = {f"u{k}": own for k, own in enumerate(np.moveaxis(values[:, nodes], -1, 0))}
        data = data_prep.to_dataset(record.mesh.points[nodes], fields)
        section = read_arguments(ONE_THREAD).section
        fen_dist.fit(data, run, train=section("train"), wandb=section("wandb"))
    return run


def coverage_without_widening(run):
    forecaster, level = fen_dist.load(run), prepare_level(RunFolder(run).settings())
    saved = forecaster.saved
    saved.uncertainty.factors[:] /= widening_for(Windows.of_split(level, "val", saved.horizon))
    return forecaster.evaluate()["coverage_90"]


def short(options):
    rows, every_run = [], []
    for name in options.sets:
        rows.append([f"`{name}`"])
        for frames in SHORT_FRAMES:
            runs = [short_run(options, name, frames, piece) for piece in range(SHORT_PIECES)]
            held = [coverage(run) for run in runs]
            rows[-1].append(f"{np.mean(held):.0%} ({min(held):.0%} to {max(held):.0%})")
            every_run += runs
    widened, plain = (
        np.mean([measure(run) for run in every_run])
        for measure in (coverage, coverage_without_widening)
    )
    return [
        table(["In the 90% band", *(f"{frames} frames" for frames in SHORT_FRAMES)], rows),
        f"On average these bands hold {widened:.0%}, and without the widening {plain:.0%}.",
    ]


if __name__ == "__main__":
    main(__doc__, [bands, operations, short], SETS)
