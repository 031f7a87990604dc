import json

import pytest

from tests.processes import in_own_network

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """The exit status, scores and log of each job of two_nodes.py."""
    folder = tmp_path_factory.mktemp("nodes")
    in_own_network("tests.distributed.two_nodes", folder)
    results = json.loads((folder / "results.json").read_text())
    return {k: {**x, "log": (folder / f"{k}.log").read_text()} for k, x in results.items()}


def test_a_job_on_two_nodes_and_s3_finishes(jobs):
    job = jobs["unbroken"]
    assert job["status"] == 0, job["log"]
    assert "Training on 2 worker(s)" in job["log"]


def test_it_finishes_as_well_when_the_worker_node_dies_in_mid_epoch(jobs):
    job = jobs["killed"]
    assert job["status"] == 0, job["log"]
    before, _, after = job["log"].partition("A worker was lost")
    assert "Training on 2 worker(s)" in before and "Training on 1 worker(s)" in after
    assert job["epochs"] == [1, 2, 3, 4]
    assert job["val_mae"] == pytest.approx(jobs["unbroken"]["val_mae"], rel=0.01)


def test_a_path_that_one_node_cannot_see_is_refused_before_training(jobs):
    job = jobs["local"]
    assert "cannot see run.dir=" in job["log"] and "exit code 2" in job["log"]
    assert "Epoch" not in job["log"] and "Traceback" not in job["log"]
