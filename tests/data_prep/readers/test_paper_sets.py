"""The paper's three data sets, from small files in their exact layouts to a trained model."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import meshio
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from benchmarks.paper_files import example, flow, record, write_plume
from data_prep.io.errors import UserError, reading
from data_prep.readers import tfrecord
from data_prep.readers.piece import Workers
from data_prep.settings import DataSettings
from fen_dist import prepare, train
from tests.data_prep.samples import TINY_RUN, build, coordinates, only, saved, sea


def trained(folder, preset, source, *more):
    """Train with a preset, and return the store's level."""
    places = [f"data.source={source}", f"data.store={folder}/a.zarr", f"run.dir={folder}/run"]
    assert train.main([preset, *places, *TINY_RUN, *more]) == 0
    assert np.isfinite(json.loads((folder / "run" / "metrics.json").read_text())["test"]["mae"])
    return build(None, folder / "a.zarr")


@pytest.mark.slow
def test_black_sea(shared, tmp_path):
    (path,) = (shared / "data" / "cmems-blacksea-l4").glob("dt_*.nc")
    coast = xr.load_dataset(path).adt.isel(time=0, drop=True).drop_encoding()
    time = pd.date_range("2016-01-01", "2019-12-31", freq="20D")
    season = xr.DataArray(np.sin(time.day_of_year / 58).to_numpy(), {"time": time})
    depth = xr.DataArray([0, 1, 2], {"depth": np.float32([7.51, 12.536, 17.58])})
    fields = {
        name: (n * season + depth + coast).astype("f4")
        for n, name in enumerate(["uo", "vo", "thetao"])
    }
    for name, field in fields.items():
        saved(field.to_dataset(name=name), tmp_path / "in" / f"{name}.nc")

    level = trained(tmp_path, "black_sea", tmp_path / "in")

    own = only(level)
    lon, lat = (xr.DataArray(axis, dims="node") for axis in coordinates(level).T)
    expected = fields["thetao"][:, 1].sel(longitude=lon, latitude=lat, method="nearest")
    np.testing.assert_array_equal(own.values[:][..., 2], expected)
    assert own.values.shape == (len(time), 1000, 3)
    assert [set(time.year[frames]) for frames in own.splits.values()] == [
        {2016, 2017},
        {2018},
        {2019},
    ]
    assert (np.ptp(level.statistics.daily_mean, axis=0) > 0).tolist() == [False, False, True]
    lon, lat = (
        xr.DataArray(axis, dims="cell") for axis in coordinates(level)[own.mesh.cells].mean(1).T
    )
    assert coast.sel(longitude=lon, latitude=lat, method="nearest").isnull().mean() < 0.003


@pytest.mark.slow
def test_scalar_flow(tmp_path):
    (tmp_path / "in").mkdir()
    for number in (0, 63, 64, 84):
        volumes = write_plume(tmp_path / "in" / f"sim_{number:06}.tar", number, 4, (100, 178, 3))

    level = trained(tmp_path, "scalar_flow", tmp_path / "in")

    parts = [[part for part, frames in own.splits.items() if frames] for own in level.trajectories]
    assert parts == [["train"], ["train"], ["val"], ["test"]]
    own = level.trajectories[-1]
    z, y = np.round(100 * own.mesh.points.T - 0.5).astype(int)
    assert len(z) == 1000
    assert (z.min() >= 20, z.max() < 80, y.max() < 140) == (True, True, True)
    last = np.concatenate([volumes["velocity", 4], volumes["density", 4]], axis=-1).mean(axis=2)
    np.testing.assert_allclose(own.values[3:][0], last[z, y], rtol=1e-6)
    np.testing.assert_allclose(own.times, np.arange(1, 5) / 60)


@pytest.mark.parametrize("kept", [3 * 2048, 3 * 2048 + 900])
def test_a_truncated_archive_is_named(tmp_path, kept):
    path = tmp_path / "sim_000000.tar"
    write_plume(path, 0, 4, (5, 6, 8))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"sim_000000\.tar cannot be read"):
        build(path, tmp_path / "a.zarr")


@pytest.fixture
def server(tmp_path):
    """Serves `tmp_path / "web"` on loopback; `.asked` lists the paths that were requested."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            web.asked.append(self.path)

    (tmp_path / "web").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "web")) as web:
        web.asked, web.url = [], f"http://127.0.0.1:{web.server_port}/"
        threading.Thread(target=web.serve_forever, daemon=True).start()
        yield web
        web.shutdown()


@pytest.mark.slow
def test_cylinder_flow_from_a_url(shared, tmp_path, server):
    meta = (shared / "data" / "cylinderflow-meta" / "meta.json").read_bytes()
    (tmp_path / "web" / "meta.json").write_bytes(meta)
    mesh = meshio.vtu.read(shared / "data" / "cylinderflow-frames" / "cylinder_0.vtu")
    runs = [flow(mesh.points[:, :2] * [1 + n / 10, 1], mesh.cells[0].data, 600) for n in range(4)]
    for name, own in {"train": runs[:2], "valid": runs[2:3], "test": runs[3:]}.items():
        content = b"".join(record(example(arrays)) for arrays in own)
        (tmp_path / "web" / f"{name}.tfrecord").write_bytes(content)
    cache = f"data.cache={tmp_path}/cache"

    # A stride keeps the scoring of all test windows short.
    level = trained(tmp_path, "cylinder_flow", server.url, cache, "data.frame_stride=100")

    found = {own.name: own for own in level.trajectories}
    for name, arrays in zip(["train/0", "train/1", "valid/0", "test/0"], runs, strict=True):
        own = found[name]
        nodes = own.mesh.source_nodes
        np.testing.assert_array_equal(own.mesh.points, arrays["mesh_pos"][nodes])
        assert set(map(frozenset, nodes[own.mesh.cells])) == set(map(frozenset, arrays["cells"]))
        np.testing.assert_array_equal(own.values[:][..., :2], arrays["velocity"][::100, nodes])
        np.testing.assert_array_equal(own.values[:][..., 2], arrays["pressure"][::100, nodes])
        wall = np.isin(arrays["node_type"][nodes], [4, 6])
        np.testing.assert_array_equal(own.mesh.fixed.T, [wall, wall, np.zeros_like(wall)])
        np.testing.assert_allclose(own.times, np.arange(6))
    server.asked.clear()
    again = ["cylinder_flow", f"data.source={server.url}", f"data.store={tmp_path}/b.zarr", cache]
    assert prepare.main(again) == 0
    assert not server.asked


def test_a_missing_download_is_named_and_leaves_nothing(tmp_path, server):
    with pytest.raises(UserError, match=r"gone\.nc does not exist"):
        build(server.url + "gone.nc", tmp_path / "a.zarr", cache=str(tmp_path / "cache"))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_urls_token_stays_out_of_the_store(tmp_path, server):
    saved(sea(), tmp_path / "web" / "a.nc")
    url, store = server.url + "a.nc?token=sesame", tmp_path / "a.zarr"
    for _ in range(2):
        assert len(only(build(url, store, cache=str(tmp_path / "cache"))).times) == 20
    assert set(server.asked) == {"/a.nc?token=sesame"}
    assert "sesame" not in (store / "manifest.json").read_text()


@pytest.fixture
def small_example(tmp_path):
    arrays = flow(np.array([[0, 0], [1, 0], [0, 1], [1, 1.0]]), np.array([[0, 1, 2], [1, 2, 3]]), 3)
    features = {
        name: {
            "type": "dynamic" if dynamic else "static",
            "shape": [3 if dynamic else 1, -1, width],
            "dtype": f"<dtype: '{arrays[name].dtype.name}'>",
        }
        for name, dynamic, width in zip(arrays, [0, 0, 0, 1, 1], [3, 2, 1, 2, 1], strict=True)
    }
    (tmp_path / "meta.json").write_text(json.dumps({"dt": 0.01, "features": features}))
    return example(arrays)


def test_damaged_records_are_named_with_the_cause(tmp_path, small_example):
    path, whole = tmp_path / "train.tfrecord", record(small_example)
    for content, cause in [
        (whole + whole[:-9], f"cannot be read: the record at byte {len(whole)} is truncated"),
        (whole[:40] + b"?" + whole[41:], "fails its checksum"),
    ]:
        path.write_bytes(content)
        with pytest.raises(UserError, match=rf"train\.tfrecord.*{cause}"):
            build(path, tmp_path / "a.zarr")
        assert not (tmp_path / "a.zarr").exists()


def test_fuzzed_records_are_read_or_refused(tmp_path, small_example):
    rng, path, refused = np.random.default_rng(0), tmp_path / "train.tfrecord", []
    here = Workers(tmp_path, lambda task, items, _: map(task, items))
    for attempt in range(600):
        # Half are damaged inside valid checksums, so that they reach the parser proper.
        inside = attempt % 2
        content = bytearray(small_example if inside else record(small_example))
        at = rng.integers(len(content))
        content[at : at + rng.integers(6)] = bytes([content[at] ^ 0xFF]) + rng.bytes(
            rng.integers(4)
        )
        path.write_bytes(record(bytes(content)) if inside else content)
        try:
            with reading(str(path)):
                (piece,) = tfrecord.scan([str(path)], DataSettings(), here)
        except UserError as error:
            refused.append(str(error))
        else:
            assert inside
            (pressure,) = piece.load(["pressure"], np.arange(3))
            assert pressure.shape == (3, piece.domain.size)
    assert 300 < len(refused) < 600
    assert all("train.tfrecord" in message for message in refused)
