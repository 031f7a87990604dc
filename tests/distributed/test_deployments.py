"""The files in cluster/, as far as they can be checked without Docker, Kubernetes or a cloud."""

import json
import os
import re
import shlex
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml
from ray.autoscaler._private.command_runner import DockerCommandRunner
from ray.runtime_env import RuntimeEnv

from tests.processes import in_own_network
from tests.tiny import history, load_settings

CLUSTER = Path(__file__).resolve().parents[2] / "cluster"


def read(name):
    return yaml.safe_load((CLUSTER / name).read_text())


def test_the_launcher_file_follows_rays_schema():
    schema = json.loads((files("ray") / "autoscaler/ray-schema.json").read_text())
    jsonschema.validate(read("launcher.yaml"), schema)


def image():
    """Return the Dockerfile's environment, packages and user's home."""
    text = (CLUSTER / "Dockerfile").read_text()
    variables = " ".join(re.findall(r"^ENV (.*)", text, re.MULTILINE)).split()
    packages = re.search(r"--no-install-recommends (.*) \\", text)[1].split()
    return variables, packages, "/home/" + re.search(r"useradd .* (\w+)", text)[1]


@pytest.mark.parametrize("as_head", [True, False])
def test_the_container_that_the_launcher_starts_gets_the_token_and_the_gpus(as_head):
    variables, _, home = image()
    answers = {"command -v": "docker", ".Config.Env": json.dumps(variables), "printenv": home}
    runner = DockerCommandRunner(
        read("launcher.yaml")["docker"],
        **dict.fromkeys(["log_prefix", "node_id", "cluster_name"], "test"),
        **dict.fromkeys(["provider", "process_runner", "use_internal_ip"]),
        auth_config=read("launcher.yaml")["auth"],
    )
    commands = []

    def on_the_host(command, **_):
        commands.append(command)
        return next((x for asked, x in answers.items() if asked in command), "").encode()

    runner.ssh_command_runner.run = on_the_host
    runner.run_init(as_head=as_head, file_mounts={"~/.ray/auth_token": "t"}, sync_run_yet=True)
    (started,) = (shlex.split(x) for x in commands if x.startswith("docker run"))
    assert started[started.index("-v") + 1].endswith(f":{home}/.ray/auth_token")
    assert ("--gpus=all" in started) != as_head


def test_the_image_and_the_machines_have_what_ray_and_torch_call():
    variables, packages, _ = image()
    assert {"openssh-client", "rsync", "wget", "g++"} <= set(packages)
    assert "LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in variables
    nodes = read("launcher.yaml")["available_node_types"].values()
    assert all("nvidia-driver" in node["node_config"]["ImageId"] for node in nodes)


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
@pytest.mark.skipif(not shutil.which("sbatch") or os.getuid(), reason="needs SLURM, and root")
def test_slurm_jobs_requeue_at_the_time_limit_resume_and_leave_no_process(tiny, tmp_path):
    endless = ["train.epochs=9999", "train.patience=null"]
    in_own_network("tests.distributed.slurm", tmp_path, *tiny, *endless)
    for script, job in json.loads((tmp_path / "results.json").read_text()).items():
        assert job["at the limit"] == "PENDING" and not job["left running"], job
        assert "The same command resumes" in job["log"] and "Resuming after" in job["log"]
        assert job["log"].count("Training on 2 worker(s)") == 2 * (script == "many_nodes")
        epochs = [record["epoch"] for record in history(tmp_path / script)]
        assert epochs == list(range(1, len(epochs) + 1))
