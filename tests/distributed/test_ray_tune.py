"""Sweeps on a real Ray head, with the real W&B client."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from data_prep.store.reading import open_level
from fen_dist import train
from fen_dist.cli.locations import located_settings
from fen_dist.distributed.ray_tune import run_trials
from fen_dist.evaluation.scoring import score
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.ranks import Ranks
from fen_dist.sweeps.sweep import open_sweep
from fen_dist.sweeps.trial_queue import TrialQueue
from fen_dist.tune import main
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows
from tests.processes import wait_until
from tests.sweeps.reading import assert_same_history, leet, lines, logged, sessions, trials
from tests.tiny import history, load_settings, metrics, weights

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_cluster")]

SPACE = """
tune:
  trials: 6
  concurrent: 1
  space:
    solver.rtol, solver.atol: {low: 1e-3, high: 1e-1, log: true}
    model.width: [2, 8]
    model.depth: {low: 1, high: 2}
    data.nodes: [24, 1.0]
    train.horizon: [2, 3]
"""


def folder(sweep, row):
    return sweep / "trials" / f"{int(row['trial']):03d}"


@pytest.fixture(scope="module")
def command(tiny, tmp_path_factory, ray_cluster):
    root = tmp_path_factory.mktemp("sweep")
    (root / "space.yaml").write_text(SPACE)
    return [f"{root}/space.yaml", *tiny, "data.nodes=1.0", "wandb.mode=offline"], root / "waves"


@pytest.fixture(scope="module")
def sweep(command):
    arguments, path = command
    assert main([*arguments, f"run.dir={path}"]) == 0
    return path


def test_a_sweep_varies_all_three_kinds_of_setting_and_asha_stops_a_trial(sweep):
    rows = trials(sweep)
    assert len(rows) == 6
    for key in ("solver.rtol", "model.width", "model.depth", "nodes"):
        assert len({row[key] for row in rows}) > 1
    assert {(row["status"], row["epochs"]) for row in rows} == {("finished", "3"), ("stopped", "1")}
    for row in rows:
        settings = load_settings([f"{folder(sweep, row)}/config.yaml"])
        assert settings.solver.atol == float(row["solver.rtol"])
        assert settings.model.width == int(row["model.width"])


def test_each_trial_is_one_wandb_run_whose_history_matches_its_own(sweep):
    ids = set()
    for row in trials(sweep):
        (session,) = sessions(folder(sweep, row))
        run = logged(session)
        assert_same_history(run["rows"], lines(folder(sweep, row)))
        assert run["state"] == "finished" and (session / "model.safetensors").exists()
        ids.add(run["run_id"])
    assert len(ids) == 6
    run = leet("summary", session)
    assert run["config"]["wandb"]["group"] == "waves" and run["name"].startswith("waves-00")


def test_every_score_is_that_of_the_trials_model_on_the_same_mesh_and_horizon(sweep):
    settings = load_settings([f"{sweep}/config.yaml"])
    level = open_level(settings.data.store, json.loads((sweep / "data.json").read_text())["level"])
    assert len(level.trajectories[0].mesh.points) == 48
    rows = trials(sweep)
    assert {row["train.horizon"] for row in rows} == {"2", "3"}
    for row in rows:
        saved = SavedModel.load(str(folder(sweep, row)))
        assert saved.model.solver.eval_tolerance == 1e-4
        windows, loader = (
            Windows.of_split(level, "val", 3),
            Loader(saved.scaling, saved.model.context),
        )
        (own,) = score({"": saved.model}, windows, loader, Ranks()).values()
        assert float(row["val_mae"]) == pytest.approx(own.errors.mae, rel=1e-5)


def test_only_the_winner_is_tested_and_its_settings_train_the_same_model(sweep, tmp_path):
    best = min(trials(sweep), key=lambda row: float(row["val_mae"]))
    assert best == trials(sweep)[0] and metrics(sweep)["trial"] == int(best["trial"])
    assert list(sweep.rglob("metrics.json")) == [sweep / "metrics.json"]
    published = {k: x for k, x in weights(sweep).items() if not k.startswith("uncertainty/")}
    assert published == weights(folder(sweep, best)) != weights(sweep)
    assert "Accuracy against cost" in (sweep / "report.html").read_text()
    assert train.main([f"{sweep}/best.yaml", f"run.dir={tmp_path}"]) == 0
    losses = [[x["train_loss"] for x in history(run)] for run in (tmp_path, sweep)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-6)


def test_a_finished_sweep_neither_trains_nor_tests_again(sweep, command):
    watched = [sweep / "metrics.json", *sweep.glob("trials/*/*.json*")]
    before = [path.stat().st_mtime_ns for path in watched]
    assert main([*command[0], f"run.dir={sweep}"]) == 0
    assert [path.stat().st_mtime_ns for path in watched] == before


def test_trials_that_diverge_or_fail_are_ranked_last_with_their_causes(tiny, tmp_path, capsys):
    space = ["tune.space.train.lr=[1000,0.02]", "tune.space.train.init_from=[null,/no/such/run]"]
    budget = ["solver.max_evaluations=100", "train.max_skipped=2", "tune.search=grid"]
    budget.append("model.name=tfen")  # The default model is bounded, so it need not diverge.
    assert main([*tiny, *space, *budget, f"run.dir={tmp_path}"]) == 0
    good, diverged, *failed = trials(tmp_path)
    assert (good["status"], good["train.lr"]) == ("finished", "0.02")
    assert (diverged["status"], diverged["val_mae"]) == ("diverged", "")
    assert "for the window starting 2020-01" in diverged["cause"]
    assert [row["status"] for row in failed] == ["failed"] * 2
    assert "There is no model at /no/such/run" in failed[0]["cause"]
    assert "Warning: Trial 0: " in capsys.readouterr().out


def test_tune_has_each_trials_settings_and_scores_and_the_default_finishes(tiny, tmp_path):
    space = ["tune.search=grid", "tune.space.train.lr=[0.02,1e-6,2e-6]", "tune.concurrent=1"]
    settings = located_settings([*tiny, *space, "train.lr=1e-6", f"run.dir={tmp_path}"])
    trial_queue = TrialQueue(open_sweep(settings))
    results = run_trials(trial_queue)
    assert [trial.status for trial in trial_queue.trials] == ["finished", "finished", "stopped"]
    assert [result.config["train.lr"] for result in results] == [0.02, 1e-6, 2e-6]
    assert [result.metrics["val_mae"] for result in results] == [
        trial.history[-1]["val_mae"] for trial in trial_queue.trials
    ]


def test_trials_of_two_workers_finish_on_two_cores_also_when_one_is_stopped(tiny, tmp_path):
    space = ["tune.search=grid", "tune.space.train.lr=[0.02,1e-6,0.021]", "train.epochs=6"]
    more = ["train.workers=2", "train.patience=null", "wandb.mode=offline"]
    assert main([*tiny, *space, *more, f"run.dir={tmp_path}"]) == 0
    rows = trials(tmp_path)
    assert rows[0]["status"] == "finished" and not any(row["cause"] for row in rows)
    assert (rows[-1]["train.lr"], rows[-1]["status"]) == ("1e-06", "stopped")
    for row in rows:
        (session,) = sessions(folder(tmp_path, row))
        assert_same_history(logged(session)["rows"], lines(folder(tmp_path, row)))


def test_a_killed_sweep_resumes_in_mid_trial_and_repeats_nothing(tiny, tmp_path):
    arguments = [*tiny, f"run.dir={tmp_path}/sweep", "tune.space.solver.memory_gb=[1,2,3]"]
    arguments += ["tune.search=grid", "tune.concurrent=1", "tune.scheduler=none"]
    arguments += ["train.epochs=40", "train.patience=null", "wandb.mode=offline"]
    first, second, third = (folder(tmp_path / "sweep", {"trial": number}) for number in range(3))

    def interrupt(trial, number):
        with (tmp_path / "log").open("w") as log:
            command = [sys.executable, "-m", "fen_dist.tune", *arguments]
            driver = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        path = trial / "history.jsonl"
        try:
            wait_until(
                lambda: driver.poll() is not None or (path.exists() and len(lines(trial)) > 2)
            )
        finally:
            driver.send_signal(number)
        status = driver.wait(120)
        assert 2 < len(lines(trial)) < 40
        return status, (tmp_path / "log").read_text()

    assert interrupt(second, signal.SIGKILL)[0] == -signal.SIGKILL
    before = lines(first), lines(second)
    status, output = interrupt(third, signal.SIGINT)
    assert status == 130 and "The same command resumes" in output and "Traceback" not in output
    assert main(arguments) == 0

    assert [row["status"] for row in trials(tmp_path / "sweep")] == ["finished"] * 3
    assert lines(first) == before[0] and len(sessions(first)) == 1
    assert lines(second)[: len(before[1])] == before[1]
    # The space changes nothing that matters, so the unbroken first trial is the truth for all.
    assert history(first) == history(second) == history(third)
    runs = [logged(session) for session in sessions(third)]
    assert len(runs) == 2 and runs[0]["run_id"] == runs[1]["run_id"]
    assert_same_history(runs[0]["rows"] + runs[1]["rows"], lines(third))


def test_a_trial_whose_process_is_lost_goes_on_from_its_checkpoint(tiny, tmp_path):
    def kill_the_trial():
        path = tmp_path / "trials/000/history.jsonl"
        wait_until(lambda: path.exists() and len(lines(path.parent)) > 2)
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "ray::TrialActor" in "".join(process.cmdline()):
                    process.kill()
        return lines(path.parent)

    arguments = [*tiny, "tune.trials=1", "train.epochs=40", "train.patience=null"]
    with ThreadPoolExecutor() as pool:
        killed = pool.submit(kill_the_trial)
        assert main([*arguments, f"run.dir={tmp_path}"]) == 0
    before, after = killed.result(), lines(tmp_path)
    assert len(before) < len(after) == 40 and after[: len(before)] == before


def test_a_sweep_runs_as_a_ray_job(tiny, tmp_path, ray_cluster):
    job = ["python", "-m", "fen_dist.tune", *tiny, "tune.trials=2", f"run.dir={tmp_path}"]
    submit = ["ray", "job", "submit", "--address", ray_cluster.dashboard, "--", *job]
    done = subprocess.run(submit, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(trials(tmp_path)) == 2 and "solver.rtol" in trials(tmp_path)[0]
