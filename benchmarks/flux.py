"""Measure flux_fen over seeds and data sets, with an ablation, for docs/results.md.

    python -m benchmarks.flux --stores FOLDER [agulhas] [quick] [others] [ablation]

FOLDER holds agulhas.zarr, demo.zarr, muroto.zarr and pm10.zarr, prepared as docs/datasets.md says.
Finished runs are skipped, so the same command can be run again.
"""

import argparse
import json
import statistics
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.pages import rewrite, table
from benchmarks.results import BUDGET
from fen_dist.cli.launch import launch
from fen_dist.cli.locations import located_settings
from fen_dist.evaluation.references import Persistence
from fen_dist.evaluation.scoring import score
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.ranks import Ranks
from fen_dist.runs.plan import prepare_level
from fen_dist.windows.splits import Windows

FULL, SHORT = 180, 20
"""CPU-seconds of training."""
STATE = "source,advection,diffusion,relaxation"
ABLATION = {
    "T-FEN": ["model.name=tfen"],
    "One frame, no other conditioning": ["model.context=1", "model.conditioning=[]"],
    "No memory stages": ["model.memory_stages=0"],
    "No `flux`": [f"model.terms=[{STATE},trend]"],
    "Only `trend` and `flux`": ["model.terms=[trend,flux]"],
    "The paper's vertex inputs": ["model.cell_inputs=vertices"],
    "`flux_fen`": [],
}


def trained(options, data, seconds, seed=0, extra=()):
    """Return the settings and the metrics of one run."""
    name = "-".join([data, f"{seconds}s", str(seed), *extra])
    arguments = [f"data.store={options.stores}/{data}.zarr", f"run.dir={options.runs}/{name}"]
    arguments += [*BUDGET, f"train.max_time={seconds}", f"train.seed={seed}", "train.workers=0"]
    arguments += ["train.device=cpu", "wandb.mode=disabled", "model.name=flux_fen", *extra]
    settings = located_settings(arguments)
    path = Path(settings.run.dir) / "metrics.json"
    metrics = json.loads(path.read_text()) if path.exists() else launch(settings)
    print(name, f"test {relative(metrics):.3f}", flush=True)
    return settings, metrics


def relative(metrics, key="mae"):
    return metrics["test"][key] / metrics["test"]["persistence_mae"]


def spread(values):
    values = list(values)
    return f"{statistics.mean(values):.3f} ± {statistics.stdev(values):.3f}"


def rescored(settings, *, nodes=None, horizon=10, tolerance=None):
    """The test MAE relative to persistence under other conditions, and how many diverged."""
    path = Path(settings.run.dir) / f"rescored-{nodes}-{horizon}-{tolerance}.json"
    if not path.exists():
        saved = SavedModel.load(settings.run.dir)
        if tolerance:
            saved.model.solver = replace(saved.model.solver, eval_tolerance=tolerance)
        level = prepare_level(replace(settings, data=replace(settings.data, nodes=nodes)))
        forecasters = {"model": saved.model, "persistence": Persistence(saved.scaling)}
        windows = Windows.of_split(level, "test", horizon)
        own, reference = score(forecasters, windows, saved.loader(), Ranks()).values()
        path.write_text(json.dumps([own.errors.mae / reference.errors.mae, own.diverged]))
    return json.loads(path.read_text())


def agulhas(options):
    rows = []
    for seed in range(3):
        settings, metrics = trained(options, "agulhas", FULL, seed)
        exact = rescored(settings, tolerance=1e-6)[0] if seed == 0 else None
        (fine, lost), (far, also_lost) = (
            rescored(settings, nodes=1.0),
            rescored(settings, horizon=60),
        )
        scores = (f"{x:.3f}" for x in (relative(metrics), fine, far))
        diverged = metrics["test"]["diverged"] + lost + also_lost
        moved = f"{abs(relative(metrics) / exact - 1):.4%}" if exact else ""
        rows.append([str(seed), *scores, str(diverged), f"{metrics['test']['nfe']:.0f}", moved])
    header = ["Seed", "1,000 nodes", "All sea points", "60 steps", "Diverged", "Evaluations"]
    return [
        f"`agulhas`, {FULL} CPU-seconds:",
        table([*header, "MAE change at tolerance 1e-6"], rows),
    ]


def quick(options):
    runs = [trained(options, "agulhas", SHORT, seed) for seed in range(10)]
    scores = [relative(metrics) for _, metrics in runs]
    failures = sum(metrics[split]["diverged"] for _, metrics in runs for split in ("val", "test"))
    for settings, _ in runs:
        lines = (Path(settings.run.dir) / "history.jsonl").read_text().splitlines()
        failures += sum(json.loads(line)["skipped_steps"] for line in lines)
    far, lost = zip(*(rescored(settings, horizon=60) for settings, _ in runs), strict=True)
    return [
        f"After {SHORT} CPU-seconds, ten seeds score {spread(scores)} on `agulhas` (the worst "
        f"{max(scores):.3f}), and {spread(far)} over 60 steps. Diverged training steps or "
        f"forecasts: {failures + sum(lost)}."
    ]


def others(options):
    rows = []
    for data in ("demo", "muroto", "pm10"):
        flux, tfen = (
            [trained(options, data, SHORT, seed, extra)[1] for seed in range(3)]
            for extra in ([], ["model.name=tfen"])
        )
        damped = f"{relative(flux[0], 'damped_persistence_mae'):.3f}"
        rows.append([f"`{data}`", damped, spread(map(relative, tfen)), spread(map(relative, flux))])
    header = ["", "Damped persistence", "T-FEN", "`flux_fen`"]
    return [f"Other data, {SHORT} CPU-seconds, three seeds:", table(header, rows)]


def ablation(options):
    rows = []
    for label, extra in ABLATION.items():
        settings, metrics = trained(options, "agulhas", SHORT, extra=extra)
        far = rescored(settings, horizon=60)[0]
        rows.append([label, f"{metrics['parameters']:,}", f"{relative(metrics):.3f}", f"{far:.3f}"])
    header = ["", "Parameters", "10 steps", "60 steps"]
    return [f"Ablation on `agulhas`, {SHORT} CPU-seconds, seed 0:", table(header, rows)]


PARTS = {part.__name__: part for part in (agulhas, quick, others, ablation)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--stores", required=True)
    parser.add_argument("--runs", default="runs/flux")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.parts:
        rewrite("results.md", name, PARTS[name](options))
