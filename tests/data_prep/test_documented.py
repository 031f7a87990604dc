"""The documented commands, against independent readings of the sources."""

import re
import shlex
import tarfile
from pathlib import Path

import meshio
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial import KDTree

from fen_dist import prepare, train
from tests.data_prep.readers import test_simulations as simulations
from tests.data_prep.readers import test_stations as stations
from tests.data_prep.samples import TINY_RUN, build, coordinates, only, saved, sea
from tests.manual import DOCS, commands, examples, run
from tests.tiny import load_settings


def test_every_command_and_example_for_your_own_data_works(tmp_path, monkeypatch):
    from data_prep import to_dataset

    monkeypatch.chdir(tmp_path)
    saved(sea(), tmp_path / "currents" / "a.nc")
    saved(sea().expand_dims(depth=[2.5, 12.54]), tmp_path / "ocean" / "a.nc")
    for number in range(3):
        saved(sea(4).assign_attrs(reynolds=100 * number), tmp_path / "runs" / f"{number}" / "a.nc")
    Path("long.csv").write_text(stations.TEXT)
    stations.WIDE.to_csv("wide.csv")
    stations.PLACES.to_csv("places.csv")
    to_dataset(stations.PLACES[["lon", "lat"]], {"no2": stations.VALUES}).to_netcdf("stations.nc")
    points = simulations.POINTS[:, :2]
    mesh = to_dataset(points, {"u": np.ones((9, len(points)))}, cells=simulations.QUADS)
    mesh.to_netcdf("harbour.nc")
    simulations.write_series(tmp_path / "frames")
    simulations.write_pvd(Path("flow.pvd"), [(n, f"frames/flow_{n}.vtu") for n in range(12)])

    for command in commands("data.md"):
        run(*command)
    page = (DOCS / "data.md").read_text()
    exec(examples("data.md")[0], {})
    exec(examples("store.md")[0].replace("1000", "all"), {"xarray": xr})
    for setting in re.findall(r"`('?data\.\w[\w.]*=[^`]*)`", page):
        load_settings(shlex.split(setting))

    assert Path("mesh.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(tmp_path.glob("*.zarr/manifest.json"))) == 11


def gridded(dataset, lon="longitude", lat="latitude", time="time"):
    x, y = xr.broadcast(dataset[lon], dataset[lat])
    points = np.column_stack([x.values.ravel(), y.values.ravel()])
    return points, lambda name: dataset[name].transpose(time, *x.dims).values.reshape(-1, x.size)


def netcdf(paths):
    parts = [xr.load_dataset(path, decode_times=False) for path in sorted(paths)]
    return xr.concat(
        parts, "time", data_vars="minimal", coords="minimal", compat="override", join="override"
    )


def vtu(paths):
    meshes = [meshio.vtu.read(path) for path in sorted(paths)]

    def field(name):
        if name in meshes[0].point_data:
            return np.array([mesh.point_data[name] for mesh in meshes])
        return field(name[:-2])[..., "xyz".index(name[-1])]

    return meshes[0].points, field


def muroto(folder, scratch):
    with tarfile.open(next(folder.glob("*.tar.xz"))) as archive:
        archive.extractall(scratch, filter="data")
    return gridded(netcdf(scratch.glob("*.nc")).isel(depth=0))


def pm10(folder, _):
    table = pd.read_csv(next(folder.iterdir())).pivot(
        index="date", columns=["lon", "lat"], values="pm10"
    )
    return np.array(table.columns.tolist()), lambda _: table.to_numpy()


def molene(folder, scratch):
    with tarfile.open(folder / "RADOMEH.tar.gz") as archive:
        archive.extractall(scratch, filter="data")
    places = pd.read_csv(folder / "weather_stations.csv", index_col=0)
    series = {
        int(path.stem[-8:]): pd.read_csv(path, na_values="mq")
        .dropna(subset="date")
        .set_index("date")
        .t
        for path in scratch.glob("RADOMEH_*")
    }
    table = pd.DataFrame(
        {key: own for key, own in series.items() if key in places.index}
    ).sort_index()

    def degrees(text):
        return np.dot([int(part) for part in re.findall(r"\d+", text)], [1, 1 / 60, 1 / 3600])

    points = places.loc[table.columns, ["Longitude", "Latitude"]].map(degrees) * [-1, 1]
    return points.to_numpy(), lambda _: table.to_numpy()


def storm(folder, _):
    parts = [xr.load_dataset(path).drop_vars("reftime") for path in folder.iterdir()]
    return gridded(xr.merge(parts, compat="override", join="exact"), "lon", "lat", "timestep")


TRUTH = {
    "globcurrent-agulhas": lambda f, _: gridded(netcdf(f.iterdir()), "lon", "lat"),
    "cmems-muroto-daily": muroto,
    "cmems-blacksea-l4": lambda f, _: gridded(netcdf(f.glob("2016*")), "lon", "lat"),
    "cmems-glorys-3d": lambda f, _: gridded(netcdf(f.iterdir()).isel(depth=0)),
    "roms-arctic20": lambda f, _: gridded(netcdf(f.iterdir()).isel(depth=0)),
    "ncar-storm-1996": storm,
    "hadcm3-360day": lambda f, _: gridded(netcdf(f.iterdir())),
    "pm10-germany": pm10,
    "molene": molene,
    "cylinderflow-frames": lambda f, _: vtu(f.glob("*.vtu")),
    "fenics-heat-pvd": lambda f, _: vtu(f.glob("*.vtu")),
    "adh-sandiego-ugrid": lambda f, _: gridded(netcdf(f.iterdir()), "node_x", "node_y"),
    "era5-global-msl": lambda f, _: gridded(
        xr.open_zarr(next(f.glob("*.zarr"))), time="valid_time"
    ),
    "aneurysm-3d-vtu": lambda f, _: vtu(f.glob("*.vtu")),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TRUTH)
def test_each_public_set_becomes_a_store_with_the_sources_values(
    shared, tmp_path, monkeypatch, name
):
    monkeypatch.chdir(tmp_path)
    (command,) = (own for own in commands("datasets.md") if f"data.source=$DATA/{name}" in own)
    assert prepare.main([part.replace("$DATA", str(shared / "data")) for part in command[1:]]) == 0

    (store,) = tmp_path.glob("*.zarr")
    level = build(None, store)
    points, field = TRUTH[name](shared / "data" / name, tmp_path / "unpacked")
    ours = coordinates(level)
    distance, nodes = KDTree(points[:, : ours.shape[1]]).query(ours)
    assert distance.max() < 1e-7
    expected = np.stack([field(variable)[:, nodes] for variable in level.schema.variables], axis=-1)
    np.testing.assert_allclose(only(level).values[:], expected, rtol=1e-7)
    if name in ("ncar-storm-1996", "fenics-heat-pvd"):
        assert train.main([f"data.store={store}", *TINY_RUN]) == 0
