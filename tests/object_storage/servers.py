"""S3 servers on loopback that can be stopped in mid-run, and started again with their data."""

import logging
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress

import pytest

from tests.processes import wait_until


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


class Moto:
    """Its data stays in this process."""

    def __init__(self, folder):
        (self.port,) = free_ports(1)

    def start(self):
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self.server.start()

    def stop(self):
        self.server.stop()


class SeaweedFS:
    def __init__(self, folder):
        if not shutil.which("weed"):
            pytest.skip("needs SeaweedFS's weed, from conda-forge")
        self.folder, self.ports = folder, free_ports(8)
        self.port = self.ports[0]

    def start(self):
        names = [
            f"-{x}.port{y}" for x in ("s3", "master", "volume", "filer") for y in ("", ".grpc")
        ]
        command = ["weed", "server", "-s3", f"-dir={self.folder}", "-ip=127.0.0.1"]
        command += ["-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=16", "-volume.max=100"]
        command += ["-master.telemetry=false", "-s3.port.iceberg=0"]
        command += [f"{name}={port}" for name, port in zip(names, self.ports, strict=True)]
        account = {**os.environ, "AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing"}
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=account, stdout=log, stderr=log
            )
        wait_until(self._answers, 120)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
            return True
        return False

    def stop(self):
        self.process.kill()
        self.process.wait()
