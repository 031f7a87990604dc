"""Training that cannot work ends soon, names the cause, and keeps what it had."""

import gc

import psutil
import pytest
import torch

from fen_dist.ranks import Ranks
from fen_dist.runs.execute import set_up_training
from fen_dist.train import main
from fen_dist.training.events import Callback
from fen_dist.training.failures import TrainingFailed
from tests.processes import on_ranks
from tests.runs.test_resuming import train
from tests.tiny import metrics, planned

# A tenth of the default budget fails in the same way, in a tenth of the time.
SMALL_BUDGET = ["model.name=tfen", "solver.max_evaluations=200", "train.max_skipped=3"]


def test_a_learning_rate_of_ten_fails_with_the_cause_and_a_lower_one_resumes(
    tiny, tmp_path, capsys
):
    arguments = [*tiny, *SMALL_BUDGET, f"run.dir={tmp_path}", "train.schedule=constant"]
    train(arguments, (2, 2))
    before = {path: path.read_bytes() for path in (tmp_path / "checkpoints").iterdir()}
    assert main([*arguments, "train.lr=10"]) == 1
    message = capsys.readouterr().err
    assert "for the window starting 2020-01" in message and "Lower train.lr (now 10)" in message
    assert all(path.read_bytes() == content for path, content in before.items())
    assert main(arguments) == 0
    assert metrics(tmp_path)["val"]["mae"] < metrics(tmp_path)["val"]["persistence_mae"]


def test_sliver_cells_fail_with_the_cause(tiny, tmp_path):
    training = set_up_training(planned([*tiny, *SMALL_BUDGET, f"run.dir={tmp_path}"]), Ranks())
    points = training.train.level.trajectories[0].mesh.points
    points[points[:, 1] == 0, 1] = 1 - 1e-6
    with pytest.raises(
        TrainingFailed, match=r"(?s)The solver needed more than 200 evaluations.*sliver"
    ):
        training.run()


def test_a_tolerance_of_1e_12_is_refused_before_anything_is_written(tiny, tmp_path, capsys):
    assert main([*tiny, f"run.dir={tmp_path}/run", "solver.rtol=1e-12", "solver.atol=1e-12"]) == 2
    assert "cannot be met" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def growth(ranks, tiny, tmp_path, gradient):
    class Gauge(Callback, list):
        def on_epoch(self, record, progress):
            if record["epoch"] in (3, 18):
                gc.collect()
                tensors = sum(type(x) is torch.Tensor for x in gc.get_objects())
                self.append((progress.step, tensors, psutil.Process().memory_info().rss))

    arguments = [*tiny, f"run.dir={tmp_path}", f"solver.gradient={gradient}", "train.horizon=2"]
    arguments += ["train.batch_size=1", "train.epochs=18", "train.patience=null"]
    set_up_training(planned([*arguments, "train.val_windows=1"]), ranks, [gauge := Gauge()]).run()
    return [late - early for early, late in zip(*gauge, strict=True)]


@pytest.mark.parametrize("gradient", ["direct", "recompute", "adjoint"])
@pytest.mark.slow
def test_memory_stays_flat_over_200_steps(tiny, tmp_path, gradient):
    # In a process of its own, where no earlier test has left threads that allocate.
    ((steps, tensors, resident),) = on_ranks(1, growth, tiny, tmp_path, gradient)
    assert steps >= 200 and tensors <= 0 and resident < 10e6
