"""Large jobs through the commands, each in a process of its own.

    python -m benchmarks.large FOLDER [JOB ...] [--data DATA]

FOLDER keeps the simulated inputs, and needs 35 GB for all jobs. DATA holds the public sets.
"""

import argparse
import json
import logging
import os
import resource
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd

from benchmarks.large import inputs
from benchmarks.measure import Cost, measure


def run(*arguments: object, limit: int | None = None) -> tuple[Cost, str]:
    """Run a module; return its cost and its last line. `limit` caps its data segment, in bytes."""
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (limit, limit)) if limit else None
    command, output = [sys.executable, "-m", *map(str, arguments)], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=cap) as process:
        cost = measure(lambda: output.append(process.communicate()[0]), process.pid)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return cost, ["", *output[0].splitlines()][-1]


def timed(steps: int, *settings: object, limit: int | None = None) -> dict[str, float]:
    cost, line = run("benchmarks.large.timing", steps, *settings, limit=limit)
    return {**json.loads(line), "GB": cost.gigabytes}


def shown(cost: Cost) -> str:
    return f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB"


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


@dataclass(frozen=True)
class Jobs:
    folder: Path
    data: Path

    def globe(self) -> None:
        (source,) = (self.data / "era5-global-msl").glob("*.zarr")
        folder = self._empty("globe")
        cost, _ = run("fen_dist.train", f"data.source={source}", f"run.dir={folder}")
        test = json.loads((folder / "metrics.json").read_text())["test"]
        own, same = (
            x["rmse_by_feature_and_step"]["msl"][3]
            for x in (test, test["references"]["persistence"])
        )
        print(f"{shown(cost)}; MAE {test['mae'] / test['persistence_mae']:.3f} of persistence's")
        print(f"RMSE at one day {own:.0f} Pa, {own / same:.3f} of persistence's")
        nodes = pd.read_csv(folder / "node_scores.csv")
        lon, lat = nodes.longitude, nodes.latitude
        for name, inside in {
            "north of 80": lat > 80, "70 to 80 north": lat.between(70, 80),
            "south of 80": lat < -80, "70 to 80 south": lat.between(-80, -70),
            "date line, 5 degrees": abs(lon - 180) < 5, "beside it": abs(lon - 180).between(5, 15),
            "meridian 0, 5 degrees": abs(lon - 180) > 175,
            "beside that": abs(lon - 180).between(165, 175),
        }.items():  # fmt: skip
            mae, reference = nodes.msl_mae[inside].mean(), nodes.msl_reference_mae[inside].mean()
            print(f"  {name}: MAE {mae:.0f} Pa, {mae / reference:.2f} of the best reference's")

    def million(self) -> None:
        source, folder = inputs.flow(self.folder, 1000), self._empty("million")
        settings = f"data.source={source}", "data.nodes=1.0", f"run.dir={folder}"
        print("train:", shown(run("fen_dist.train", *settings)[0]))
        print("forecast:", shown(run("fen_dist.forecast", f"run.dir={folder}")[0]))
        test = json.loads((folder / "metrics.json").read_text())["test"]
        print(f"MAE {test['mae'] / test['persistence_mae']:.3f} of persistence's")
        print(f"Within the 90% band: {test['coverage_90']:.1%}")

    def step(self) -> None:
        steps = [timed(500, self._flow(side))["step"] for side in (100, 1000)]
        print("ms a step at 10,000 and 1,000,000 nodes:", np.round(steps, 4) * 1e3)

    def sooner(self) -> None:
        """On 100,000 nodes, whole meshes get ten times as long as patches."""
        for side, budgets in ((100, (20, 20)), (316, (15, 150))):
            store = self._flow(side)
            for size, seconds in zip((1024, 0), budgets, strict=True):
                settings = f"train.patch_nodes={size}", f"train.max_time={seconds}"
                print(f"{side**2} nodes:", *settings, timed(0, store, *settings))

    def agulhas(self) -> None:
        store = self._store("agulhas", self.data / "globcurrent-agulhas", "agulhas")
        settings = store, "data.nodes=1.0", "train.val_windows=24"
        for size in (0, 1000):
            print(f"patches of {size}:", timed(0, *settings, f"train.patch_nodes={size}"))

    def trajectories(self) -> None:
        source, store = inputs.tiny_runs(self.folder, 10_000), self._empty("runs.zarr")
        cost, _ = run("fen_dist.prepare", f"data.source={source}", f"data.store={store}")
        print(f"prepare: {shown(cost)}, {len(files_in(store))} files")
        print(f"first step after {timed(1, f'data.store={store}')['first step']:.1f} s more")

    def meshes(self) -> None:
        source, store = inputs.cylinder_flow(self.folder, 500), self._empty("cylinder.zarr")
        floor, _ = run("benchmarks.large.floor", source, store)
        store = self._empty("cylinder.zarr")
        cost, _ = run("fen_dist.prepare", f"data.source={source}", f"data.store={store}")
        print(f"floor: {shown(floor)}; prepare: {shown(cost)}, {cost.seconds / floor.seconds:.2f}x")
        shutil.rmtree(store)

    def table(self) -> None:
        source, store = inputs.long_table(self.folder, 50_000_000), self._empty("table.zarr")
        print(shown(run("fen_dist.prepare", f"data.source={source}", f"data.store={store}")[0]))

    def streaming(self) -> None:
        """S3 is moto's, on this machine."""
        from moto.server import ThreadedMotoServer

        store, limit = self.folder / "long.zarr", 2_000_000_000
        self._store("long", inputs.long_wave(self.folder, 316, 9000))
        level = files_in(store / "levels")
        print(
            f"level: {sum(x.stat().st_size for x in level) / 1e9:.2f} GB; limit: {limit / 1e9} GB"
        )
        os.sync()
        for path in level:  # It must come from the disk, and not from the system's cache.
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        print("disk:", timed(500, f"data.store={store}", limit=limit))
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        try:
            os.environ["AWS_ENDPOINT_URL"] = "http://{}:{}".format(*server.get_host_and_port())
            os.environ |= {"AWS_ACCESS_KEY_ID": "local", "AWS_SECRET_ACCESS_KEY": "local"}
            s3 = fsspec.filesystem("s3")
            s3.mkdir("large")
            kept = [*level, *files_in(store / "sites"), store / "manifest.json"]
            s3.put(
                list(map(str, kept)),
                [f"large/s/{x.relative_to(store)}" for x in kept],
                batch_size=8,
            )
            print("S3:", timed(500, "data.store=s3://large/s", limit=limit))
        finally:
            server.stop()

    def _flow(self, side: int) -> str:
        return self._store(f"flow-{side}", inputs.flow(self.folder, side))

    def _store(self, name: str, source: Path, *presets: str) -> str:
        store = f"data.store={self.folder / name}.zarr"
        run("fen_dist.prepare", *presets, f"data.source={source}", store, "data.nodes=1.0")
        return store

    def _empty(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name


def main() -> None:
    names = [name for name, x in vars(Jobs).items() if callable(x) and name[0] != "_"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", help=f"default: {' '.join(names)}")
    parser.add_argument("--data", type=Path, default=Path("data"))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    jobs = Jobs(arguments.folder.absolute(), arguments.data)
    for name in arguments.jobs or names:
        print(f"\n{name}", flush=True)
        getattr(jobs, name)()


if __name__ == "__main__":
    main()
