"""Dask clusters, object storage and two writers at once."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import psutil
import pytest
from distributed import Client, LocalCluster

from data_prep.convert import source_values, tasks
from data_prep.io import lock
from data_prep.io.errors import UserError
from data_prep.settings import DaskSettings
from data_prep.store.summary import describe
from tests.data_prep.samples import assert_same, build, contents, only, saved, sea

pytestmark = pytest.mark.slow


@pytest.fixture
def raw(tmp_path, monkeypatch):
    monkeypatch.setattr(source_values, "_CHUNK_BYTES", 2 * 120 * 2 * 4)
    return saved(sea(200), tmp_path / "raw" / "a.nc").parent


def test_a_worker_killed_in_mid_job_changes_no_value(raw, tmp_path):
    build(raw, tmp_path / "alone.zarr", nodes=60)
    store, done_at_kill = tmp_path / "a.zarr", []
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        finished = threading.Event()

        def kill_a_worker():
            while len(list(store.glob("unfinished/*"))) < 10 and not finished.is_set():
                time.sleep(0.005)
            psutil.Process(cluster.workers[0].pid).kill()
            done_at_kill.append(len(list(store.glob("unfinished/*"))))

        with ThreadPoolExecutor() as pool:
            pool.submit(kill_a_worker)
            try:
                build(raw, store, nodes=60, dask=DaskSettings(address=cluster.scheduler_address))
            finally:
                finished.set()
    assert 10 <= done_at_kill[0] < 100
    written = {path: data for path, data in contents(store).items() if path.suffix != ".partial"}
    assert written == contents(tmp_path / "alone.zarr")


def test_only_a_large_input_starts_a_cluster(raw, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "data_prep")
    small = build(raw, tmp_path / "small.zarr")
    assert "Dask cluster" not in caplog.text
    monkeypatch.setattr(tasks, "LARGE_BYTES", 1000)
    monkeypatch.setattr("dask.system.CPU_COUNT", 2)
    assert_same(build(raw, tmp_path / "large.zarr"), small)
    assert "Dask cluster at tcp://127.0.0.1" in caplog.text


def test_a_mistake_found_by_a_worker_is_one_message(raw, tmp_path, capfd):
    saved(sea(1, first=100) + 1, raw / "b.nc")
    with pytest.raises(UserError, match="different values"):
        build(raw, tmp_path / "a.zarr", dask=DaskSettings(workers=1))
    assert not (tmp_path / "a.zarr").exists()
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize("storage", ["", "memory://"])
def test_two_writers_at_once_leave_one_sound_store(tmp_path, monkeypatch, storage):
    monkeypatch.setattr(lock, "SECONDS_BETWEEN_RENEWALS", 0.5)
    store = f"{storage}{tmp_path}/a.zarr"
    with ThreadPoolExecutor() as pool:
        # NetCDF is not for threads, so they read Zarr.
        sea(200).to_zarr(tmp_path / "raw.zarr", consolidated=False)
        jobs = [pool.submit(build, tmp_path / "raw.zarr", store, nodes=n) for n in (40, 60)]
    assert [len(only(job.result()).mesh.points) for job in jobs] == [40, 60]
    assert all(f"levels/{n}/0" in describe(store) for n in (40, 60))


@pytest.fixture
def bucket(monkeypatch):
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = "http://{}:{}".format(*server.get_host_and_port())
    settings = {"endpoint_url": url, "key": "testing", "secret": "testing"}
    monkeypatch.setitem(fsspec.config.conf, "s3", settings)
    s3 = fsspec.filesystem("s3")
    s3.mkdir("data-prep")
    yield s3
    server.stop()


def test_sources_and_stores_work_on_object_storage(bucket, tmp_path):
    raw, store = "s3://data-prep/raw", "s3://data-prep/a.zarr"
    options = {"split": ["2020-01-13", "2020-01-17"], "cache": str(tmp_path / "cache")}
    bucket.put_file(str(saved(sea(), tmp_path / "raw" / "a.nc")), f"{raw}/a.nc")
    build(raw, store, **options)
    bucket.put_file(str(saved(sea(5, first=20), tmp_path / "raw" / "b.nc")), f"{raw}/b.nc")

    level = build(raw, store, append=True, nodes=60, **options)

    expected = build(tmp_path / "raw", tmp_path / "a.zarr", nodes=60, **options)
    assert_same(level, expected)
    assert "match their checksums" in describe(store)
    sea(25).to_zarr(f"{raw}.zarr", consolidated=False)
    remote = build(f"{raw}.zarr", tmp_path / "b.zarr", nodes=60, variables=["u", "v"], **options)
    assert_same(remote, expected)
    bucket.rm(f"{store}/levels/60/0/state/c/0/0/0")
    with pytest.raises(UserError, match="damaged"):
        only(build(None, store, nodes=60)).values[:2]
