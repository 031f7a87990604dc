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
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.commands import inputs
from benchmarks.commands.products import Products
from benchmarks.measure import Cost, measure
from benchmarks.pages import rewrite, table
from benchmarks.step import product_peak
from fen_dist.models.settings import MODELS
from fen_dist.runs.folder import RunFolder

SIZES = (1, 10)
NODES = 400
FEWER_WINDOWS = {"gwn": 16, "pa_dgn": 2}
"""These models cost several times as much for a window as the others, which train on 32."""
FORECAST_IN_PYTHON = """
import sys, fen_dist, xarray
forecaster, frames = fen_dist.load(sys.argv[1]), xarray.load_dataset(sys.argv[2])
for start in range(-4, 0):
    forecaster.forecast(frames, start=start)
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


def time_model(suite, name, raw, store, folder):
    budget = {"data_store": store, "model_name": name, "train_epochs": 1}
    budget["train_windows_per_epoch"] = FEWER_WINDOWS.get(name, 32)
    level = ["with_torch", store / "levels"]
    own, sweep = Products(RunFolder(f"{folder}/run")), Products(RunFolder(f"{folder}/sweep"))
    here = {"run_dir": own.folder.url}

    def trained():
        return own.of_training() + own.of_scores("val", "test")

    def swept():
        trials = [Products(RunFolder(str(x))) for x in (folder / "sweep" / "trials").iterdir()]
        windows = sweep.folder.read_json("metrics.json")["val"]["windows"]
        work = (trial.of_training() + trial.of_windows(windows) for trial in trials)
        return sum(work) + sweep.of_scores("test")

    if suite.wants(*(f"{job} {name}" for job in ("train", "evaluate", "forecast", "load"))):
        suite.time(f"train {name}", command("train", **budget, **here), level, trained)
    jobs = {
        "evaluate": (command("evaluate", **here), level, lambda: own.of_scores("test")),
        "forecast": (command("forecast", **here), level, lambda: own.of_windows(1)),
        "load": (["-c", FORECAST_IN_PYTHON, own.folder.url, raw], level, lambda: own.of_windows(4)),
        "tune": (
            command("tune", **budget, run_dir=sweep.folder.url, tune_trials=2),
            ["with_ray", store / "levels"],
            swept,
        ),
    }
    if name == "tfen":
        workers = command("train", **budget, run_dir=f"{folder}/ray", train_workers=2)
        jobs["Ray Train"] = workers, ["with_ray", store / "levels"], trained
    for job, timing in jobs.items():
        if suite.wants(f"{job} {name}"):
            suite.time(f"{job} {name}", *timing)


def time_models(suite, folder, size, rng):
    raw, store = folder / "sea.nc", folder / "sea.zarr"
    inputs.sea(120, 4 * NODES * size, rng).to_netcdf(raw)
    mesh = {"data_nodes": round(NODES * size), "data_fixed": "boundary"}
    run(*command("prepare", data_source=raw, data_store=store, **mesh))
    for name in MODELS:
        time_model(suite, name, raw, store, folder / name)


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
