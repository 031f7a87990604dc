import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
import wandb

from fen_dist.ranks import Ranks
from fen_dist.reporting.settings import WandbSettings
from fen_dist.reporting.wandb_log import WandbLog
from fen_dist.runs.execute import execute
from fen_dist.train import main
from fen_dist.training.events import Callback
from tests.sweeps.reading import assert_same_history, leet, lines, logged, sessions
from tests.tiny import metrics, planned

pytestmark = pytest.mark.slow

KEY = "0123456789abcdef" * 2 + "01234567"


@pytest.fixture(autouse=True)
def fresh_client():
    """The client reads its environment once."""
    wandb.teardown()
    yield
    wandb.teardown()


@pytest.fixture
def offline(tiny, tmp_path):
    return [*(x for x in tiny if not x.startswith("wandb.")), f"run.dir={tmp_path}"]


@pytest.fixture
def refusing_server(monkeypatch):
    """Stands where W&B's server would, and lists the requests, all of which it refuses."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.path)
            self.send_error(401)

        do_GET = do_PUT = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield requests
        server.shutdown()


def test_by_default_a_run_is_logged_whole_and_neither_sends_nor_stores_the_key(
    offline, tmp_path, monkeypatch, refusing_server
):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    monkeypatch.delenv("WANDB_MODE")
    assert main(offline) == 0
    (session,) = sessions(tmp_path)
    assert_same_history(logged(session)["rows"], lines(tmp_path))
    run = leet("summary", session)
    assert (run["state"], run["name"], run["project"]) == ("finished", tmp_path.name, "fen_dist")
    assert run["config"]["model"]["width"] == 8
    assert run["summary"]["final/test/mae"] == metrics(tmp_path)["test"]["mae"]
    assert list(session.glob("files/media/images/forecast*.png"))
    assert b"model-" + run["run_id"].encode() in next(session.glob("*.wandb")).read_bytes()
    model = (tmp_path / "model.safetensors").read_bytes()
    assert (session / "model.safetensors").read_bytes() == model
    assert not refusing_server
    assert not [x for x in tmp_path.rglob("*") if x.is_file() and KEY.encode() in x.read_bytes()]


def test_a_resumed_run_keeps_its_id_and_its_step_rises(offline, tmp_path):
    assert main([*offline, "train.epochs=2"]) == 0
    assert main([*offline, "train.epochs=4"]) == 0
    first, second = map(logged, sessions(tmp_path))
    assert first["run_id"] == second["run_id"]
    assert_same_history(first["rows"] + second["rows"], lines(tmp_path))


def test_disabled_writes_nothing(tiny, tmp_path):
    assert main([*tiny, f"run.dir={tmp_path}", "train.epochs=1"]) == 0
    assert not list(tmp_path.glob("wandb*"))


@pytest.mark.parametrize("key", ["", "too short"])
def test_online_without_a_usable_key_is_refused_before_training(
    offline, tmp_path, capsys, monkeypatch, refusing_server, key
):
    monkeypatch.setenv("WANDB_API_KEY", key)
    assert main([*offline, "wandb.mode=online"]) == 2
    assert "WANDB_API_KEY" in capsys.readouterr().err
    assert not (tmp_path / "history.jsonl").exists() and not refusing_server


def test_a_server_that_refuses_the_run_leaves_it_offline(
    offline, tmp_path, capsys, monkeypatch, refusing_server
):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    assert main([*offline, "wandb.mode=online"]) == 0
    output = capsys.readouterr()
    assert refusing_server and "kept offline" in output.out and KEY not in output.out + output.err
    assert_same_history(logged(sessions(tmp_path)[0])["rows"], lines(tmp_path))


def test_training_outlives_the_wandb_service_and_the_next_run_is_logged(offline, tmp_path):
    class KillService(Callback):
        def on_epoch(self, record, progress):
            if record["epoch"] == 1:
                (service,) = (x for x in psutil.Process().children() if x.name() == "wandb-core")
                service.kill()

    assert execute(planned(offline), Ranks(), [KillService()])["epochs"] == 3
    assert main([*offline, f"run.dir={tmp_path}/next"]) == 0
    assert_same_history(logged(sessions(tmp_path / "next")[0])["rows"], lines(tmp_path / "next"))


def test_urls_are_logged_without_their_credentials(tmp_path):
    source = ["https://me:p@ss@example.org/a.nc?signature=abc", "s3://bucket/b?.nc", "c?.nc"]
    tracker = WandbLog()
    tracker.open(WandbSettings(), "id", tmp_path, {"data": {"source": source}})
    tracker.close(failed=False)
    config = leet("summary", sessions(tmp_path)[0])["config"]
    first, *others = config["data"]["source"]
    assert re.fullmatch(r"https://example\.org/a\.nc#[0-9a-f]{16}", first) and others == source[1:]
