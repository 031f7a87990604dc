from fen_dist.cli.locations import located_settings
from fen_dist.sweeps.early_stopping import standing
from fen_dist.sweeps.search import own_point
from fen_dist.sweeps.space import at_point
from fen_dist.sweeps.sweep import open_sweep
from fen_dist.sweeps.trial_queue import TrialQueue
from tests.sweeps.test_search import search

SPACE = {
    "model.dropout": [0.05, 0.2, 0.4],
    "model.depth": [2, 3],
    "model.width": [48, 96],
    "train.epochs": [2, None],
}
OWN = {"model.dropout": 0.2, "model.depth": 2, "model.width": 96, "train.epochs": None}
SHORT = OWN | {"train.epochs": 2}


def error(point):
    dropout = {0.05: -0.01, 0.2: 0, 0.4: -0.02}[point["model.dropout"]]
    depth, width = -0.01 * (point["model.depth"] == 3), -0.001 * (point["model.width"] == 48)
    return 1 + dropout + depth + width


def test_short_trials_change_one_setting_each_and_what_helped_is_then_combined():
    own, short, *changes, full, cheap = search(SPACE, 8, objective=error)
    assert (own, short) == (OWN, SHORT)
    assert [sum(point[name] != SHORT[name] for name in SPACE) for point in changes] == [1] * 4
    assert full == OWN | {"model.dropout": 0.4, "model.depth": 3}
    assert cheap == full | {"train.epochs": 2}


def test_if_no_change_clearly_helps_the_two_best_are_trained_in_full():
    def nearly_flat(point):
        return 1000 + error(point) + (point["model.depth"] == 3)

    points = search(SPACE, 8, objective=nearly_flat)
    assert points[-2:] == [OWN | {"model.dropout": 0.4}, OWN | {"model.dropout": 0.05}]


def test_a_small_budget_leaves_out_the_last_changes_and_not_the_combination():
    points = search(SPACE, 5, "tune.trials=5", objective=error)
    assert points[2:4] == [SHORT | {"model.dropout": 0.05}, OWN | {"model.dropout": 0.05}]


def test_the_search_goes_on_to_every_other_point():
    assert len({repr(point) for point in search(SPACE, 24, objective=error)}) == 24


def default_sweep(tiny, tmp_path):
    arguments = [x for x in tiny if not x.startswith("train.epochs")]
    return open_sweep(located_settings([*arguments, f"run.dir={tmp_path}"]))


def test_the_first_trial_leaves_to_the_rules_what_a_default_run_leaves_to_them(tiny, tmp_path):
    sweep = default_sweep(tiny, tmp_path)
    first = at_point(sweep.settings, own_point(sweep.settings, sweep.space))
    assert {"model.memory_stages", "model.context", "train.epochs"} <= set(sweep.space)
    assert first.model.memory_stages is first.model.context is first.train.epochs is None


def test_the_combination_waits_for_the_short_trials_which_asha_leaves_alone(tiny, tmp_path):
    sweep = default_sweep(tiny, tmp_path)
    trial_queue, started = TrialQueue(sweep), []
    while not trial_queue.must_wait:
        started.append(trial_queue.start_next())
    assert len(started) == 10 and not TrialQueue(sweep).must_wait  # A resume restarts them first.

    sweep.trial_folder(1).record(sweep.trial_settings(started[1]), "", "")
    record = {"val_diverged": 0, "val_loss": 1.0, "val_mae_by_feature": {"u": 1.0}, "seconds": 1}
    assert standing(sweep, 1, [record]) == {}
    for trial in started[1:]:
        trial_queue.end(trial.number, "diverged")
    assert not trial_queue.must_wait
