"""A head and a worker node, each with its own network and disk, and an S3 server between them.

    unshare --net --pid --mount-proc --fork --kill-child \\
        python -m tests.distributed.two_nodes FOLDER

It needs root, or `--map-root-user`. The namespaces reach nothing else, and end with this process.
FOLDER gets the logs and `results.json`.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import fsspec
import psutil

from fen_dist.training.checkpoints import Checkpoints
from tests.processes import wait_until
from tests.tiny import history, metrics, write_wave

ROOT = Path(__file__).resolve().parents[2]
HEAD, WORKER = "10.77.0.1", "10.77.0.2"
NODE = f"--num-cpus=1 --num-gpus=0 --object-store-memory={2**27} --disable-usage-stats"


def shell(command, **options):
    return subprocess.run(command, shell=True, check=True, **options)


def listens(host, port):
    with suppress(OSError), socket.create_connection((host, port), 1):
        return True
    return False


class Cluster:
    def __init__(self, folder):
        assert list(psutil.net_if_addrs()) == ["lo"] and os.getpid() == 1, __doc__
        self.folder = folder
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        for name in ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "GLOO_SOCKET_IFNAME", "RAY_ADDRESS"):
            os.environ.pop(name, None)
        # The nodes get fen_dist from the job's --working-dir.
        os.environ.pop("PYTHONPATH", None)
        os.environ.update(
            HOME=str(folder),
            PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            RAY_TMPDIR="/dev/shm",
            RAY_AUTH_TOKEN=secrets.token_hex(32),
            RAY_USAGE_STATS_REPORT_URL="disabled",
            AWS_ACCESS_KEY_ID="test",
            AWS_SECRET_ACCESS_KEY="test",
            AWS_EC2_METADATA_DISABLED="true",
            AWS_ENDPOINT_URL=f"http://{HEAD}:9000",
        )
        shell("mount -t tmpfs tmpfs /dev/shm && ip link set lo up")
        self.worker = self.start(
            "unshare --net --pid --mount-proc --fork --kill-child sh", "worker"
        )
        ours = Path("/proc/self/ns/net").readlink()
        wait_until(lambda: Path(f"/proc/{self.worker.pid}/ns/net").readlink() != ours)
        # Held open, it outlives the worker. Otherwise the head's end of the link would go with it.
        os.open(f"/proc/{self.worker.pid}/ns/net", os.O_RDONLY)
        shell(
            f"ip link add head type veth peer name worker netns {self.worker.pid} && "
            f"ip addr add {HEAD}/24 dev head && ip link set head up"
        )
        self.start(f"moto_server -H {HEAD} -p 9000", "s3")
        self.start(f"ray start --head --block --node-ip-address={HEAD} {NODE}", "head")
        wait_until(lambda: listens(HEAD, 6379) and listens(HEAD, 9000))
        (folder / "local").mkdir()
        self.worker.stdin.write(
            f"mount -t tmpfs tmpfs /dev/shm && mount -t tmpfs tmpfs {folder}/local && "
            f"ip link set lo up && ip addr add {WORKER}/24 dev worker && ip link set worker up && "
            f"ray start --block --address={HEAD}:6379 --node-ip-address={WORKER} {NODE}\n"
        )
        self.worker.stdin.flush()
        fsspec.filesystem("s3").mkdir("bucket")
        wait_until(lambda: all("Ray runtime started" in self.log(x) for x in ("head", "worker")))

    def start(self, command, name, cwd=None):
        with (self.folder / f"{name}.log").open("w") as log:
            return subprocess.Popen(
                command.split(),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                cwd=cwd or self.folder,
                env={**os.environ, "PYTHONUNBUFFERED": "1"},
            )

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def submit(self, name, arguments):
        command = "ray job submit --address=http://127.0.0.1:8265 --working-dir . --"
        return self.start(f"{command} python -m fen_dist.train {arguments}", name, ROOT)

    def pull_the_plug(self):
        """With the link gone first, no peer is told that its connections have closed."""
        shell(f"nsenter --net --target {self.worker.pid} ip link set worker down")
        self.worker.kill()


def in_mid_epoch(run):
    time.sleep(0.2)  # The S3 server has better things to do.
    saved = Checkpoints(f"{run}/checkpoints").newest()
    return saved and saved.progress.epoch and 0 < saved.progress.sums.steps < 40


def main(folder):
    cluster, results = Cluster(folder), {}
    arguments = (
        f"data.source={write_wave(folder / 'wave.nc', frames=150)} data.store=s3://bucket/a.zarr "
        "model.width=8 model.depth=1 train.horizon=3 train.epochs=4 train.batch_size=2 "
        "train.checkpoint_seconds=0.25 wandb.mode=disabled "
        # SOAP and the random draws of training would make the score depend on the workers.
        "train.optimiser=adam model.dropout=0 model.context=1"
    )
    job = cluster.submit("local", f"{arguments} train.workers=2 run.dir={folder}/local/run")
    results["local"] = {"status": job.wait()}
    for name in ("unbroken", "killed"):
        run, began = f"s3://bucket/{name}", time.monotonic()
        job = cluster.submit(name, f"{arguments} run.dir={run}")
        if name == "killed":
            wait_until(lambda: job.poll() is not None or in_mid_epoch(run))  # noqa: B023
            cluster.pull_the_plug()
        results[name] = {"status": job.wait(), "seconds": time.monotonic() - began}
        if not job.returncode:
            results[name]["val_mae"] = metrics(run)["val"]["mae"]
            results[name]["epochs"] = [record["epoch"] for record in history(run)]
    (folder / "results.json").write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
