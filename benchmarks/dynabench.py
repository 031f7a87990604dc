"""Simulate DynaBench, train on it, and rewrite its tables in the docs.

    python -m benchmarks.dynabench [--folder runs/dynabench] [--systems wave ...]

Finished simulations and runs are kept. So several processes can share the work by `--systems`,
and a last call for all systems writes the tables.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

import data_prep
from benchmarks.dynabench_data import SYSTEMS, seeds, simulate
from benchmarks.pages import rewrite, table
from benchmarks.training import kept, trained
from data_prep.store import open_level
from fen_dist.batch import Forecast
from fen_dist.cli.arguments import read_arguments
from fen_dist.evaluation.errors import COUNT, SQUARED
from fen_dist.evaluation.references import Persistence
from fen_dist.evaluation.scoring import score
from fen_dist.ranks import Ranks
from fen_dist.windows.splits import Windows

SIMULATIONS = {"train": 128, "val": 16, "test": 32}
FIRST_START, LAST_START, WINDOWS = 7, 183, 384
# Each row's model, whether it knows the domain to be periodic, and its share of the budget.
ROWS = {
    "`latent_fen`": ("latent_fen", True, 1),
    "`latent_fen`, short": ("latent_fen", True, 0.05),
    "`latent_fen`, short, not periodic": ("latent_fen", False, 0.05),
    "`tfen`, short": ("tfen", True, 0.05),
    "`ct_mpnn`, short": ("ct_mpnn", True, 0.05),
}
PUBLISHED = {
    16: [0.617, 0.504, 0.643, 2.00, 0.056, 1.03],
    1: [2.8e-5, 8.8e-3, 7.2e-3, 4.9e-3, 1.4e-4, 1.4e-3],
}
HEADER = ["Advection", "Burgers", "Gas", "Kuramoto-Sivashinsky", "Reaction-diffusion", "Wave"]


def simulation(folder, system, seed):
    path = folder / "simulations" / f"{system}-{seed}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        points, values = simulate(system, seed)
        np.savez(path, points=points, values=values)
    with np.load(path) as saved:
        fields = {f"u{k}": own for k, own in enumerate(np.moveaxis(saved["values"], -1, 0))}
        return data_prep.to_dataset(saved["points"], fields, np.arange(len(fields["u0"])))


def store_of(folder, system, *, periodic):
    store = folder / f"{system}-{'periodic' if periodic else 'plain'}.zarr"
    if not store.exists():
        datasets = {
            f"{split}_{seed}": simulation(folder, system, seed)
            for split, count in SIMULATIONS.items()
            for seed in seeds(split)[:count]
        }
        split = [[f"{name}_*"] for name in SIMULATIONS]
        data_prep.from_xarray(
            datasets, str(store), split=split, periodic=[1, 1] if periodic else None
        )
    return store


def recipe(model):
    """The preset; for another model, the part of it that is no setting of `latent_fen`."""
    if model == "latent_fen":
        return ["dynabench"]
    shared = read_arguments(["dynabench"]).section("train")
    own = [f"train.{key}={value}" for key, value in shared.items() if key != "lr"]
    return [*own, f"model.name={model}", "model.position=false"]


def errors_by_step(saved, store, count):
    """Return the test MSE at each step: of the model, of persistence, and of predicting zero."""
    every = Windows.of_split(open_level(str(store), "all"), "test", saved.horizon)
    starts = every.starts[:, 1]
    windows = every[(starts >= FIRST_START) & (starts <= LAST_START)].spaced(count)
    persistence = Persistence(saved.scaling)
    zero = torch.tensor(-saved.scaling.mean / saved.scaling.std)[:, None]
    forecasters = {
        "model": saved.model,
        "Persistence": persistence,
        "Zero": lambda inputs: Forecast(zero.expand_as(persistence(inputs).values)),
    }
    scores = score(forecasters, windows, saved.loader(), Ranks())
    sums = {name: own.errors.by_step for name, own in scores.items()}
    result = {name: (x[SQUARED] / x[COUNT]).mean(axis=1).tolist() for name, x in sums.items()}
    return result | {"diverged": scores["model"].diverged}


def errors(options, system, model, periodic, share):
    store, seconds = store_of(options.folder, system, periodic=periodic), share * options.seconds
    run = options.folder / f"{store.stem}-{model}-{seconds:g}s"
    budget = [f"train.max_time={seconds}", f"train.precision={options.precision}"]
    if share < 1:  # Shorter epochs let the horizon grow in time.
        budget += ["train.windows_per_epoch=50", "train.val_windows=11"]
    saved = trained(store, run, [*recipe(model), *budget])
    count = WINDOWS if share == 1 else WINDOWS // 4
    result = kept(run / "mse.json", errors_by_step, saved, store, count)
    print(run.name, f"{result['model'][-1]:.4f} {result['model'][0]:.1e}", flush=True)
    return result


def table_at(step, results):
    def cell(result, name):
        diverged = (
            f" ({result['diverged']} diverged)" if name == "model" and result["diverged"] else ""
        )
        return f"{result[name][step - 1]:.3g}{diverged}"

    first = next(iter(results.values()))
    rows = [[name, *(cell(x, name) for x in first)] for name in ("Zero", "Persistence")]
    rows.append(["The paper's best", *(f"{x:.3g}" for x in PUBLISHED[step])])
    rows += [[label, *(cell(x, "model") for x in own)] for label, own in results.items()]
    return table([f"MSE at step {step}", *HEADER], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default="runs/dynabench")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--seconds", type=float, default=600, help="CPU-seconds of a full run")
    parser.add_argument("--precision", default="fp32", help="bf16, on a processor that has it")
    options = parser.parse_args()
    results = {
        label: [errors(options, system, *row) for system in options.systems]
        for label, row in ROWS.items()
    }
    if options.systems == list(SYSTEMS):
        for page, step in {"docs/results.md": 16, "benchmarks/accuracy.md": 1}.items():
            rewrite(page, "dynabench", [table_at(step, results)])


if __name__ == "__main__":
    main()
