"""The files in cluster/, as far as they can be checked without Kubernetes, SLURM or a cloud."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import jsonschema
import psutil
import pytest
import yaml
from ray.runtime_env import RuntimeEnv

from fen_dist.train import main
from tests.processes import wait_until
from tests.tiny import history, load_settings

CLUSTER = Path(__file__).resolve().parents[2] / "cluster"


def read(name):
    return yaml.safe_load((CLUSTER / name).read_text())


def test_the_launcher_file_follows_rays_schema():
    schema = json.loads((files("ray") / "autoscaler/ray-schema.json").read_text())
    jsonschema.validate(read("launcher.yaml"), schema)


def test_ray_accepts_the_runtime_environment():
    assert RuntimeEnv(**read("runtime_env.yaml")).has_pip()


@pytest.mark.parametrize(("name", "command"), [("train", "train"), ("sweep", "tune")])
def test_kuberay_jobs_run_a_valid_command_behind_a_token(name, command):
    spec = read(f"kuberay/{name}.yaml")["spec"]
    words = shlex.split(spec["entrypoint"])
    assert words[:3] == ["python", "-m", f"fen_dist.{command}"]
    assert load_settings(words[3:]).run.dir.startswith("s3://")
    assert spec["rayClusterSpec"]["authOptions"] == {"mode": "token"}


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_the_slurm_scripts_pass_shellcheck():
    assert subprocess.call(["shellcheck", *CLUSTER.glob("slurm/*")]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("script", ["one_node", "many_nodes"])
def test_a_slurm_job_requeues_at_the_time_limit_and_leaves_no_process(tiny, tmp_path, script):
    stand_ins = {
        "srun": 'while [[ $1 == --* ]]; do shift; done; exec "$@"',
        "scontrol": f'[[ $1 == show ]] && tr , "\\n" <<<"$3" || echo "$@" >{tmp_path}/asked',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    number = str(os.getpid())
    environment = {
        **os.environ,
        "PATH": f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "SLURM_JOB_ID": number,
        # A Ray that keeps to loopback takes no second node.
        "SLURM_JOB_NODELIST": "127.0.0.1",
        "SLURM_CPUS_PER_TASK": "2",
    }
    arguments, run = [*tiny, f"run.dir={tmp_path}/run", "train.patience=null"], tmp_path / "run"
    with (tmp_path / "log").open("w") as log:
        command = [CLUSTER / f"slurm/{script}.sbatch", *arguments, "train.epochs=9999"]
        job = psutil.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        wait_until(lambda: job.poll() is not None or any(run.glob("checkpoints/*.json")), 900)
        family = job.children(recursive=True)
    finally:
        job.send_signal(signal.SIGUSR1)
        status = job.wait(300)
        shutil.rmtree(f"/tmp/ray-{number}", ignore_errors=True)
    output = (tmp_path / "log").read_text()
    assert status == 130, output
    assert (tmp_path / "asked").read_text() == f"requeue {number}\n"
    assert ("Training on 2 worker(s)" in output) == (script == "many_nodes")
    assert not psutil.wait_procs(family, timeout=60)[1]

    epochs = len(history(run)) + 1
    assert main([*arguments, f"train.epochs={epochs}"]) == 0
    assert [x["epoch"] for x in history(run)] == list(range(1, epochs + 1))
