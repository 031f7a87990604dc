"""Time every command and the Python API on a small input and on one ten times as large.

    python -m benchmarks.commands                  all, into benchmarks/speed.md
    python -m benchmarks.commands 'prepare.*csv'   the jobs whose names match

Each job is a process of its own, timed from start to exit, straight after its floor.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.commands import inputs
from benchmarks.commands.products import Products
from benchmarks.measure import Cost, measure
from benchmarks.pages import rewrite, table
from benchmarks.step import product_peak
from fen_dist.models.settings import MODELS, ModelSettings
from fen_dist.runs.folder import RunFolder

SIZES = (1, 10)
NODES = 400
DEFAULT_MODEL = ModelSettings().name
FEWER_WINDOWS = {"gwn": 16, "pa_dgn": 2}
"""These models cost several times as much for a window as the others, which train on 32."""
FORECAST_IN_PYTHON = """
import sys, fen_dist, xarray
forecaster, frames = fen_dist.load(sys.argv[1]), xarray.load_dataset(sys.argv[2])
for start in range(-4, 0):
    forecaster.forecast(frames, start=start)
"""
FIT_IN_PYTHON = """
import sys, fen_dist, xarray
data = {"nodes": int(sys.argv[3]), "fixed": "boundary"}
train = {"epochs": 1, "windows_per_epoch": 32}
fen_dist.fit(xarray.load_dataset(sys.argv[1]), sys.argv[2], data=data, train=train)
"""
STORE_IN_PYTHON = """
import sys, data_prep, xarray
data_prep.from_xarray(xarray.load_dataset(sys.argv[1]), sys.argv[2])
"""


def run(*arguments):
    """Return the cost of `python ARGUMENTS`, and its longest silence."""
    command, lines, heard = [sys.executable, *map(str, arguments)], [], [time.perf_counter()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:

        def listen():
            for line in process.stdout:
                lines.append(line.decode())
                heard.append(time.perf_counter())
            process.wait()
            heard.append(time.perf_counter())

        cost = measure(listen, process.pid)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{''.join(lines)}")
    return cost, max(later - earlier for earlier, later in pairwise(heard))


@dataclass(frozen=True)
class Timing:
    cost: Cost
    least: Cost
    """Of the floor's process."""
    operations: float

    def cells(self, peak):
        ratio = round(self.cost.seconds / (self.least.seconds + self.operations / peak), 1)
        memory = f"{self.cost.gigabytes:.2f} ({self.least.gigabytes:.2f})"
        return f"{self.cost.seconds:.1f}", f"**{ratio}**" if ratio > 3 else str(ratio), memory


@dataclass
class Suite:
    pattern: str
    timings: dict[str, list[Timing]] = field(default_factory=dict)
    silence: float = 0.0
    peak: float = 0.0
    """FLOP/s of a large matrix product: the best of many tries, as a low one would flatter us."""

    def wants(self, *names):
        return any(re.search(self.pattern, name) for name in names)

    def time(self, name, arguments, floor, operations=lambda: 0):
        """`floor` names a function of floors.py and its path; `operations` adds matrix products."""
        least = run("-m", "benchmarks.commands.floors", *floor)[0]
        cost, silence = run(*arguments)
        self.timings.setdefault(name, []).append(timing := Timing(cost, least, operations()))
        self.silence = max(self.silence, silence * (arguments[0] == "-m"))
        self.peak = max(self.peak, product_peak("cpu"))
        print(f"{name:24}", *timing.cells(self.peak), timing, sep=" | ", flush=True)

    def paragraphs(self):
        header = ["", "Small: s", "Ratio", "GB (floor)", "Large: s", "Ratio", "GB (floor)"]
        rows = [
            [name, *small.cells(self.peak), *large.cells(self.peak)]
            for name, (small, large) in self.timings.items()
        ]
        return [
            table(header, rows),
            f"Matrix products count at {self.peak / 1e9:.0f} GFLOP/s. The longest that a command "
            f"kept silent was {self.silence:.1f} s.",
        ]


def command(name, **settings):
    """`run_dir=x` stands for `run.dir=x`."""
    return [
        "-m",
        f"fen_dist.{name}",
        *(f"{k.replace('_', '.', 1)}={v}" for k, v in settings.items()),
    ]


def time_readers(suite, folder, size, rng):
    for write in inputs.WRITERS:
        name, raw, store = write.__name__, folder / "raw", folder / "a.zarr"
        if not suite.wants(f"prepare {name}", f"describe {name}"):
            continue
        raw.mkdir()
        write(raw, size, rng)
        prepare = command("prepare", data_source=raw, data_store=store)
        suite.time(f"prepare {name}", prepare, ["read", raw])
        if name in ("netcdf_folder", "long_csv", "ugrid", "tfrecord"):
            suite.time(f"describe {name}", command("describe", data_store=store), ["store", store])
        shutil.rmtree(store)
        if name == "netcdf_file":
            suite.time("from_xarray", ["-c", STORE_IN_PYTHON, raw / "sea.nc", store], ["read", raw])
            shutil.rmtree(store)
        shutil.rmtree(raw)


def budget(store, model=DEFAULT_MODEL):
    windows = FEWER_WINDOWS.get(model, 32)
    return {
        "data_store": store,
        "model_name": model,
        "train_epochs": 1,
        "train_windows_per_epoch": windows,
    }


def time_training(suite, name, store, run_dir, arguments, floor="with_torch"):
    own = Products(RunFolder(str(run_dir)))
    suite.time(
        name,
        arguments,
        [floor, store / "levels"],
        lambda: own.of_training() + own.of_scores("val", "test"),
    )


def time_uses(suite, raw, store, run_dir):
    """Time all that is done with a trained model."""
    own, here = Products(RunFolder(str(run_dir))), {"run_dir": run_dir}
    products = {"forecast_members": 20, "forecast_above.u": [0.5], "forecast_at": "source"}
    jobs = {
        "evaluate": (command("evaluate", **here), 8),
        "forecast": (command("forecast", **here), 1),
        "forecast members": (command("forecast", **here, **products), 1),
        "forecast hindcasts": (command("forecast", **here, forecast_starts="test"), 8),
        "load": (["-c", FORECAST_IN_PYTHON, run_dir, raw], 4),
    }
    for name, (arguments, windows) in jobs.items():
        if suite.wants(name):
            suite.time(
                name, arguments, ["with_torch", store / "levels"], partial(own.of_windows, windows)
            )


def time_ray(suite, store, folder):
    sweep = Products(RunFolder(f"{folder}/sweep"))

    def swept():
        trials = [Products(RunFolder(str(x))) for x in (folder / "sweep" / "trials").iterdir()]
        windows = sweep.folder.read_json("metrics.json")["val"]["windows"]
        work = (trial.of_training() + trial.of_windows(windows) for trial in trials)
        return sum(work) + sweep.of_scores("test")

    if suite.wants("tune"):
        tune = command("tune", **budget(store), run_dir=sweep.folder.url, tune_trials=2)
        suite.time("tune", tune, ["with_ray", store / "levels"], swept)
    if suite.wants("Ray Train"):
        workers = command("train", **budget(store), run_dir=folder / "ray", train_workers=2)
        time_training(suite, "Ray Train", store, folder / "ray", workers, "with_ray")


def time_models(suite, folder, size, rng):
    def prepared(file, **settings):
        store = (folder / file).with_suffix(".zarr")
        run(
            *command(
                "prepare", data_source=folder / file, data_store=store, data_nodes=nodes, **settings
            )
        )
        return store

    def train(name, store, model=DEFAULT_MODEL):
        arguments = command("train", **budget(store, model), run_dir=folder / name)
        time_training(suite, f"train {name}", store, folder / name, arguments)

    nodes, raw = round(NODES * size), folder / "sea.nc"
    inputs.sea(120, 4 * nodes, rng).to_netcdf(raw)
    inputs.globe(120, 4 * nodes, rng).to_netcdf(folder / "globe.nc")
    inputs.stations(120, nodes, rng).to_csv(folder / "stations.csv", index=False)
    store = prepared("sea.nc", data_fixed="boundary")
    train(DEFAULT_MODEL, store)
    time_uses(suite, raw, store, folder / DEFAULT_MODEL)
    if suite.wants("fit"):
        fit = ["-c", FIT_IN_PYTHON, raw, folder / "fit", nodes]
        time_training(suite, "fit", store, folder / "fit", fit)
    for name, file in {"globe": "globe.nc", "stations": "stations.csv"}.items():
        if suite.wants(f"train {name}"):
            train(name, prepared(file))
    time_ray(suite, store, folder)
    for model in MODELS:
        if model != DEFAULT_MODEL and suite.wants(f"train {model}"):
            train(model, store, model)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression")
    parser.add_argument("--seed", type=int, default=0, help="of the inputs")
    parser.add_argument("--sizes", type=float, nargs=2, default=SIZES)
    options = parser.parse_args()
    suite, rng = Suite(options.pattern), np.random.default_rng(options.seed)
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            time_readers(suite, Path(folder), size, rng)
            time_models(suite, Path(folder), size, rng)
    paragraphs = suite.paragraphs()
    print(*paragraphs, sep="\n\n")
    if not options.pattern and options.sizes == SIZES:
        rewrite("benchmarks/speed.md", "commands", paragraphs)


if __name__ == "__main__":
    main()
