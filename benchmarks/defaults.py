"""Measure what the default settings give on public data, and rewrite those parts of the docs.

    python -m benchmarks.defaults --stores FOLDER [scores] [far] [ablation] [--sets agulhas ...]

FOLDER holds a NAME.zarr for each set, prepared as docs/datasets.md says; demo.zarr is the preset's.
Finished runs are kept. So several processes can share the work by `--sets`, and a last call for
all sets writes the tables.
"""

import argparse
import json
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import data_prep
import fen_dist
from benchmarks.pages import rewrite, table
from benchmarks.results import velocity_scores
from benchmarks.training import kept, trained
from data_prep.convert import pipeline
from data_prep.settings import DataSettings
from fen_dist.cli.launch import launch
from fen_dist.cli.locations import located_settings
from fen_dist.evaluation.references import Persistence
from fen_dist.evaluation.scoring import score
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.ranks import Ranks
from fen_dist.windows.splits import Windows

SETS = ["agulhas", "muroto", "molene", "pm10", "demo", "storm", "hadcm3", "heat", "sandiego"]
SEEDS = range(3)
SHORT = ["train.max_time=20", "train.val_windows=12"]
ONE_THREAD = ["train.worker_cpus=1", "train.device=cpu", "wandb.mode=disabled"]
REFERENCES = [
    "damped_persistence",
    "climatology",
    "last_cycle",
    "last_cycle_change",
    "least_squares",
]
FAR_STEPS = 1000
# The wave vector, in radians a node, and the radians a frame.
WAVES = [((0.3, 0.0), 0.15), ((0.2, 0.2), 0.3), ((-0.1, 0.4), 0.4), ((-0.5, -0.2), 0.25)]
# Each row's settings, and the sets that it is tried on.
GENERAL = ("agulhas", "molene", "demo")
ABLATION = {
    "The defaults": ([], (*GENERAL, "muroto")),
    "One frame of context": (["model.context=1"], GENERAL),
    "One hidden field": (["model.hidden_fields=1"], GENERAL),
    "One memory stage": (["model.memory_stages=1"], GENERAL),
    "No transport": (["model.terms=[source]"], GENERAL),
    "Adam": (["train.optimiser=adam"], GENERAL),
    "No dropout": (["model.dropout=0"], (*GENERAL, "muroto")),
    "No averaging": (["train.averaging=0"], (*GENERAL, "muroto")),
    "No smoothness": (["model.smoothness=0"], GENERAL),
    "No long windows": (["train.long_horizon=0"], GENERAL),
    "No last cycle": (["model.cycle_steps=0"], ("molene",)),
    "No phase": (["model.cycles=[]", "model.cycle_steps=24"], ("molene",)),
    "No drift": (["model.drift=false"], ("muroto",)),
    "`flux_fen`": (["model.name=flux_fen"], (*GENERAL, "muroto")),
}


def data_of(options, name):
    return [
        *(["demo"] if name == "demo" else []),
        f"data.store={options.stores}/{name}.zarr",
    ]


def level_of(options, name, *nodes):
    return pipeline.prepare(located_settings([*data_of(options, name), *nodes]).data)


def relative(saved, windows):
    """Return the MAE over persistence's. A window that diverges is an error of the benchmark."""
    forecasters = {"own": saved.model, "persistence": Persistence(saved.scaling)}
    own, reference = score(forecasters, windows, saved.loader(), Ranks()).values()
    assert not own.diverged
    return own.errors.mae / reference.errors.mae


def evaluations(run):
    """Return those of a training window in the first and in the last epoch."""
    epochs = [json.loads(line) for line in (run / "history.jsonl").read_text().splitlines()]
    return epochs[0]["nfe"], epochs[-1]["nfe"]


def coverage(run):
    return json.loads((run / "metrics.json").read_text())["test"]["coverage_90"]


def default_run(options, name, seed, *changes):
    """Train as a user does, but on one thread; return the run's folder and its figures."""
    run = options.runs / "-".join([name, str(seed), *changes])

    def measure():
        given = [*data_of(options, name), *changes, f"run.dir={run}", f"train.seed={seed}"]
        began = time.perf_counter()
        settings = located_settings([*given, *ONE_THREAD])
        test = launch(settings)["test"]
        assert not test["diverged"]
        found = {"mae": test["mae"] / test["persistence_mae"]}
        return found | {"seconds": time.perf_counter() - began}

    return run, kept(run / "benchmark.json", measure)


def references(options, name, run):
    """Return the references' test MAE, and how much a tolerance of 1e-6 changes the model's."""
    scores, saved = (
        json.loads((run / "metrics.json").read_text())["test"],
        SavedModel.load(str(run)),
    )
    found = {key: x["mae"] / scores["persistence_mae"] for key, x in scores["references"].items()}
    windows = Windows.of_split(level_of(options, name), "test", saved.horizon)
    saved.model.solver = replace(saved.model.solver, eval_tolerance=1e-6)
    exact = relative(saved, windows) * scores["persistence_mae"]
    return found | {"windows": len(windows), "tolerance": abs(scores["mae"] / exact - 1)}


def other_conditions(options, run):
    """Return an agulhas model's test MAE on half and on all sea points, and over 60 steps."""
    saved = SavedModel.load(str(run))
    return [
        relative(
            saved,
            Windows.of_split(level_of(options, "agulhas", f"data.nodes={nodes}"), "test", horizon),
        )
        for nodes, horizon in ((0.5, 10), (1.0, 10), (1000, 60))
    ]


def spread(values):
    values = list(values)
    return f"{statistics.mean(values):.3f} ± {statistics.stdev(values):.3f}"


def scores(options):
    rows, moved, paragraphs = [], [], []
    for name in options.sets:
        runs, figures = zip(*(default_run(options, name, seed) for seed in SEEDS), strict=True)
        known = kept(runs[0] / "references.json", references, options, name, runs[0])
        simple = (known.get(key) for key in REFERENCES)
        first, last = np.mean([evaluations(run) for run in runs], axis=0)
        rows.append(
            [
                f"`{name}`",
                f"{known['windows']}",
                *(f"{x:.3f}" if x else "" for x in simple),
                f"**{spread(x['mae'] for x in figures)}**",
                f"{np.mean([coverage(run) for run in runs]):.0%}",
                f"{first:.0f}, {last:.0f}",
                f"{figures[-1]['seconds']:.0f}",
            ]
        )
        print(*rows[-1], flush=True)
        moved.append(known["tolerance"])
        if name == "agulhas":
            others = [kept(run / "others.json", other_conditions, options, run) for run in runs]
            half, whole, far = map(spread, zip(*others, strict=True))
            paragraphs.append(
                f"The `agulhas` models, trained on 1,000 nodes, score {half} on half of the 2,552 "
                f"sea points and {whole} on all; and {far} on the one test window of 60 steps."
            )
        if name == "demo":
            store = f"{options.stores}/demo.zarr"
            cosine, speed = np.mean([velocity_scores(run, store) for run in runs], axis=0)
            paragraphs.append(
                f"On the demo the learned velocity has a mean cosine of {cosine:.3f} with the true "
                f"flow, and a median of {speed:.2f} times its speed."
            )
    header = ["", "Test windows", *(key.replace("_", " ").capitalize() for key in REFERENCES)]
    header += ["`latent_fen`", "In its 90% band"]
    return [
        table([*header, "Evaluations, first and last epoch", "Seconds"], rows),
        *paragraphs,
        f"A tolerance of 1e-6 changes seed 0's score by at most {max(moved):.3%} on any set.",
    ]


def overshoot(run, level):
    """Return how far a long forecast passes the training range, as a share of its width."""
    forecast = fen_dist.load(run).forecast(level, steps=FAR_STEPS)
    seen = [t.values[t.splits["train"].start : t.splits["train"].stop] for t in level.trajectories]
    shares = [0.0]
    for name, own in zip(level.schema.variables, np.concatenate(seen).T, strict=True):
        low, high, values = np.nanmin(own), np.nanmax(own), forecast[name].values
        shares.append(float(max(low - values.min(), values.max() - high) / (high - low)))
    return max(shares)


def wave_store(options, number):
    """A plane wave that enters a mesh of 2,000 nodes, none of which is fixed."""
    store = options.runs / f"wave-{number}.zarr"
    if not store.exists():
        (vector, frequency), times = WAVES[number], np.arange(120.0)
        points = np.mgrid[:50, :40].reshape(2, -1).T.astype(float)
        u = np.sin(points @ vector - frequency * times[:, None])
        data_prep.from_xarray(data_prep.to_dataset(points, {"u": u}, times), str(store))
    return store


def far(options):
    def short(store, label, *settings):
        run = options.runs / label
        trained(store, run, [*SHORT, *settings])
        return run, pipeline.prepare(DataSettings(store=str(store)))

    groups = {
        f"`{name}`, three seeds": [
            (default_run(options, name, seed)[0], level_of(options, name)) for seed in SEEDS
        ]
        for name in options.sets
    }
    if "agulhas" in options.sets:
        store = f"{options.stores}/agulhas.zarr"
        groups["`agulhas`, ten short runs"] = [
            short(store, f"agulhas-short-{seed}", f"train.seed={seed}") for seed in range(10)
        ]
    if "demo" in options.sets:
        groups["Four waves that flow in, short runs"] = [
            short(wave_store(options, k), f"wave-{k}") for k in range(len(WAVES))
        ]
    rows = [
        [label, f"{max(kept(run / 'far.json', overshoot, run, level) for run, level in runs):.0%}"]
        for label, runs in groups.items()
    ]
    return [table(["", f"The most past the range in {FAR_STEPS:,} steps"], rows)]


def ablation(options):
    def cell(name, settings):
        run = options.runs / "-".join([name, "ablation", *settings])
        saved = trained(
            f"{options.stores}/{name}.zarr", run, [*data_of(options, name), *SHORT, *settings]
        )
        near, far = (Windows.of_split(level_of(options, name), "val", x) for x in (10, 45))
        near = kept(run / "near.json", relative, saved, near.spaced(64))
        far = kept(run / "far.json", relative, saved, far.spaced(8))
        return f"{near:.3f} / {far:.2f} ({evaluations(run)[1]:.0f})"

    names = [name for name in ABLATION["The defaults"][1] if name in options.sets]
    rows = [
        [label, *(cell(name, settings) if name in sets else "" for name in names)]
        for label, (settings, sets) in ABLATION.items()
    ]
    return [table(["", *(f"`{name}`" for name in names)], rows)]


def main(description, parts, sets):
    parts = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--stores", required=True)
    parser.add_argument("--runs", type=Path, default="runs/defaults")
    parser.add_argument("--sets", nargs="+", choices=sets, default=sets)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.parts:
        paragraphs = parts[name](options)
        print(*paragraphs, sep="\n\n", flush=True)
        if options.sets == sets:
            is_detail = name in ("far", "ablation", "operations", "short")
            rewrite("benchmarks/accuracy.md" if is_detail else "docs/results.md", name, paragraphs)


if __name__ == "__main__":
    main(__doc__, [scores, far, ablation], SETS)
