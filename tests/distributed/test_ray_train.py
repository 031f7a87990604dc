"""Ray Train on a real head."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import pytest
import ray
import ray.train

from fen_dist.distributed.capacity import cluster_capacity
from fen_dist.distributed.cluster import connect
from fen_dist.distributed.ray_train import fit
from fen_dist.runs.execute import execute
from fen_dist.runs.workers import Workers
from fen_dist.train import main
from fen_dist.training.events import Callback
from fen_dist.training.failures import TrainingFailed, TrainingInterrupted
from tests.processes import in_own_network, on_ranks, wait_until
from tests.tiny import history, metrics, planned, weights
from tests.training.test_ranks import run

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]


def test_a_private_cluster_keeps_to_loopback_asks_no_cloud_and_stops_safely(tiny, tmp_path):
    arguments = [*tiny, f"run.dir={tmp_path}/run"]
    assert main([*arguments, "train.epochs=1"]) == 0
    endless = ["train.workers=2", "train.epochs=9999", "train.patience=null"]
    in_own_network("tests.distributed.private_cluster", tmp_path, *arguments, *endless)
    seen, output = json.loads((tmp_path / "seen.json").read_text()), (tmp_path / "log").read_text()
    assert seen["status"] == 130, output
    assert "The same command resumes" in output and "Traceback" not in output
    assert len(seen["listening"]) > 5 and not seen["requests"]
    assert all(ip_address(x.removeprefix("::ffff:")).is_loopback for x in seen["listening"])

    epochs = len(history(tmp_path / "run")) + 1
    assert main([*arguments, f"train.epochs={epochs}", "train.patience=null"]) == 0
    assert [x["epoch"] for x in history(tmp_path / "run")] == list(range(1, epochs + 1))


def test_one_process_can_start_a_private_cluster_twice():
    code = """if True:
        import ray
        from fen_dist.distributed.cluster import connect
        for _ in range(2):
            with connect():
                assert ray.get(ray.remote(lambda: 7).remote()) == 7
    """
    environment = {k: x for k, x in os.environ.items() if k != "RAY_AUTH_TOKEN"}
    environment["RAY_ADDRESS"] = "local"
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, timeout=300)


def die_once(flag, plan, ranks, callbacks, stop):
    class Die(Callback):
        def on_step(self, event):
            if (ranks.rank, event.epoch, event.step) == (1, 2, 3) and not flag.exists():
                flag.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    return execute(plan, ranks, [*callbacks, Die()], stop)


def test_a_killed_worker_is_replaced_and_changes_no_bit(ray_cluster, tiny, tmp_path):
    class Epochs(Callback, list):
        def on_epoch(self, record, progress):
            self.append(record["epoch"])

    plan, heard = planned([*tiny, f"run.dir={tmp_path}/run"]), Epochs()
    with connect():
        result = fit(plan, Workers(2, 2), [heard], partial(die_once, tmp_path / "died"))
    on_ranks(2, run, planned([*tiny, f"run.dir={tmp_path}/unbroken"]))
    assert (tmp_path / "died").exists()
    assert heard[-2:] == [2, 3] and result == metrics(tmp_path / "run")
    assert weights(tmp_path / "run") == weights(tmp_path / "unbroken")
    assert history(tmp_path / "run") == history(tmp_path / "unbroken")


def test_a_stop_while_the_workers_are_starting_frees_the_cluster(ray_cluster, tiny, tmp_path):
    plan, stop = planned([*tiny, f"run.dir={tmp_path}"]), threading.Event()
    stop.set()
    with connect():
        with pytest.raises(TrainingInterrupted):
            fit(plan, Workers(2, 2), stop=stop)
        wait_until(lambda: not cluster_capacity().busy_cpus, 60)
    assert not (tmp_path / "checkpoints").exists()


def test_the_default_run_goes_on_with_the_cpu_that_another_job_leaves(
    ray_cluster, tiny, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("fen_dist.cli.launch.in_ray_job", lambda: True)
    with connect():
        other_job = ray.util.placement_group([{"CPU": 1}])
        assert other_job.wait(60)
        assert main([*tiny, f"run.dir={tmp_path}"]) == 0
        ray.util.remove_placement_group(other_job)
    output = capsys.readouterr().out
    assert "Training on 1 worker(s)" in output and "Epoch 3  loss" in output


def for_ever(plan, ranks, callbacks, stop):
    assert os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] == "1"
    ray.train.report({"progress": {"history": [{"epoch": 1}]}})
    threading.Event().wait()


def test_a_second_signal_ends_workers_that_do_not_stop(ray_cluster, tiny, tmp_path):
    class Interrupt(Callback):
        def on_epoch(self, record, progress):
            raise KeyboardInterrupt

    plan = planned([*tiny, f"run.dir={tmp_path}"])
    with connect():
        with pytest.raises(KeyboardInterrupt):
            fit(plan, Workers(2, 2), [Interrupt()], for_ever)
        wait_until(lambda: not cluster_capacity().busy_cpus, 60)


def with_a_bug(attempts, plan, ranks, callbacks, stop):
    if ranks.rank == 1:
        with attempts.open("a") as file:
            file.write("x")
        raise ZeroDivisionError("a bug in a term")
    return execute(plan, ranks, callbacks, stop)


def test_an_error_on_one_rank_is_reported_once_and_not_retried(ray_cluster, tiny, tmp_path, capfd):
    plan = planned([*tiny, f"run.dir={tmp_path}/run"])
    with connect(), pytest.raises(TrainingFailed, match=r"(?s)Worker 1.*a bug in a term"):
        fit(plan, Workers(2, 2), work=partial(with_a_bug, tmp_path / "attempts"))
    assert (tmp_path / "attempts").read_text() == "x"
    assert "Traceback" not in "".join(capfd.readouterr())


@pytest.mark.parametrize("asked", ["train.workers=3", "train.device=cuda"])
def test_asking_for_more_than_the_cluster_has_is_refused(
    ray_cluster, tiny, tmp_path, capsys, asked
):
    assert main([*tiny, f"run.dir={tmp_path}/run", "train.workers=1", asked]) == 2
    assert "2 CPU(s) and 0 GPU(s) on 1 node(s)" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def submit(cluster, options, arguments):
    command = ["ray", "job", "submit", f"--address={cluster.dashboard}", *options]
    command += ["--", "python", "-m", "fen_dist.train", *arguments]
    environment = {**os.environ, "RAY_ADDRESS": cluster.dashboard}
    job = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    return job.returncode, job.stdout + job.stderr


@pytest.mark.parametrize("options", [[], ["--working-dir", "."]])
def test_the_bare_command_as_a_job_leaves_output_that_outlives_it(ray_cluster, options):
    short = ["train.epochs=1", "train.windows_per_epoch=4", "train.horizon=1", "model.width=8"]
    status, output = submit(ray_cluster, options, [*short, f"train.seed={len(options)}"])
    assert status == 0, output
    assert "Training on 2 worker(s) of 1 CPU(s)" in output and "Epoch 1  loss" in output
    folder = Path(re.search(r"(/\S+/fen_dist/runs/\S*latent_fen-\w+)", output)[1])
    assert folder.is_relative_to(Path.home())
    assert json.loads((folder / "metrics.json").read_text())["test"]["mae"] > 0
    assert (folder / "model.safetensors").exists()


def test_a_relative_run_dir_in_a_working_dir_job_is_refused(ray_cluster, tiny):
    status, output = submit(ray_cluster, ["--working-dir", "."], [*tiny, "run.dir=out"])
    assert status != 0
    assert "run.dir=out lies in the job's temporary copy" in output
    assert "exit code 2" in output
