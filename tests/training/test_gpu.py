"""Whole trainings on a GPU, beside the same on the CPU."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

from benchmarks.throughput import Case, training
from fen_dist.batch import Shape
from fen_dist.evaluation.metrics import Verification
from fen_dist.models.settings import MODELS
from fen_dist.solver.replay import Replay, replaying
from fen_dist.training.calibration import calibrate
from tests.meshes import gradient, random_model, relative, waves

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SMALL = Case(nodes=100, batch=2, steps=4, device="cuda")


def losses(case, folder, epochs=2):
    return [record["train_loss"] for record in training(case, folder, epochs).run().history]


@pytest.mark.parametrize("model", MODELS)
def test_a_gpu_trains_as_the_cpu_does(model, tmp_path):
    case = replace(SMALL, model=model)
    expected = losses(replace(case, device="cpu"), tmp_path / "cpu")
    # GWN's dropout and PA-DGN's teacher forcing draw on each device's own generator.
    tolerance = 0.1 if model in ("gwn", "pa_dgn") else 2e-3
    assert losses(case, tmp_path / "gpu") == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_trains_as_fp32_does(model, precision, tmp_path):
    case = replace(SMALL, model=model, pin_memory=1)
    found = losses(replace(case, precision=precision), tmp_path / "mixed")
    assert found == pytest.approx(losses(case, tmp_path / "exact"), rel=0.05)


@pytest.mark.parametrize("model", ["latent_fen", "tfen", "flux_fen", "ct_mpnn"])
def test_replayed_graphs_train_as_single_kernels_do(model, tmp_path):
    case = replace(SMALL, model=model)
    with mock.patch.object(Replay, "run", autospec=True, side_effect=Replay.run) as replayed:
        expected = losses(replace(case, gradient="direct"), tmp_path / "kernels")
        in_validation = replayed.call_count
        assert losses(case, tmp_path / "graphs") == pytest.approx(expected, rel=2e-3)
    assert replayed.call_count > 3 * in_validation > 0


@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda"), ("cuda", "cuda")])
def test_a_run_resumes_on_either_device(devices, tmp_path):
    def resumed(folder, first, second):
        losses(replace(SMALL, device=first), folder, epochs=1)
        return losses(replace(SMALL, device=second), folder)

    expected = resumed(tmp_path / "cpu", "cpu", "cpu")
    assert resumed(tmp_path / "other", *devices) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("model", MODELS)
def test_a_gpu_scores_as_the_cpu_does(model, tmp_path):
    def scores(device):
        run = training(replace(SMALL, model=model, device=device), tmp_path)
        run.run()  # The second call only reads the first's checkpoint.
        uncertainty = calibrate(run.model, run.loader, run.val, run.ranks)
        verification = Verification(run.model, uncertainty, run.loader, run.train, {})
        found = verification.of(run.val, run.ranks)[0]
        return {key: x for key, x in found.items() if key.endswith(("mae", "crps"))}

    assert scores("cuda") == pytest.approx(scores("cpu"), rel=5e-3, abs=1e-4)


@pytest.mark.parametrize("name", ["latent_fen", "tfen", "flux_fen", "ct_mpnn"])
def test_forcing_prescribed_values_and_cycles_are_replayed_too(name):
    extras = {"cycles": [7.0], "cycle_steps": 2, "pooling": True, "context": 3}
    settings = {"name": name, "period": 5.0, **(extras if name == "latent_fen" else {})}
    model = random_model(shape=Shape(2, 2, forcing=1), **settings).cuda()
    inputs = waves(device="cuda", context=model.context)
    course = inputs.state + torch.arange(4.0, device="cuda")[:, None, None] / 9
    fixed = (inputs.mesh.points[:1] == 0).expand(2, -1)
    inputs = replace(
        inputs,
        forcing=course[:, :1],
        prescribed=course,
        fixed=fixed,
        known_times=np.arange(4.0)[None],
    )
    expected = gradient(model, inputs)
    with (
        replaying(model.device),
        mock.patch.object(Replay, "run", autospec=True, side_effect=Replay.run) as replayed,
    ):
        found = gradient(model, inputs)
    assert replayed.called and relative(found, expected) < 1e-3
