import signal
import threading
import time
import uuid

import pytest

from data_prep.io import files, lock
from data_prep.io.errors import UserError
from fen_dist.train import main


@pytest.fixture(autouse=True)
def quick_leases(monkeypatch):
    monkeypatch.setattr(lock, "SECONDS_BETWEEN_RENEWALS", 0.1)


@pytest.fixture
def bucket():
    return f"memory://{uuid.uuid4().hex}/run"


@pytest.mark.parametrize("storage", ["tmp_path", "bucket"])
@pytest.mark.blank_report
def test_a_second_run_in_a_folder_is_refused_until_the_first_ends(tiny, storage, request, capsys):
    folder = str(request.getfixturevalue(storage))
    arguments = [*tiny, f"run.dir={folder}", "train.epochs=1"]
    with lock.exclusive(folder):
        assert main(arguments) == 2
        assert f"Another run is using {folder}" in capsys.readouterr().err
        assert files.names(folder) == [".lock"]
    assert main(arguments) == 0
    assert files.exists(f"{folder}/model.safetensors")


def test_the_lease_of_a_killed_run_is_taken_over(bucket):
    files.write(f"{bucket}/.lock", "a run that died")
    with lock.exclusive(bucket), pytest.raises(UserError), lock.exclusive(bucket):
        pass
    assert not files.exists(f"{bucket}/.lock")


def test_a_killed_runs_last_renewal_may_land_late(bucket, monkeypatch):
    files.write(f"{bucket}/.lock", "a run that died")
    late, sleep = ["its last renewal"], time.sleep

    def landing(seconds):
        if late:
            files.write(f"{bucket}/.lock", late.pop())
        sleep(seconds)

    monkeypatch.setattr(lock.time, "sleep", landing)
    with lock.exclusive(bucket):
        assert not late and b"renewal" not in files.read(f"{bucket}/.lock")


def test_a_lease_is_given_back_although_a_request_fails(bucket, monkeypatch):
    def failing_once(url):
        monkeypatch.setattr(lock, "_content", content)
        raise OSError("500 Internal Error")

    content = lock._content
    monkeypatch.setattr(lock, "_renew", lambda *_: None)
    with lock.exclusive(bucket):
        monkeypatch.setattr(lock, "_content", failing_once)
    assert not files.exists(f"{bucket}/.lock")


def test_a_run_that_lost_its_lease_stops_and_leaves_it_to_the_new_holder(bucket):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    with pytest.raises(KeyboardInterrupt), lock.exclusive(bucket):
        for _ in range(1000):
            files.write(f"{bucket}/.lock", "another run")
            threading.Event().wait(0.01)
    assert files.read(f"{bucket}/.lock") == b"another run"


def test_a_run_dir_that_cannot_be_made_is_a_clear_error(tiny, tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main([*tiny, f"run.dir={tmp_path}/file/run"]) == 2
    assert "cannot be written to" in capsys.readouterr().err
