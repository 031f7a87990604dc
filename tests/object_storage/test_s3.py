"""Runs on S3: on moto, which answers as AWS does, and on SeaweedFS."""

import logging
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import fsspec
import pytest

from data_prep.io import files, lock, outages
from data_prep.io.errors import UserError
from fen_dist.train import main
from fen_dist.training.checkpoints import Checkpoints
from tests.object_storage.servers import Moto, SeaweedFS, free_ports
from tests.processes import wait_until
from tests.tiny import history, weights

pytestmark = pytest.mark.slow


def use_server(patch, port):
    settings = {"endpoint_url": f"http://127.0.0.1:{port}", "key": "testing", "secret": "testing"}
    settings["config_kwargs"] = {"retries": {"max_attempts": 0}}  # Its own would only take time.
    patch.setitem(fsspec.config.conf, "s3", settings)


@pytest.fixture(scope="module", params=[Moto, SeaweedFS])
def server(request, tmp_path_factory):
    server = request.param(tmp_path_factory.mktemp("s3"))
    server.start()
    # A new SeaweedFS holds up its second write for 15 s, so that s3fs sends it twice.
    with pytest.MonkeyPatch.context() as patch:
        use_server(patch, server.port)
        fsspec.filesystem("s3").mkdir("warm-up")
        for _ in range(3):
            files.write("s3://warm-up/file", "content")
            time.sleep(0.2)
    yield server
    server.stop()


@pytest.fixture
def s3(server, monkeypatch):
    use_server(monkeypatch, server.port)
    monkeypatch.setattr(lock, "SECONDS_BETWEEN_RENEWALS", 0.2)
    monkeypatch.setattr(outages, "PAUSE", 0.2)
    other, bucket = fsspec.filesystem("s3", skip_instance_cache=True), uuid.uuid4().hex
    other.mkdir(bucket)
    return SimpleNamespace(other=other, bucket=bucket, run=f"s3://{bucket}/run")


def test_a_killed_run_resumes(s3, tiny):
    assert main([*tiny, f"run.dir={s3.run}", "train.epochs=1"]) == 0
    s3.other.pipe_file(f"{s3.run}/.lock", b"a run that died")
    assert main([*tiny, f"run.dir={s3.run}", "train.epochs=2"]) == 0
    assert len(history(s3.run)) == 2 and ".lock" not in files.names(s3.run)


def test_a_live_lock_that_came_after_a_listing_is_respected(s3):
    files.write(f"{s3.run}/config.yaml", "")
    assert files.names(s3.run) == ["config.yaml"]

    def renew():
        while not refusal.done():
            s3.other.pipe_file(f"{s3.run}/.lock", uuid.uuid4().bytes.hex().encode())

    s3.other.pipe_file(f"{s3.run}/.lock", b"alive")
    with ThreadPoolExecutor() as pool:
        refusal = pool.submit(lock.exclusive(s3.run).__enter__)
        renew()
    with pytest.raises(UserError, match="Another run is using"):
        refusal.result()


def test_of_two_that_find_no_lock_only_one_gets_it(s3):
    lock._create(f"{s3.run}/.lock", "first")
    with pytest.raises(lock._Held):
        lock._create(f"{s3.run}/.lock", "second")


def test_empty_folders_from_a_console_take_a_store_and_a_run(s3, tiny):
    for name in ("run/", "store/"):
        s3.other.call_s3("put_object", Bucket=s3.bucket, Key=name, Body=b"")
    source = tiny[0].partition("=")[2].replace("wave.zarr", "wave.nc")
    where = [f"data.source={source}", f"data.store=s3://{s3.bucket}/store", f"run.dir={s3.run}"]
    assert main([*tiny[1:], *where, "train.epochs=1"]) == 0


def stop_at_checkpoint(server, monkeypatch, number):
    save = Checkpoints.save

    def saving(self, checkpoint):
        if checkpoint.progress.epoch == number:
            monkeypatch.setattr(Checkpoints, "save", save)
            server.stop()
        save(self, checkpoint)

    monkeypatch.setattr(Checkpoints, "save", saving)


def test_a_run_waits_out_an_outage_and_changes_no_bit(server, s3, tiny, tmp_path, monkeypatch):
    def restart():
        wait_until(lambda: warnings, 120)
        server.start()

    assert main([*tiny, f"run.dir={tmp_path}"]) == 0
    warnings = []
    monkeypatch.setattr(
        logging.getLogger(outages.__name__), "warning", lambda *x: warnings.append(x)
    )
    stop_at_checkpoint(server, monkeypatch, 2)
    with ThreadPoolExecutor() as pool:
        restarted = pool.submit(restart)
        assert main([*tiny, f"run.dir={s3.run}"]) == 0
    restarted.result()
    assert weights(s3.run) == weights(tmp_path) and history(s3.run) == history(tmp_path)


def test_a_long_outage_is_named_and_the_run_resumes_after_it(server, s3, tiny, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(outages, "PATIENCE", 1)
        stop_at_checkpoint(server, patch, 2)
        status = main([*tiny, f"run.dir={s3.run}"])
    server.start()
    assert status == 1 and f"s3://{s3.bucket} has not answered" in capsys.readouterr().err
    assert main([*tiny, f"run.dir={s3.run}"]) == 0
    assert "Resuming after 1 epoch" in capsys.readouterr().out


def test_a_server_that_never_answered_is_not_waited_for(tiny, monkeypatch, capsys):
    use_server(monkeypatch, *free_ports(1))
    assert main([*tiny, "run.dir=s3://nowhere/run"]) == 2
    assert "cannot be reached" in capsys.readouterr().err
