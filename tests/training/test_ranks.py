"""The training loop on several gloo processes, which is what Ray Train's workers are."""

import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from fen_dist.evaluation.scoring import score
from fen_dist.ranks import Ranks
from fen_dist.runs.execute import execute, set_up_training
from fen_dist.solver.runge_kutta import SolverFailure
from fen_dist.training.events import Callback
from fen_dist.training.failures import TrainingFailed
from fen_dist.windows.order import share_out
from tests.processes import on_ranks
from tests.tiny import history, lake, planned

pytestmark = pytest.mark.slow


def gradient_and_score(ranks, plan, windows):
    training = set_up_training(plan, ranks)
    torch.manual_seed(1)
    for parameter in training.model.parameters():  # The last layers start at zero.
        parameter.data.normal_(std=0.2)
    batch = training.train[:windows]
    mine = batch[share_out(batch.cells, ranks.size)[ranks.rank]]
    trajectory = batch.level.trajectories[0]
    examples = [training.loader.window(trajectory, i, batch.horizon) for _, i in mine.starts]
    outcome = training.stepper.gradient(examples, entries=1000)
    gradient = torch.cat([p.grad.flatten() for p in training.model.parameters()]).numpy()
    val = score({"": training.model.eval()}, training.val[:windows], training.loader, ranks)[""]
    return gradient, outcome.counts.observed, val.errors.mae, val.windows


@pytest.mark.parametrize(("windows", "size"), [(7, 2), (7, 3), (2, 3)])
def test_any_number_of_workers_gives_the_same_gradient_and_score(tiny, tmp_path, windows, size):
    plan = planned([*tiny, f"run.dir={tmp_path}", "solver.method=rk4"])
    alone, _, mae, _ = gradient_and_score(Ranks(), plan, windows)
    for result in on_ranks(size, gradient_and_score, plan, windows):
        gradient, observed, shared_mae, scored = result
        assert np.linalg.norm(gradient - alone) < 1e-5 * np.linalg.norm(alone)
        assert (observed, scored) == (windows * 3 * 48, windows)
        assert shared_mae == pytest.approx(mae, rel=1e-3)


def train_with_bad_windows(ranks, plan, fault, bad_steps):
    training = set_up_training(plan, ranks)
    forecast = training.model.training_forecast

    def faulty(*arguments):
        result = forecast(*arguments)
        if ranks.rank == 1 and training.progress.step in bad_steps:
            if fault == "solver":
                raise SolverFailure("The solver needed more than 2,000 evaluations")
            if fault == "gradient":
                result.values.register_hook(lambda grad: grad * torch.nan)
                return result
            return replace(result, values=result.values * torch.nan)
        return result

    training.model.training_forecast = faulty
    training.run()
    steps = next(iter(training.stepper.optimiser.state.values()))["step"].item()
    return steps, [p.detach().numpy().tobytes() for p in training.model.parameters()]


@pytest.mark.parametrize("fault", ["forecast", "gradient", "solver"])
def test_all_ranks_skip_the_step_that_fails_on_one(tiny, tmp_path, fault):
    plan = planned([*tiny, f"run.dir={tmp_path}", "train.epochs=1"])
    first, second = on_ranks(2, train_with_bad_windows, plan, fault, {2, 4})
    assert first == second
    assert first[0] == 7 - 2
    [epoch] = history(tmp_path)
    assert (epoch["skipped_steps"], epoch["windows"]) == (2, 10)


def test_many_failures_in_a_row_end_the_run_on_all_ranks_with_the_cause(tiny, tmp_path):
    plan = planned([*tiny, f"run.dir={tmp_path}", "train.max_skipped=3"])
    for error in on_ranks(2, train_with_bad_windows, plan, "solver", range(8, 99)):
        assert isinstance(error, TrainingFailed)
        assert "more than 2,000 evaluations for the window starting 2020-01" in str(error)
        assert "3 failed steps in a row" in str(error)
        assert "with 1 finished epoch(s), is intact" in str(error)


def run(ranks, plan):
    return execute(plan, ranks)


def test_a_run_resumes_on_another_number_of_workers(tiny, tmp_path):
    # The dropout of `latent_fen` would differ, since it follows the share of the epochs done.
    arguments = [*tiny, "solver.method=rk4", "train.schedule=constant", "model.name=tfen"]
    unbroken = run(Ranks(), planned([*arguments, f"run.dir={tmp_path}/unbroken"]))
    for epochs, size in [(1, 2), (2, 1), (3, 3)]:
        plan = planned([*arguments, f"run.dir={tmp_path}/moved", f"train.epochs={epochs}"], size)
        moved = on_ranks(size, run, plan)[0]
    losses = [[x["train_loss"] for x in history(tmp_path / run)] for run in ("moved", "unbroken")]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    assert moved["test"]["mae"] == pytest.approx(unbroken["test"]["mae"], rel=1e-3)


def train_with_a_straggler(ranks, plan):
    class Dawdle(Callback):
        def on_step(self, event):
            time.sleep(0.3 * ranks.rank)

    return set_up_training(plan, ranks, [Dawdle()]).run().history[0]


def test_the_history_shows_how_long_ranks_wait_for_each_other(tiny, tmp_path):
    plan = planned([*tiny, f"run.dir={tmp_path}", "train.epochs=1"])
    epoch = on_ranks(2, train_with_a_straggler, plan)[0]
    # One rank of two waits for six of the other's seven pauses.
    assert 0.5 * (6 * 0.3 / 2) < epoch["waiting_seconds"] < epoch["seconds"]


def test_workers_share_patches_and_whole_windows_as_one_would_take_them(tiny, tmp_path):
    lake(16, frames=30).to_netcdf(tmp_path / "lake.nc")
    arguments = [*tiny[1:], f"data.source={tmp_path}/lake.nc", f"data.store={tmp_path}/lake.zarr"]
    arguments += ["train.patch_nodes=90", "train.windows_per_epoch=8", "train.epochs=1"]
    arguments += ["solver.method=rk4", "train.optimiser=adam"]
    alone = execute(planned([*arguments, f"run.dir={tmp_path}/one"]), Ranks())
    shared, _ = on_ranks(2, executed, planned([*arguments, f"run.dir={tmp_path}/two"]))
    assert shared["test"]["mae"] == pytest.approx(alone["test"]["mae"], rel=1e-3)
    (one,), (two,) = history(tmp_path / "one"), history(tmp_path / "two")
    assert two["val_mae"] == pytest.approx(one["val_mae"], rel=1e-3)


def executed(ranks, plan):
    return execute(plan, ranks)
