"""A sweep's rules, without Ray."""

import math
from dataclasses import replace

import pytest

from data_prep.io.errors import UserError
from fen_dist import train, tune
from fen_dist.cli.locations import located_settings
from fen_dist.runs.hardware import Hardware
from fen_dist.runs.workers import Capacity, Workers
from fen_dist.sweeps.early_stopping import standing
from fen_dist.sweeps.resources import share_cluster
from fen_dist.sweeps.sweep import open_sweep
from fen_dist.sweeps.training import run_trial
from fen_dist.sweeps.trial_queue import TrialQueue
from tests.tiny import planned


@pytest.fixture
def arguments(tiny, tmp_path):
    return [*tiny, f"run.dir={tmp_path}", "tune.space.train.lr={low: 0.01, high: 0.1}"]


@pytest.fixture
def sweep_with(arguments):
    return lambda *more: open_sweep(located_settings([*arguments, *more]))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("model.depth=2", "model.depth (was 1, now 2)"),
        ("train.epochs=5", "train.epochs (was 3, now 5)"),
        ("tune.space.train.lr.high=0.2", "tune.space"),
        ("data.nodes=30", "data.nodes"),
    ],
)
def test_a_sweep_is_not_resumed_with_settings_that_do_not_compare(
    sweep_with, arguments, change, named, capsys
):
    sweep_with()
    assert tune.main([*arguments, change]) == 2
    assert named in capsys.readouterr().err


@pytest.mark.blank_report
def test_a_sweep_and_a_single_run_keep_out_of_each_others_folders(
    sweep_with, arguments, tmp_path, capsys
):
    sweep_with()
    assert train.main(arguments) == 2
    assert "holds a sweep" in capsys.readouterr().err
    assert train.main([*arguments, f"run.dir={tmp_path}/run", "train.epochs=1"]) == 0
    assert tune.main([*arguments, f"run.dir={tmp_path}/run"]) == 2
    assert "holds a single run" in capsys.readouterr().err


def test_a_horizon_that_the_data_cannot_give_is_refused_before_any_trial(sweep_with):
    with pytest.raises(UserError, match="A window of 40 steps"):
        sweep_with("tune.space.train.horizon=[2,40]")


def test_the_time_budget_counts_over_resumes_and_lets_a_begun_trial_finish(sweep_with):
    sweep = sweep_with("tune.max_time=100")
    trial_queue = TrialQueue(sweep)
    trial_queue.start_next()
    assert not trial_queue.exhausted
    sweep.record_seconds(101)
    trial_queue = TrialQueue(sweep)
    assert not trial_queue.exhausted and trial_queue.start_next().number == 0
    assert trial_queue.exhausted
    assert not TrialQueue(sweep_with("tune.max_time=200")).exhausted


def test_resuming_retries_failed_trials_but_not_diverged_ones(sweep_with):
    sweep = sweep_with("tune.trials=2")
    trial_queue = TrialQueue(sweep)
    for status in ("diverged", "failed"):
        trial_queue.end(trial_queue.start_next().number, status, "why")
    assert trial_queue.exhausted
    assert [trial.number for trial in TrialQueue(sweep).waiting] == [1]


def test_asha_compares_trials_by_the_share_of_their_epochs_or_their_time(sweep_with):
    sweep = sweep_with("train.epochs=10", "train.max_time=100")
    record = {"val_diverged": 0, "val_loss": 1.0, "val_mae_by_feature": {"u": 1.0}}
    trial_queue = TrialQueue(sweep)
    for trial in (trial_queue.start_next(), trial_queue.start_next()):
        sweep.trial_folder(trial.number).record(sweep.trial_settings(trial), "", "")

    def after(*seconds, trial=0):
        return standing(sweep, trial, [{**record, "seconds": x} for x in seconds])

    assert [after(1, 1)["share"], after(30)["share"]] == pytest.approx([0.2, 0.3])
    assert after(60, 40) == after(*[1] * 10) == {}
    assert after(1)["is_default"] and not after(1, trial=1)["is_default"]


@pytest.mark.parametrize("epochs", [1, 2, 3, 7])
def test_asha_sees_where_a_falling_loss_will_end_and_the_best_of_a_rising_one(sweep_with, epochs):
    sweep = sweep_with("train.epochs=10")
    trial = TrialQueue(sweep).start_next()
    sweep.trial_folder(0).record(sweep.trial_settings(trial), "", "")

    def record(error):
        errors = {"val_loss": error, "val_mae_by_feature": {"u": error}}
        return {"val_diverged": 0, "seconds": 1, **errors}

    falling = [record(math.exp(2 / epoch)) for epoch in range(1, 11)]
    rising, loss = falling[::-1], sweep.objective.loss
    end = falling[-1] if epochs > 1 else falling[0]
    assert standing(sweep, 0, falling[:epochs])["loss"] == pytest.approx(loss(end))
    assert standing(sweep, 0, rising[:epochs])["loss"] == loss(rising[0])


@pytest.mark.parametrize(
    ("nodes", "more", "workers", "concurrent"),
    [
        ([(2, 0)], [], Workers(1, 1), 2),
        ([(2, 0)], ["train.workers=2"], Workers(2, 2), 1),
        ([(2, 0)], ["train.workers=[1,4]"], Workers(1, 4), 1),
        ([(64, 0)], [], Workers(1, 1), 12),
        ([(64, 0)], ["tune.concurrent=3", "train.worker_cpus=4"], Workers(1, 1, 4), 3),
        ([(8, 0), (16, 2)], ["train.device=auto", "tune.gpus=0.25"], Workers(1, 1, 1, 0.25), 8),
        ([(16, 4)], ["train.device=auto", "tune.gpus=0.6"], Workers(1, 1, 1, 0.6), 4),
        ([(16, 4)] * 2, ["train.device=auto", "train.workers=3"], Workers(3, 3, 1, 1), 2),
    ],
)
def test_concurrency_follows_from_the_cluster(sweep_with, nodes, more, workers, concurrent):
    assert share_cluster(sweep_with(*more), Capacity(nodes)) == (workers, concurrent)


def test_trials_that_can_never_run_are_refused(sweep_with):
    with pytest.raises(UserError, match="only 2 fit"):
        share_cluster(sweep_with("train.workers=3"), Capacity([(2, 0)]))
    sweep = sweep_with("train.workers=2", "train.device=auto", "tune.gpus=0.5")
    with pytest.raises(UserError, match="NCCL"):
        share_cluster(sweep, Capacity([(8, 2)]))


def test_trials_are_ranked_by_errors_in_units_of_the_spread(sweep_with):
    objective = sweep_with().objective
    level = objective.windows().level
    assert objective.loss({"val_mae_by_feature": {"u": level.statistics.std[0]}}) == pytest.approx(
        1
    )
    unseen = replace(objective, weights={"u": 2.0, "v": 3.0})
    assert unseen.loss({"val_mae_by_feature": {"u": 0.5, "v": None}}) == 1


def test_all_trials_get_the_epochs_of_a_default_run(tiny, tmp_path):
    arguments = [x for x in tiny if not x.startswith("train.epochs")]
    space = ["tune.search=grid", "tune.space.train.batch_size=[1,14]"]
    arguments += ["train.horizon=1", "train.patch_nodes=64", "train.windows_per_epoch=200"]
    sweep = open_sweep(located_settings([*arguments, *space, f"run.dir={tmp_path}/sweep"]))
    trial_queue, epochs = TrialQueue(sweep), []
    for trial in (trial_queue.start_next(), trial_queue.start_next()):
        run_trial(
            sweep, trial.number, Hardware(), 1, lambda x, _: epochs.append(x.settings.train.epochs)
        )
    default = planned([*arguments, f"run.dir={tmp_path}/run"]).settings.train.epochs
    assert epochs == [default] * 2 == [15] * 2
