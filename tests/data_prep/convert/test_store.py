import json
import logging
import os
import pickle
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import data_prep
from data_prep.convert import levels, source_values
from data_prep.convert.raw import open_raw
from data_prep.io.errors import UserError
from data_prep.io.formats import from_tree, to_tree
from data_prep.records import Schema
from data_prep.store.reading import open_level, read_source_nodes
from data_prep.store.summary import describe
from tests.data_prep.samples import assert_same, build, contents, coordinates, only, saved, sea

SPLIT = ["2020-01-13", "2020-01-17"]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """Eight frames to a source chunk, and four to a chunk of 60 nodes."""
    monkeypatch.setattr(source_values, "_CHUNK_BYTES", 8 * 120 * 2 * 4)
    monkeypatch.setattr(levels, "_CHUNK_BYTES", 4 * 60 * 2 * 4)


@pytest.fixture
def raw(tmp_path):
    return saved(sea(), tmp_path / "raw" / "a.nc").parent


@pytest.fixture
def store(tmp_path):
    return tmp_path / "a.zarr"


@contextmanager
def interrupted_at(progress):
    """Press Ctrl-C when the job reports this progress."""

    class Watcher(logging.Handler):
        def emit(self, record):
            if re.match(progress, record.getMessage()):
                raise KeyboardInterrupt

    log, watcher = logging.getLogger("data_prep"), Watcher()
    log.setLevel(logging.DEBUG)
    log.addHandler(watcher)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        log.removeHandler(watcher)


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 70), st.sampled_from(["f4", "f8"]))
def test_arrays_come_back_exactly(tmp_path_factory, seed, dim, frames, dtype):
    rng = np.random.default_rng(seed)
    points, times = rng.normal(size=(30, dim)), np.cumsum(rng.uniform(0.1, 2, frames))
    values = rng.normal(size=(frames, 30, 2)).astype(dtype)
    values[1:][rng.random((frames - 1, 30, 2)) < 0.3] = np.nan
    values[frames // 2 + 1 :: 2] = np.nan
    store = tmp_path_factory.mktemp("round") / "a.zarr"

    own = only(data_prep.from_arrays(points, {"<b>x</b>": values}, store, times=times))

    nodes = own.mesh.source_nodes
    start, stop = sorted(rng.integers(0, frames + 1, 2))
    assert sorted(nodes) == list(range(30))
    assert own.values[:].dtype == dtype
    np.testing.assert_array_equal(own.mesh.points, points[nodes])
    np.testing.assert_array_equal(own.times, times)
    np.testing.assert_array_equal(own.values[start:stop], values[start:stop, nodes])
    np.testing.assert_array_equal(own.observed, np.isfinite(values).sum(axis=(1, 2)))


def test_datasets_from_python_become_trajectories(raw, store, tmp_path):
    assert_same(data_prep.from_xarray(sea(), tmp_path / "b.zarr"), build(raw, store))
    runs = {"calm": sea(5).u, "windy": sea(7).u.chunk(time=2), "storm": sea(4).u[:, :8]}
    level = data_prep.from_xarray(runs, tmp_path / "c.zarr", split=[["calm"], ["windy"], ["storm"]])
    shapes = {own.name: own.values.shape for own in level.trajectories}
    assert shapes == {"calm": (5, 116, 1), "windy": (7, 116, 1), "storm": (4, 92, 1)}


def test_xarray_opens_a_level_as_ugrid(raw, store):
    level = build(raw, store, nodes=60)
    opened = xr.open_zarr(store, group="levels/60/0", consolidated=False)
    x, y = (opened[name] for name in opened.mesh.node_coordinates.split())
    expected = sea().v.sel(lon=x.compute(), lat=y.compute(), method="nearest", tolerance=1e-8)
    np.testing.assert_array_equal(opened.state.sel(feature="v"), expected)
    np.testing.assert_array_equal(opened.time, sea().time)
    np.testing.assert_array_equal(
        opened[opened.mesh.face_node_connectivity], only(level).mesh.cells
    )


def test_a_level_is_added_without_the_raw_files(raw, store, tmp_path):
    expected = build(raw, tmp_path / "b.zarr", nodes=0.25, sampler="kmedoids")
    first = build(raw, store, nodes=60)
    shutil.rmtree(raw)
    added = build(raw, store, nodes=0.25, sampler="kmedoids")
    assert_same(added, expected)
    assert len(only(added).mesh.points) == 29
    assert added.fingerprint == expected.fingerprint != first.fingerprint
    assert_same(build(None, store), first)
    assert build(None, store, nodes=5000).name == "all"


def test_an_existing_store_opens_without_the_conversions_libraries(raw, store):
    build(raw, store)
    script = (
        "import sys, data_prep as d; d.prepare(d.DataSettings(*sys.argv[1:]));"
        "assert not {'dask', 'xarray', 'pandas', 'scipy', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, raw, store], check=True)


def test_values_stream_through_a_bounded_cache(raw, store, monkeypatch):
    expected = only(build(raw, store, nodes=60)).values[:]
    monkeypatch.setattr("data_prep.store.frames.CACHE_BYTES", expected.nbytes // 2)
    values = pickle.loads(pickle.dumps(only(open_level(str(store), "60")).values))
    for start in (0, 13, 2, 16, 7):
        np.testing.assert_array_equal(values[start : start + 4], expected[start : start + 4])
    shutil.rmtree(store / "levels/60/0/state/c")
    np.testing.assert_array_equal(values[7:11], expected[7:11])
    with pytest.raises(UserError, match="damaged"):
        values[16:20]


@pytest.mark.parametrize("harm", ["delete", "flip", "truncate"])
def test_a_lost_or_corrupt_chunk_is_an_error(raw, store, harm):
    build(raw, store, nodes=60)
    for key in ("source/0/values/c/1/0/0", "levels/60/0/state/c/2/0/0"):
        chunk, content = store / key, (store / key).read_bytes()
        chunk.write_bytes(
            content[:50] + (bytes([content[50] ^ 1]) + content[51:]) * (harm == "flip")
        )
        if harm == "delete":
            chunk.unlink()
        with pytest.raises(UserError, match=f"damaged at {key.partition('/c/')[0]}"):
            describe(str(store))
        with pytest.raises(UserError, match="damaged"):
            only(build(None, store, nodes=30 if "source" in key else 60)).values[7:9]
        chunk.write_bytes(content)
    assert "match their checksums" in describe(str(store))


def test_a_store_of_a_later_format_is_refused(raw, store):
    build(raw, store)
    manifest = json.loads((store / "manifest.json").read_text())
    (store / "manifest.json").write_text(json.dumps({**manifest, "format": 99}))
    with pytest.raises(UserError, match="format 99"):
        build(None, store)


def test_a_folder_that_is_no_store_is_left_alone(raw):
    (raw / "unfinished").mkdir()
    before = contents(raw)
    with pytest.raises(UserError, match="exists, but is not a store"):
        build(raw, raw)
    assert contents(raw) == before


@pytest.mark.parametrize("other", [{"variables": ["u"]}, {"split": SPLIT}, {"frame_stride": 2}])
def test_other_settings_are_refused_by_name(raw, store, other):
    build(raw, store)
    before = contents(store)
    for origin in (raw, None):
        with pytest.raises(UserError, match=f"data.{next(iter(other))} is"):
            build(origin, store, append=True, **other)
    assert contents(store) == before


def test_other_or_changed_sources_are_refused(raw, store, tmp_path):
    build(raw, store)
    before = contents(store)
    with pytest.raises(UserError, match=r"other sources.*lacks a\.nc"):
        build(saved(sea(), tmp_path / "b.nc"), store, append=True)
    saved(sea() + 1, raw / "a.nc")
    with pytest.raises(UserError, match=r"changed: a\.nc"):
        build(raw, store)
    with pytest.raises(UserError, match=r"a\.nc no longer agrees with frame 0"):
        build(raw, store, append=True)
    assert contents(store) == before


def test_moved_and_touched_files_are_the_same_source(raw, store, tmp_path):
    fingerprint = build(raw, store).fingerprint
    os.utime(raw / "a.nc", (1e9, 1e9))
    moved = build(raw.rename(tmp_path / "moved"), store.rename(tmp_path / "moved.zarr"))
    assert moved.fingerprint == fingerprint


def test_sources_are_found_through_links_and_beside_the_store(raw, tmp_path):
    saved(sea(5, first=20), tmp_path / "later" / "b.nc")
    (raw / "later").symlink_to(tmp_path / "later")
    for _ in range(2):
        assert len(only(build(raw / ".." / "raw", raw / "inside.zarr")).times) == 25


def test_an_interrupted_conversion_is_no_store_and_continues(raw, store, tmp_path):
    expected = build(raw, tmp_path / "b.zarr", nodes=60)
    with interrupted_at("Converting chunks: 2 of 3"):
        build(raw, store, nodes=60)
    with pytest.raises(UserError, match="unfinished"):
        describe(str(store))
    assert not list(store.rglob("zarr.json"))

    done = {path: path.stat().st_mtime_ns for path in store.glob("source/0/values/c/*/0/0")}
    assert_same(build(raw, store, nodes=60), expected)
    assert len(done) == 2 and all(path.stat().st_mtime_ns == done[path] for path in done)
    assert contents(store) == contents(tmp_path / "b.zarr")


def test_work_on_files_that_have_changed_since_the_interruption_is_redone(raw, store, tmp_path):
    with interrupted_at("Converting chunks: 2 of 3"):
        build(raw, store)
    saved(sea() + 1, raw / "a.nc")
    assert_same(build(raw, store), build(raw, tmp_path / "b.zarr"))


def test_new_files_are_noticed_and_appended_to_every_level(raw, store, tmp_path):
    before = [build(raw, store, nodes=nodes) for nodes in (60, 1.0)]
    saved(sea(15, first=18), raw / "b.nc")
    with pytest.raises(UserError, match=r"new: b\.nc.*fen_dist\.prepare"):
        build(raw, store)

    build(raw, store, append=True)

    for old, nodes in zip(before, (60, 1.0), strict=True):
        level = build(raw, store, nodes=nodes)
        assert_same(
            level, build(raw, tmp_path / "b.zarr", nodes=nodes, split=["2020-01-15", "2020-01-18"])
        )
        assert level.fingerprint == old.fingerprint
        np.testing.assert_array_equal(only(level).mesh.node_std, only(old).mesh.node_std)
    assert "2020-02-02" in describe(str(store))


def test_a_file_that_has_grown_is_appended(raw, store):
    build(raw, store, split=SPLIT)
    saved(sea(25), raw / "a.nc")
    assert only(build(raw, store, split=SPLIT, append=True)).splits["test"] == range(16, 25)


def test_earlier_frames_cannot_be_appended(store, tmp_path):
    raw = saved(sea(first=5), tmp_path / "raw" / "a.nc").parent
    build(raw, store)
    saved(sea(5), raw / "b.nc")
    with pytest.raises(UserError, match=r"b\.nc.*Only later frames"):
        build(raw, store, append=True)


def test_a_new_trajectory_joins_the_test_split(store, tmp_path):
    for number in (1, 2, 3):
        saved(sea(5) + number, tmp_path / "raw" / f"run_{number}" / "a.nc")
    before = build(tmp_path / "raw", store, nodes=60)
    saved(sea(6).isel(lat=slice(8)), tmp_path / "raw" / "run_0" / "a.nc")
    level = build(tmp_path / "raw", store, nodes=60, append=True)
    new = level.trajectories[3]
    assert (new.name, new.splits["test"], level.fingerprint) == (
        "run_0",
        range(6),
        before.fingerprint,
    )
    assert np.isnan(new.mesh.node_mean).all()
    assert coordinates(level, 3)[:, 1].max() == pytest.approx(43.5)


@pytest.mark.parametrize("moment", [r"Writing level \d+: 1 of", "Writing meshes: 1 of 1"])
def test_an_interrupted_append_or_level_harms_nothing(raw, store, moment):
    before = build(raw, store, nodes=60)
    values = only(before).values[:]
    saved(sea(9, first=20), raw / "b.nc")
    for origin, nodes in ((raw, 60), (None, 30)):
        with interrupted_at(moment):
            build(origin, store, nodes=nodes, append=True)
        np.testing.assert_array_equal(only(build(None, store)).values[:], values)
        assert_same(build(None, store), before)
        assert "match their checksums" in describe(str(store))
    assert only(build(raw, store, nodes=30, append=True)).values[:].shape == (29, 30, 2)


def test_new_files_are_read_the_way_a_schema_says(store, tmp_path):
    deep = sea(30).assign(bed=lambda d: d.lat + d.lon).expand_dims(depth=[1.0, 5.0])
    options = {"variables": ["u"], "inputs": ["v", "bed"], "select": {"depth": 5}}
    level = build(saved(deep.isel(time=slice(20)), tmp_path / "a.nc"), store, **options)
    schema = from_tree(Schema, to_tree(level.schema))
    assert schema == level.schema
    files = [
        saved(deep[["u"]].isel(time=[25]), tmp_path / "u.nc"),
        saved(deep[["v"]].isel(time=[25, 26]), tmp_path / "v.nc"),
    ]

    with open_raw([str(file) for file in files], schema) as (own,):
        assert [schema.format_time(time) for time in own.times] == ["2020-01-26", "2020-01-27"]
        np.testing.assert_array_equal(own.values[:1].ravel(), sea(30).u[25].values.ravel())
        np.testing.assert_array_equal(own.forcing[1:].ravel(), sea(30).v[26].values.ravel())
        assert np.isnan(own.values[1:]).all()
        assert np.isnan(own.read_static()[0]).all()
        assert (
            own.domain.key
            == read_source_nodes(str(store), next((store / "sites").glob("*/")).name).domain.key
        )
