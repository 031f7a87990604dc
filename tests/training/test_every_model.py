import pytest

from fen_dist.models.settings import MODELS
from fen_dist.runs.execute import execute
from fen_dist.train import main
from tests.processes import on_ranks
from tests.tiny import history, planned


def train(ranks, plan):
    return execute(plan, ranks)["val"]["mae"]


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_each_model_trains_on_two_workers_and_resumes_on_one(name, tiny, tmp_path):
    arguments = [*tiny, f"run.dir={tmp_path}", f"model.name={name}"]
    first, second = on_ranks(2, train, planned([*arguments, "train.epochs=1"], workers=2))
    (before,) = history(tmp_path)
    assert first == second == pytest.approx(before["val_mae"], rel=1e-3)
    assert main([*arguments, "train.epochs=2"]) == 0
    kept, added = history(tmp_path)
    assert kept == before
    assert (added["epoch"], added["windows"], added["skipped_steps"]) == (2, 14, 0)
    assert added["val_mae"] != before["val_mae"]
