"""A seeded input in every format. Each writer fills a folder; `size` scales one dimension of it."""

import json
from contextlib import chdir

import meshio
import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import Delaunay

from benchmarks import paper_files


def waves(points, frames, rng):
    """(frame, ...): a drifting pattern with noise, at `points` (..., 2) in a unit square."""
    time = np.arange(frames).reshape(-1, *[1] * (points.ndim - 1))
    pattern = np.sin(points @ rng.uniform(4, 9, 2) - 0.2 * time, dtype="f4")
    return pattern + 0.02 * rng.standard_normal(pattern.shape, "f4")


def sea(frames, nodes, rng):
    side = round(nodes**0.5)
    points = np.stack(np.meshgrid(*[np.linspace(0, 1, side)] * 2), axis=-1)
    land = np.sin(points @ rng.uniform(5, 9, 2)) * np.sin(7 * points[..., 1]) > 0.6
    fields = {name: np.where(land, np.nan, waves(points, frames, rng)) for name in "uv"}
    return xr.Dataset(
        {name: (("time", "lat", "lon"), values) for name, values in fields.items()},
        {
            "time": pd.date_range("2010-01-01", periods=frames),
            "lat": np.linspace(30, 40, side),
            "lon": np.linspace(0, 15, side),
        },
    )


def globe(frames, nodes, rng):
    """A wind on a latitude-longitude grid of the whole Earth."""
    rows = round((nodes / 2) ** 0.5)
    lon, lat = np.arange(2 * rows) * 180 / rows, np.linspace(-90, 90, rows)
    east, north = np.radians(np.meshgrid(lon, lat))
    points = np.stack([np.cos(north) * np.cos(east), np.sin(north)], axis=-1) / 2
    dims = "time", "lat", "lon"
    return xr.Dataset(
        {name: (dims, waves(points, frames, rng), {"units": "m/s"}) for name in "uv"},
        {"time": pd.date_range("2010-01-01", periods=frames), "lat": lat, "lon": lon},
    )


def stations(frames, count, rng):
    """A long table, with a tenth of its rows missing."""
    points = rng.random((count, 2))
    times = pd.date_range("2010-01-01", periods=frames, freq="h")
    rows = pd.DataFrame(
        {
            "station": np.tile([f"S{number}" for number in range(count)], frames),
            "lon": np.tile(10 * points[:, 0], frames).round(4),
            "lat": np.tile(40 + 10 * points[:, 1], frames).round(4),
            "time": times.repeat(count),
            "no2": waves(points, frames, rng).ravel(),
            "o3": waves(points, frames, rng).ravel(),
        }
    )
    return rows[rng.random(len(rows)) > 0.1]


def simulation(frames, nodes, rng):
    """Points in 3-D, triangles, and each frame's fields."""
    points = rng.random((nodes, 2))
    velocity = np.stack([waves(points, frames, rng) for _ in range(3)], axis=-1) * np.float32(
        [1, 1, 0]
    )
    pairs = zip(velocity, waves(points, frames, rng), strict=True)
    fields = [{"velocity": v, "pressure": p} for v, p in pairs]
    return np.pad(points, [(0, 0), (0, 1)]), [("triangle", Delaunay(points).simplices)], fields


def netcdf_folder(folder, size, rng):
    dataset = sea(round(60 * size), 40_000, rng)
    for frame in range(dataset.sizes["time"]):
        dataset.isel(time=[frame]).to_netcdf(folder / f"day_{frame}.nc", engine="netcdf4")


def netcdf_file(folder, size, rng):
    encoding = {name: {"zlib": True, "complevel": 1} for name in "uv"}
    sea(120, 20_000 * size, rng).to_netcdf(folder / "sea.nc", engine="netcdf4", encoding=encoding)


def zarr(folder, size, rng):
    sea(round(120 * size), 20_000, rng).to_zarr(folder / "sea.zarr", consolidated=False)


def grib(folder, size, rng):
    import eccodes

    grid = {
        "Ni": 200, "Nj": 200,
        "iDirectionIncrementInDegrees": 0.1, "jDirectionIncrementInDegrees": 0.1,
        "latitudeOfFirstGridPointInDegrees": 49.9, "latitudeOfLastGridPointInDegrees": 30,
        "longitudeOfFirstGridPointInDegrees": 0, "longitudeOfLastGridPointInDegrees": 19.9,
    }  # fmt: skip
    with (folder / "air.grib2").open("wb") as file:
        for frame, values in enumerate(sea(round(100 * size), 40_000, rng).u.fillna(0).values):
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
            eccodes.codes_set_key_vals(message, {**grid, "step": frame, "bitsPerValue": 16})
            eccodes.codes_set_values(message, values.ravel())
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)


def cf_stations(folder, size, rng):
    rows = stations(round(1000 * size), 300, rng)
    places = rows.groupby("station", sort=False)[["lon", "lat"]].first()
    index = "obs", pd.factorize(rows.station)[0], {"instance_dimension": "station"}
    xr.Dataset(
        {"index": index, **{name: ("obs", rows[name].values) for name in ("time", "no2", "o3")}},
        {name: ("station", column.values) for name, column in places.items()},
        {"featureType": "timeSeries"},
    ).to_netcdf(folder / "stations.nc", engine="netcdf4")


def ugrid(folder, size, rng):
    from data_prep import to_dataset

    points = rng.random((round(10_000 * size), 2))
    fields = {name: waves(points, 200, rng) for name in "uv"}
    dataset = to_dataset(points, fields, np.arange(200.0), Delaunay(points).simplices)
    dataset.to_netcdf(folder / "harbour.nc", engine="netcdf4")


def long_csv(folder, size, rng):
    stations(round(1000 * size), 200, rng).to_csv(folder / "long.csv", index=False)


def wide_csv(folder, size, rng):
    rows = stations(2000, round(100 * size), rng)
    rows.pivot(index="time", columns="station", values="no2").to_csv(folder / "wide.csv")
    rows.groupby("station")[["lon", "lat"]].first().to_csv(folder / "places.csv")


def csv_folder(folder, size, rng):
    for name, rows in stations(2000, round(30 * size), rng).groupby("station"):
        rows.to_csv(folder / f"{name}.csv", index=False, sep=";", decimal=",")


def parquet(folder, size, rng):
    stations(round(1000 * size), 300, rng).to_parquet(folder / "long.parquet", index=False)


def vtu(folder, size, rng):
    points, cells, frames = simulation(round(20 * size), 20_000, rng)
    for number, fields in enumerate(frames):
        meshio.vtu.write(folder / f"flow_{number}.vtu", meshio.Mesh(points, cells, fields))


def pvd(folder, size, rng):
    vtu(folder, size, rng)
    entries = (f'<DataSet timestep="{n}" file="flow_{n}.vtu"/>' for n in range(round(20 * size)))
    collection = f"<Collection>{''.join(entries)}</Collection>"
    (folder / "flow.pvd").write_text(f'<VTKFile type="Collection">{collection}</VTKFile>')


def xdmf(folder, size, rng):
    points, cells, frames = simulation(round(50 * size), 20_000, rng)
    # meshio writes the HDF5 file into the working directory.
    with chdir(folder), meshio.xdmf.TimeSeriesWriter("flow.xdmf") as writer:
        writer.write_points_cells(points, cells)
        for time, fields in enumerate(frames):
            writer.write_data(time, point_data=fields)


def tfrecord(folder, size, rng):
    """Like CylinderFlow: 600 frames to a trajectory, each on its own mesh."""
    with (folder / "train.tfrecord").open("wb") as file:
        for points in rng.random((round(5 * size), 1900, 2)):
            arrays = paper_files.flow(points, Delaunay(points).simplices, 600)
            file.write(paper_files.record(paper_files.example(arrays)))
    widths = {"cells": 3, "mesh_pos": 2, "node_type": 1, "velocity": 2, "pressure": 1}
    features = {
        name: {
            "type": "dynamic" if len(arrays[name]) == 600 else "static",
            "shape": [600 if len(arrays[name]) == 600 else 1, -1, width],
            "dtype": arrays[name].dtype.name,
        }
        for name, width in widths.items()
    }
    (folder / "meta.json").write_text(json.dumps({"features": features}))


def scalar_flow(folder, size, rng):
    for number in range(3):
        path = folder / f"sim_{number:06}.tar"
        paper_files.write_plume(path, rng.integers(1000), round(3 * size), (50, 89, 50))


WRITERS = (
    netcdf_folder, netcdf_file, zarr, grib, cf_stations, ugrid, long_csv, wide_csv, csv_folder,
    parquet, vtu, pvd, xdmf, tfrecord, scalar_flow,
)  # fmt: skip
