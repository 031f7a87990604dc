"""Trainings and gradients on a GPU, beside the same on the CPU. A bare GPU host has no pytest."""

from dataclasses import replace
from functools import partial
from itertools import product
from unittest import mock

import numpy as np
import torch
from numpy.testing import assert_allclose
from scipy.spatial import ConvexHull

from benchmarks.throughput import Case, CheckpointInMemory, training
from data_prep.records import sphere
from fen_dist.batch import Shape
from fen_dist.evaluation.metrics import Verification
from fen_dist.models.settings import MODELS, TERMS
from fen_dist.solver.replay import Replay, replaying
from fen_dist.training.calibration import calibrate
from fen_dist.windows.arrays import inputs_from_arrays
from tests.meshes import gradient, random_model, relative, waves

REPLAYED = ["latent_fen", "tfen", "flux_fen", "ct_mpnn"]
LATENT_EXTRAS = {"cycles": [7.0], "cycle_steps": 2, "pooling": True, "context": 3}
VARIANTS = {
    "latent_fen": {"name": "latent_fen", **LATENT_EXTRAS},
    "tfen": {"period": 7.0},
    "flux_fen": {"name": "flux_fen", "context": 1, "resolution": 0.3},
    "all terms": {"terms": list(TERMS), "conditioning": ["statistics", "lead_time"]},
}


def small(device, **settings):
    return Case(**{"nodes": 100, "batch": 2, "steps": 4, "device": device, **settings})


def losses(case, epochs=2, checkpoints=None):
    return [record["train_loss"] for record in training(case, epochs, checkpoints).run().history]


def counting_replays():
    return mock.patch.object(Replay, "run", autospec=True, side_effect=Replay.run)


def gives_the_gradient_of_the_cpu(device, variant, solver):
    fixed, settings = {"method": "rk4", "step_size": 0.5}, VARIANTS[variant]
    model = random_model(fixed, **settings)
    other = random_model(fixed | solver, **settings).to(device)
    expected = gradient(model, waves(context=model.context))
    for _ in range(3):  # A CUDA graph is captured on a later call, and replayed after that.
        found = gradient(other, waves(device=device, context=model.context))
        assert relative(found.cpu(), expected) < 1e-3


def gives_the_gradient_of_the_cpu_for_a_wind_on_the_sphere(device, name):
    points = sphere.unit(np.random.default_rng(0).normal(size=(200, 3)))
    cells, shape = ConvexHull(points).simplices, Shape(3, 3, on_sphere=True, vectors=((1, 2),))

    def gradient_on(device):
        model = random_model({"method": "rk4", "step_size": 0.5}, shape, name=name).to(device)
        inputs = inputs_from_arrays(
            points, np.sin(2 * points), range(4), cells=cells, context=model.context, device=device
        )
        with replaying(model.device):
            return gradient(model, inputs).cpu()

    assert relative(gradient_on(device), gradient_on("cpu")) < 1e-3


def trains_as_the_cpu_does(device, model, patch_nodes=0):
    # GWN's dropout and PA-DGN's teacher forcing draw on each device's own generator.
    tolerance = 0.1 if model in ("gwn", "pa_dgn") else 2e-3
    found, expected = (
        losses(small(x, model=model, patch_nodes=patch_nodes)) for x in (device, "cpu")
    )
    assert_allclose(found, expected, rtol=tolerance)


def trains_in_mixed_precision_as_in_fp32(device, model, precision):
    case = small(device, model=model, pin_memory=device == "cuda")
    assert_allclose(losses(replace(case, precision=precision)), losses(case), rtol=0.05)


def resumes_on_either_device(device, before, after):
    def resumed(first, second):
        checkpoints = CheckpointInMemory()
        losses(small(first), 1, checkpoints)
        return losses(small(second), 2, checkpoints)

    found = resumed(before or device, after or device)
    assert_allclose(found, resumed("cpu", "cpu"), rtol=2e-3)


def scores_as_the_cpu_does(device, model):
    checkpoints = CheckpointInMemory()

    def scores(device):
        run = training(small(device, model=model), checkpoints=checkpoints)
        run.run()  # The second call only reads the first's checkpoint.
        uncertainty = calibrate(run.model, run.loader, run.val, run.ranks)
        verification = Verification(run.model, uncertainty, run.loader, run.train, {})
        found = verification.of(run.val, run.ranks)[0]
        return [x for key, x in found.items() if key.endswith(("mae", "crps"))]

    assert_allclose(scores(device), scores("cpu"), rtol=5e-3, atol=1e-4)


def replays_graphs_that_train_as_single_kernels_do(device, model):
    case = small(device, model=model)
    with counting_replays() as replayed:
        expected = losses(replace(case, gradient="direct"))
        in_validation = replayed.call_count
        assert_allclose(losses(case), expected, rtol=2e-3)
    assert replayed.call_count > 3 * in_validation > 0


def replays_forcing_prescribed_values_and_cycles(device, name):
    settings = {"name": name, "period": 5.0, **(LATENT_EXTRAS if name == "latent_fen" else {})}
    model = random_model(shape=Shape(2, 2, forcing=1), **settings).to(device)
    inputs = waves(device=device, context=model.context)
    course = inputs.state + torch.arange(4.0, device=device)[:, None, None] / 9
    inputs = replace(
        inputs,
        forcing=course[:, :1],
        prescribed=course,
        fixed=(inputs.mesh.points[:1] == 0).expand(2, -1),
        known_times=np.arange(4.0)[None],
    )
    expected = gradient(model, inputs)
    with replaying(model.device), counting_replays() as replayed:
        found = gradient(model, inputs)
    assert replayed.called and relative(found, expected) < 1e-3


def goes_on_when_its_memory_runs_out(device):
    run = training(small(device, nodes=10_000, batch=8, steps=2, gradient="direct"), epochs=1)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 1.5e9
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        (record,) = run.run().history
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert record["windows"] == 16 and run.stepper.solve_cells < run.settings.micro_batch_cells


def _each(check, **choices):
    for values in product(*choices.values()):
        name = " ".join([check.__name__, *map(str, values)])
        yield name, partial(check, **dict(zip(choices, values, strict=True)))


ON_ANY_DEVICE = dict(
    [
        *_each(
            gives_the_gradient_of_the_cpu, variant=VARIANTS, solver=[{}, {"gradient": "recompute"}]
        ),
        *_each(gives_the_gradient_of_the_cpu_for_a_wind_on_the_sphere, name=["latent_fen", "tfen"]),
        *_each(trains_as_the_cpu_does, model=MODELS),
        *_each(trains_as_the_cpu_does, model=["latent_fen"], patch_nodes=[64]),
        *_each(resumes_on_either_device, before=["cpu", None], after=[None]),
        *_each(resumes_on_either_device, before=[None], after=["cpu"]),
        *_each(scores_as_the_cpu_does, model=MODELS),
    ]
)
"""These also run with the CPU in the GPU's place, which shows that they still work."""
CHECKS = ON_ANY_DEVICE | dict(
    [
        *_each(trains_in_mixed_precision_as_in_fp32, model=MODELS, precision=["bf16", "fp16"]),
        *_each(replays_graphs_that_train_as_single_kernels_do, model=REPLAYED),
        *_each(replays_forcing_prescribed_values_and_cycles, name=REPLAYED),
        *_each(gives_the_gradient_of_the_cpu, variant=VARIANTS, solver=[{"compile": True}]),
        *_each(goes_on_when_its_memory_runs_out),
    ]
)
