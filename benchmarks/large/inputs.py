"""Simulated inputs of any size. Each is written once, and then kept."""

import json
from pathlib import Path

import netCDF4
import numpy as np
import pyarrow as pa
import xarray as xr
from pyarrow import csv
from scipy import ndimage
from scipy.spatial import Delaunay

from benchmarks import paper_files


def flow(folder: Path, side: int, frames: int = 100) -> Path:
    """A tracer in steady eddies, which move it by up to 1.2 cells a frame, on a square grid."""
    path = folder / f"flow-{side}-{frames}.nc"
    if path.exists():
        return path
    rng = np.random.default_rng(0)
    tracer = ndimage.gaussian_filter(rng.normal(size=(1024, 1024)), 5, mode="wrap")
    tracer = ndimage.spline_filter(tracer / tracer.std(), mode="grid-wrap")

    def velocity(at: np.ndarray) -> np.ndarray:
        y, x = at / 70
        return np.stack([0.2 - 0.7 * np.cos(x) * np.sin(y), 0.4 + 0.7 * np.sin(x) * np.cos(y)])

    axis, partial = np.arange(side, dtype=np.float64), path.with_suffix(".partial")
    xr.Dataset(coords={"time": np.arange(frames), "y": axis, "x": axis}).to_netcdf(partial)
    origins = np.stack(np.meshgrid(axis, axis, indexing="ij"))
    with netCDF4.Dataset(partial, "a") as file:
        field = file.createVariable("tracer", "f4", ("time", "y", "x"))
        for frame in range(frames):
            field[frame] = ndimage.map_coordinates(
                tracer, origins, mode="grid-wrap", prefilter=False
            )
            origins -= velocity(origins - velocity(origins) / 2)
    return partial.rename(path)


def long_wave(folder: Path, side: int, frames: int) -> Path:
    """A travelling wave, with noise that keeps it from being compressed much."""
    path = folder / f"wave-{side}-{frames}.nc"
    if path.exists():
        return path
    axis, partial, rng = (
        np.arange(side, dtype=np.float32),
        path.with_suffix(".partial"),
        np.random.default_rng(0),
    )
    xr.Dataset(coords={"time": np.arange(frames), "y": axis, "x": axis}).to_netcdf(partial)
    with netCDF4.Dataset(partial, "a") as file:
        field = file.createVariable("height", "f4", ("time", "y", "x"))
        for frame in range(frames):
            wave = np.sin(0.2 * axis - 0.1 * frame) * np.cos(0.15 * axis)[:, None]
            field[frame] = wave + 0.05 * rng.random(wave.shape, np.float32)
    return partial.rename(path)


def tiny_runs(folder: Path, count: int) -> Path:
    """Waves of 12 frames on 6 x 6 nodes, along the dimension `trajectory` of one file."""
    path, axis = folder / f"runs-{count}.nc", np.linspace(0, 1, 6)
    phase, size = np.random.default_rng(0).uniform(0, 6, (2, count, 1, 1, 1))
    values = size * np.sin(
        phase + 3 * axis + 2 * axis[:, None] - 0.2 * np.arange(12)[:, None, None]
    )
    coordinates = {"time": np.arange(12), "y": axis, "x": axis}
    xr.Dataset({"u": (("trajectory", "time", "y", "x"), values)}, coordinates).to_netcdf(path)
    return path


def cylinder_flow(folder: Path, count: int) -> Path:
    """Records like CylinderFlow's: 600 frames on about 1,900 nodes, each with its own mesh."""
    path = folder / f"cylinder-{count}" / "train.tfrecord"
    if path.exists():
        return path
    path.parent.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for _ in range(count):
            points = rng.uniform(size=(rng.integers(1750, 2050), 2)) * [1.6, 0.41]
            file.write(
                paper_files.record(
                    paper_files.example(paper_files.flow(points, Delaunay(points).simplices, 600))
                )
            )
    kinds = {
        "cells": ("static", [1, -1, 3], "int32"),
        "mesh_pos": ("static", [1, -1, 2], "float32"),
        "node_type": ("static", [1, -1, 1], "int32"),
        "velocity": ("dynamic", [600, -1, 2], "float32"),
        "pressure": ("dynamic", [600, -1, 1], "float32"),
    }
    features = {k: dict(zip(("type", "shape", "dtype"), x, strict=True)) for k, x in kinds.items()}
    path.with_name("meta.json").write_text(json.dumps({"dt": 0.01, "features": features}))
    return path


def long_table(folder: Path, rows: int, stations: int = 1000) -> Path:
    """Hourly readings, with a row for each station and time, sorted by station."""
    path = folder / f"table-{rows}.csv"
    if path.exists():
        return path
    rng, hours = np.random.default_rng(0), np.arange(rows // stations)
    times = pa.array(np.datetime64("2015-01-01T00:00:00") + hours.astype("timedelta64[h]"))
    with path.open("wb") as file:
        for number, (lon, lat) in enumerate(rng.uniform([5, 45], [15, 55], (stations, 2)).round(4)):
            values = 10 + 5 * np.sin(hours / 3.82 - lon / 4) + rng.normal(size=len(hours))
            same = {"station": f"S{number:04d}", "lon": lon, "lat": lat}
            columns = {key: pa.repeat(value, len(hours)) for key, value in same.items()}
            table = pa.table({"time": times, **columns, "temp": values.round(2)})
            csv.write_csv(
                table, file, csv.WriteOptions(include_header=not number, quoting_style="none")
            )
    return path
