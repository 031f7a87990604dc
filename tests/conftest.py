"""Fixtures for all tests, and an environment in which they reach nothing beyond this machine."""

import atexit
import gc
import os
import secrets
import shutil
import signal
import site
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def _stay_local():
    """Ray reads some of this when it is imported, so no fixture would be early enough."""
    # Short, because Ray's sockets lie below it.
    home = tempfile.mkdtemp(prefix="fen", dir="/tmp")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    # Without this file, a Ray head queries cloud metadata addresses.
    (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
    for name in list(os.environ):
        if name.startswith(("RAY_", "WANDB_", "AWS_", "FSSPEC_", "XDG_")):
            del os.environ[name]
    os.environ.update(
        PYTHONUSERBASE=site.getuserbase(),
        PYTHONPATH=os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
        HOME=home,
        RAY_TMPDIR=home,
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="disabled",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_worker_niceness="0",  # At Ray's 15, workers starve on a busy machine.
        GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
        WANDB_MODE="offline",
        WANDB_ERROR_REPORTING="false",
        AWS_EC2_METADATA_DISABLED="true",
    )


_stay_local()
# Like Ray's one-CPU workers, so that runs here and there round alike on any machine.
os.environ["OMP_NUM_THREADS"] = "1"
gc.set_threshold(100_000)  # As the commands do.


@pytest.fixture(autouse=True)
def blank_report(request):
    """Drawing the page is two thirds of a tiny run. All that it would show is still worked out."""
    with pytest.MonkeyPatch.context() as patch:
        if request.node.get_closest_marker("blank_report"):
            patch.setattr("fen_dist.runs.report.run_page", lambda *_: "")
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of golden files and real data that lies beside the checkout."""
    if not SHARED.is_dir():
        reason = f"the golden files and real data are not at {SHARED}"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return SHARED


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="session")
def ray_cluster(tmp_path_factory):
    """A `ray start --head` with two CPUs, which `connect()` and commands join from now on."""
    port, dashboard = _free_port(), _free_port()
    log = tmp_path_factory.mktemp("ray") / "head.log"
    # Jobs run `python`, which must be this one.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = (
        f"ray start --head --block --num-cpus=2 --num-gpus=0 --object-store-memory={2**27} "
        f"--port={port} --dashboard-port={dashboard} --dashboard-agent-listen-port={_free_port()} "
        f"--ray-client-server-port={_free_port()} --min-worker-port=0 --max-worker-port=0"
    )
    with log.open("w") as output:
        head = subprocess.Popen(
            command.split(),
            env={**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"},
            cwd=log.parent,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        deadline = time.monotonic() + 300
        while "Ray runtime started" not in log.read_text():
            assert head.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RAY_ADDRESS", f"127.0.0.1:{port}")
            patch.setenv("PATH", path)
            yield SimpleNamespace(
                address=f"127.0.0.1:{port}", dashboard=f"http://127.0.0.1:{dashboard}"
            )
    finally:
        # `ray stop` would also end the clusters of whoever else uses this machine.
        if head.poll() is None:
            for process in [*psutil.Process(head.pid).children(recursive=True), head]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
        head.wait()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The arguments of a run of a second or so: a drifting wave on 48 nodes, with 14 windows."""
    from tests.tiny import prepared

    return prepared(tmp_path_factory.mktemp("tiny"))
