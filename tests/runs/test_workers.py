import pytest

from data_prep.io.errors import UserError
from fen_dist.runs.workers import Capacity, Workers, choose_workers
from fen_dist.training.settings import TrainSettings

LAPTOP = Capacity([(8, 0)])
GPUS_BEHIND_A_HEAD = Capacity([(0, 0), (16, 4), (16, 4)])


@pytest.mark.parametrize(
    ("settings", "capacity", "batch", "expected"),
    [
        ({}, LAPTOP, None, Workers(1, 8, 1)),
        ({}, LAPTOP, 2, Workers(1, 2, 4)),
        ({}, Capacity([(8, 0)], busy_cpus=1), None, Workers(1, 8, 1)),
        ({}, GPUS_BEHIND_A_HEAD, None, Workers(1, 8, 4, 1)),
        ({"device": "cpu"}, GPUS_BEHIND_A_HEAD, None, Workers(1, 32, 1)),
        ({"workers": 3}, LAPTOP, 2, Workers(3, 3, 2)),
        ({"workers": 3}, Capacity([(5, 0), (4, 0)]), None, Workers(3, 3, 2)),
        ({"workers": 1}, Capacity([(128, 0)]), None, Workers(1, 1, 8)),
        ({"workers": 2, "worker_cpus": 1}, LAPTOP, None, Workers(2, 2, 1)),
        ({"workers": [2, 100]}, LAPTOP, None, Workers(2, 100, 1)),
        (
            {"workers": 4, "device": "cuda", "wait_for_nodes": 60},
            Capacity([(0, 0)]),
            None,
            Workers(4, 4, 1, 1),
        ),
    ],
)
def test_workers_follow_the_cluster_and_the_batch(settings, capacity, batch, expected):
    assert choose_workers(TrainSettings(**settings), capacity, batch) == expected


@pytest.mark.parametrize(
    ("settings", "capacity", "message"),
    [
        ({"workers": 9}, LAPTOP, "needs 9 worker.*only 8 fit"),
        ({"workers": [9, 12]}, GPUS_BEHIND_A_HEAD, "1 GPU, but only 8 fit"),
        ({"worker_cpus": 17}, GPUS_BEHIND_A_HEAD, "only 0 fit"),
        ({"device": "cuda"}, LAPTOP, "train.device=cuda.*0 GPU"),
        ({"workers": 4, "wait_for_nodes": 60}, Capacity([(0, 0)]), "needs .* train.device"),
    ],
)
def test_more_than_the_cluster_has_is_refused(settings, capacity, message):
    with pytest.raises(UserError, match=message):
        choose_workers(TrainSettings(**settings), capacity)
