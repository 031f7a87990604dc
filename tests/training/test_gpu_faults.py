"""What goes wrong on GPUs, brought about on a CPU."""

from dataclasses import replace

import pytest
import torch

from benchmarks.throughput import Case, training
from data_prep.io.errors import UserError
from fen_dist.cli.locations import located_settings
from fen_dist.evaluation.scoring import score
from fen_dist.runs.hardware import Hardware
from fen_dist.runs.plan import make_plan, prepare_level
from fen_dist.solver.precision import autocast
from fen_dist.train import main
from fen_dist.training.failures import TrainingFailed
from tests.meshes import random_model, waves

CASE = Case("tfen", nodes=36, batch=4, steps=2, device="cpu")


def short_of_memory(run, fits):
    def check(model, arguments):
        if not fits(len(arguments[0].sizes), model):
            raise torch.OutOfMemoryError

    run.model.register_forward_pre_hook(check)
    return run


def test_solves_shrink_until_they_fit_and_no_window_is_lost(caplog):
    run = short_of_memory(training(CASE), lambda windows, _: windows == 1)
    found, expected = run.run().history, training(replace(CASE, cells_in_a_solve=1)).run().history
    assert [x["train_loss"] for x in found] == [x["train_loss"] for x in expected]
    assert caplog.text.count("ran out of memory") == 2


def test_a_window_that_does_not_fit_is_recomputed_and_only_then_refused():
    run = short_of_memory(training(CASE), lambda _, model: model.solver.memory_gb < 1e-3)
    assert [x["windows"] for x in run.run().history] == [8, 8]
    with pytest.raises(TrainingFailed, match="A single window does not fit"):
        short_of_memory(training(CASE), lambda *_: False).run()


def test_windows_that_do_not_fit_together_are_scored_alone():
    def scored(fits):
        run = short_of_memory(training(CASE), fits)
        return score({"": run.model.eval()}, run.train, run.loader, run.ranks)[""]

    found, expected = scored(lambda windows, _: windows == 1), scored(lambda *_: True)
    assert (found.diverged, found.errors.mae) == (0, pytest.approx(expected.errors.mae))
    with pytest.raises(UserError, match="does not fit in the GPU's memory"):
        scored(lambda *_: False)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("name", ["latent_fen", "tfen", "flux_fen", "ct_mpnn"])
def test_the_estimate_of_activations_is_near_what_autograd_keeps(name, precision):
    model = random_model(name=name, width=None, depth=None)
    inputs = waves(40, context=model.context)
    with autocast(model.device, precision):
        rate = model.bind(inputs)
    (part,), calls = rate.parts, []
    for _ in range(2):  # What both calls keep, such as the weights, is held only once.
        calls.append([])
        u = (inputs.state if rate.start is None else rate.start).detach().clone().requires_grad_()
        with torch.autograd.graph.saved_tensors_hooks(calls[-1].append, lambda x: x):
            rate(torch.tensor(0.5), u)
    first, second = (
        {
            x.untyped_storage().data_ptr(): x.untyped_storage().nbytes()
            for x in own
            if not x.is_sparse
        }
        for own in calls
    )
    kept = sum(size for address, size in second.items() if address not in first)
    assert 0.6 < kept / part.activation_bytes < 1.1


def test_a_driver_that_is_too_old_is_named(tiny, tmp_path, monkeypatch, capsys):
    def too_old():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040).")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "init", too_old)
    assert main([*tiny, f"run.dir={tmp_path}", "train.device=auto"]) == 2
    assert "driver on your system is too old" in capsys.readouterr().err
    assert Hardware.here("cpu").device == "cpu"


@pytest.mark.parametrize("finished", [False, True])
def test_a_run_that_moves_from_a_gpu_to_a_cpu_leaves_bf16(tiny, tmp_path, finished):
    def plan_on(hardware):
        settings = located_settings([*tiny, f"run.dir={tmp_path}", "train.device=auto"])
        plan = make_plan(settings, prepare_level(settings), hardware)
        plan.record()
        return plan.settings.train

    assert plan_on(Hardware("cuda", bf16=True)).precision == "bf16"
    if finished:
        (tmp_path / "metrics.json").write_text("{}")
    assert plan_on(Hardware("cpu")).precision == "fp32"
