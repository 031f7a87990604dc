import math
import statistics

import pytest

from fen_dist.sweeps.ranking import Ranking
from fen_dist.sweeps.search import next_point
from fen_dist.sweeps.space import Range
from fen_dist.sweeps.trial import Trial
from tests.tiny import load_settings


def loss(record):
    return record["val_loss"]


def ended(number, value, seconds=1.0, status="finished", diverged=0, point=None):
    record = {"val_loss": value, "val_diverged": diverged, "seconds": seconds}
    return Trial(number, point or {}, status, history=[record])


def search(space, count, *arguments, objective=lambda point: 1.0):
    settings, trials = load_settings(arguments), []
    for number in range(count):
        point = next_point(settings, space, trials, loss)
        trials.append(ended(number, objective(point), point=point))
    return [trial.point for trial in trials]


@pytest.mark.parametrize("method", ["optuna", "random", "grid"])
def test_every_search_tries_each_point_of_a_finite_space_once(method):
    space = {"model.width": [8, 16, 32], "model.terms": [["free_form"], ["transport"]]}
    assert len({repr(point) for point in search(space, 6, f"tune.search={method}")}) == 6


def test_the_first_trial_has_the_settings_as_they_stand():
    space = {"model.width": Range(4, 64), "train.lr": [0.1, 0.2]}
    points = search(space, 1, "model.width=11", "train.lr=0.2")
    assert points == [{"model.width": 11, "train.lr": 0.2}]


def test_the_next_trials_change_two_keys_each_and_reach_every_key():
    space = {f"train.{key}": Range(0.001, 1.0) for key in ("lr", "averaging", "clip")}
    own, *points = search(space, 5)
    changed = [{name for name in space if point[name] != own[name]} for point in points]
    assert all(len(names) == 2 for names in changed) and set().union(*changed) == set(space)


def test_the_seed_decides_the_search():
    space = {"train.lr": Range(0.1, 1.0)}
    assert search(space, 3) == search(space, 3) != search(space, 3, "tune.seed=1")


def test_optuna_closes_in_on_the_optimum_and_random_search_does_not():
    def distance(point):
        return abs(math.log10(point["train.lr"]) + 5)

    def late_distance(method):
        space = {"train.lr": Range(1e-6, 1.0, log=True)}
        points = search(space, 30, f"tune.search={method}", objective=distance)
        return statistics.median(map(distance, points[15:]))

    assert late_distance("optuna") < 0.6 < 1 < late_distance("random")


def test_a_search_goes_on_after_trials_of_every_fate():
    fates = ["finished", "stopped", "diverged", "failed", "unfinished"] * 2
    trials = [ended(n, 1.0, status=x, point={"train.seed": n}) for n, x in enumerate(fates)]
    point = next_point(load_settings([]), {"train.seed": Range(0, 10)}, trials, loss)
    assert point == {"train.seed": 10}


def test_the_front_and_the_cheapest_within_one_percent():
    trials = [
        ended(0, 1.000, 100),
        ended(1, 1.009, 40),
        ended(2, 1.005, 120),
        ended(3, 1.200, 5, "stopped"),
        ended(4, 1.011, 30),
        ended(5, 0.100, 1, "diverged"),
        ended(6, 0.500, 1, diverged=2),
    ]
    ranking = Ranking(trials, loss)
    assert [trial.number for trial in ranking.trials] == [0, 2, 1, 4, 3, 6, 5]
    assert [trial.number for trial in ranking.front] == [3, 4, 1, 0]
    assert (ranking.winner.number, ranking.cheapest_near_best.number) == (0, 1)
