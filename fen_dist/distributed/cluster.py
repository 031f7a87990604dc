"""Joins the user's Ray cluster, or starts one that nothing outside this machine can reach."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from dask.system import CPU_COUNT
from ray._private import ray_constants, services

from data_prep.io.errors import UserError

log = logging.getLogger(__name__)

QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
"""Progress and errors reach the driver by our own means. All else stays in Ray's log files."""


@contextmanager
def connect(*, dashboard: bool = False) -> Iterator[None]:
    """Be connected to the cluster of this job, of RAY_ADDRESS or of `ray start`, or to a new one.

    `dashboard` matters only for a new one. A connection that the caller made is left as it is.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        address = services.get_ray_address_from_environment(None, None)  # type: ignore[arg-type]
        if address in (None, "local"):
            stack.enter_context(_private_cluster(dashboard))
        else:
            _join(address)
        stack.callback(ray.shutdown)
        yield


def _join(address: str) -> None:
    log.info("Connecting to the Ray cluster at %s.", address)
    try:
        ray.init(**QUIET)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"The Ray cluster at {address} cannot be joined: {error}\nCheck RAY_ADDRESS and the "
            "token. RAY_ADDRESS=local starts a cluster on this machine."
        ) from None


@contextmanager
def _private_cluster(dashboard: bool) -> Iterator[None]:
    log.info("Starting Ray on this machine.")
    environment = {
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
        # At Ray's default of 15, any other program on the machine starves the workers.
        "RAY_worker_niceness": os.environ.get("RAY_worker_niceness", "0"),  # noqa: SIM112
        "PYTHONUSERBASE": site.getuserbase(),
    }
    with (
        tempfile.TemporaryDirectory() as home,
        patch.dict(os.environ, environment),
        # Ray read the variable behind this one when it was imported.
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        # A head queries cloud metadata addresses unless this file is in its home. Workers get
        # the real home back, for the user's storage and W&B credentials.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        runtime_env = {"env_vars": {"HOME": str(Path.home())}}
        with patch.dict(os.environ, HOME=home):
            ray.init(
                "local",
                num_cpus=CPU_COUNT,  # Unlike Ray's count, it keeps to the process's CPU affinity.
                object_store_memory=2**28,  # Data never passes through it.
                include_dashboard=dashboard,
                runtime_env=runtime_env,
                **QUIET,
            )
        yield
