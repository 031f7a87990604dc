"""Time the conversion of a Black Sea-sized input against a plain xarray read and Zarr write.

    python -m benchmarks.prepare FOLDER [--frames 2922]

Both run on the same Dask cluster, whose start is not timed. FOLDER needs about 10 GB.
"""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr
from distributed import Client, LocalCluster

from benchmarks.measure import Cost, measure
from data_prep.convert.pipeline import prepare
from data_prep.settings import DaskSettings, DataSettings

VARIABLES = ["uo", "vo", "thetao"]
LAT, LON = np.linspace(40.86, 46.8, 215), np.linspace(27.37, 41.96, 395)


def write_input(folder: Path, frames: int) -> list[Path]:
    """A file a variable: smooth waves and a little noise in an oval sea."""
    y, x = np.meshgrid(np.linspace(-1, 1, len(LAT)), np.linspace(-1, 1, len(LON)), indexing="ij")
    land = x**2 + y**2 > 0.8 + 0.1 * np.sin(9 * x)
    noise = np.random.default_rng(0).normal(0, 0.01, (64, *x.shape))
    paths = [folder / f"{name}_{frames}.nc" for name in VARIABLES]
    for phase, (name, path) in enumerate(zip(VARIABLES, paths, strict=True)):
        if path.exists():
            continue
        axes = {"time": np.arange(frames), "depth": [12.54], "lat": LAT, "lon": LON}
        grid = xr.Dataset(coords=axes)
        grid.time.attrs["units"] = "days since 2012-01-01"
        grid.to_netcdf(path)
        wave = np.exp(1j * (7 * x + 4 * y + phase))
        with netCDF4.Dataset(path, "a") as file:
            field = file.createVariable(name, "f4", tuple(axes), fill_value=1e20)
            for frame in range(frames):
                values = (wave * np.exp(0.1j * frame)).real + noise[frame % len(noise)]
                field[frame, 0] = np.where(land, 1e20, values)
    return paths


def plain(paths: list[Path], store: Path, _: str) -> None:
    with xr.open_mfdataset(paths, chunks={"time": 64}, compat="override") as dataset:
        dataset.isel(depth=0).drop_encoding().to_zarr(store, consolidated=False)


def ours(paths: list[Path], store: Path, address: str) -> None:
    data = DataSettings([str(path) for path in paths], str(store), VARIABLES, nodes=1000)
    prepare(data, DaskSettings(address=address))


def on_a_fresh_cluster(work: Callable[[str], None]) -> Cost:
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        return measure(partial(work, cluster.scheduler_address))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=2922)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    store = arguments.folder / "out.zarr"
    for work, frames in (
        (ours, arguments.frames // 4),
        (ours, arguments.frames),
        (plain, arguments.frames),
    ):
        paths = write_input(arguments.folder, frames)
        shutil.rmtree(store, ignore_errors=True)
        cost = on_a_fresh_cluster(partial(work, paths, store))
        size = sum(file.stat().st_size for file in store.rglob("*")) / 1e9
        print(
            f"{work.__name__}, {frames:,} frames: {cost.seconds:.1f} s, "
            f"peak {cost.gigabytes:.2f} GB, wrote {size:.2f} GB"
        )
    shutil.rmtree(store)


if __name__ == "__main__":
    main()
