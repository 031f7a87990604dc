"""Joins the user's Ray cluster, or starts one that nothing outside this machine can reach."""

import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import ray
from dask.system import CPU_COUNT

from data_prep.io.errors import UserError
from fen_dist.distributed.private_hook import as_if_imported_with
from fen_dist.runs.environment import environment

log = logging.getLogger(__name__)

QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
"""Progress and errors reach the driver by our own means. All else stays in Ray's log files."""
_TOKEN = secrets.token_hex(32)  # Ray keeps the first token that a process reads.


@contextmanager
def connect(*, dashboard: bool = False) -> Iterator[None]:
    """Be connected to the cluster of this job, of RAY_ADDRESS or of `ray start`, or to a new one.

    `dashboard` matters only for a new one. A connection that the caller made is left as it is.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        if (address := os.environ.get("RAY_ADDRESS") or _started_here()) in ("", "local"):
            stack.enter_context(_private_cluster(dashboard))
        else:
            _join(address)
        stack.callback(ray.shutdown)
        yield


def _started_here() -> str:
    """Return the address that `ray start` left, in the file that `ray.init` documents."""
    temporary = tempfile.gettempdir() if sys.platform == "linux" else "/tmp"
    file = Path(os.environ.get("RAY_TMPDIR", temporary), "ray", "ray_current_cluster")
    return file.read_text().strip() if file.exists() else ""


def _join(address: str) -> None:
    log.info("Connecting to the Ray cluster at %s.", address)
    try:
        ray.init(address, **QUIET)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"The Ray cluster at {address} cannot be joined: {error}\nCheck RAY_ADDRESS and the "
            "token. RAY_ADDRESS=local starts a cluster on this machine."
        ) from None


@contextmanager
def _private_cluster(dashboard: bool) -> Iterator[None]:
    log.info("Starting Ray on this machine.")
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
        # At Ray's default of 15, any other program on the machine starves the workers.
        "RAY_worker_niceness": os.environ.get("RAY_worker_niceness", "0"),  # noqa: SIM112
        "PYTHONUSERBASE": site.getuserbase(),
    }
    with tempfile.TemporaryDirectory() as home, as_if_imported_with(**variables):
        # A head queries cloud metadata addresses unless this file is in its home. Workers get
        # the real home back, for the user's storage and W&B credentials.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        runtime_env = {"env_vars": {"HOME": str(Path.home())}}
        with environment(HOME=home):
            ray.init(
                "local",
                num_cpus=CPU_COUNT,  # Unlike Ray's count, it keeps to the process's CPU affinity.
                object_store_memory=2**28,  # Data never passes through it.
                include_dashboard=dashboard,
                runtime_env=runtime_env,
                **QUIET,
            )
        yield
