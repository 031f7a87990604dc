from dataclasses import fields, replace

import numpy as np
import pytest
import torch

from data_prep.meshing.triangulation import triangulate
from data_prep.records import Mesh, Trajectory
from fen_dist.batch import Shape
from fen_dist.scaling import Scaling
from fen_dist.windows.fill import fill_frames
from fen_dist.windows.loader import Loader
from tests.meshes import random_model, square

SHAPE = Shape(features=2, space=2, static=1, forcing=1)
TIMES = np.array([0, 1, 2, 3.5, 4, 5, 7, 8, 9.0])


def trajectory(side=4, missing=0.0, times=TIMES):
    rng, points = np.random.default_rng(side), square(side)
    values = np.sin(points @ [[3, 1], [2, -4]] + times[:, None, None] / 3)
    values[rng.random(values.shape) < missing] = np.nan
    fixed = np.repeat(points[:, :1] == 0, 2, axis=1)
    mesh = Mesh(points, triangulate(points), fixed, points / 10, 1 + points / 10)
    forcing = np.cos(times)[:, None, None] + points[:, :1]
    return Trajectory("", mesh, times, {}, points[:, 1:], values, forcing, np.ones(len(times)))


def loader(context=3, **options):
    return Loader(Scaling.identity(SHAPE), context, **options)


def flux_fen(**settings):
    return random_model(shape=SHAPE, name="flux_fen", context=3, resolution=0.4, **settings).eval()


def forecast(model, *windows):
    reader = loader(prescribed=model.settings.prescribed)
    return model(reader.inputs([reader.window(*window, 3) for window in windows])).values


def test_before_the_start_the_first_frame_repeats():
    data, reader = trajectory(), loader(context=4)
    inputs, targets = reader.batch([reader.window(data, 1, 2)])
    np.testing.assert_allclose(inputs.frames.mT, data.values[[0, 0, 0, 1]], atol=1e-6)
    np.testing.assert_allclose(targets.values.mT, data.values[2:4], atol=1e-6)
    assert inputs.lead_times.tolist() == [[1, 2.5]]


def test_changing_the_future_changes_no_input_and_no_forecast():
    data, reader = trajectory(missing=0.4), loader()
    future = (TIMES[4] < TIMES)[:, None, None]
    other = replace(data, values=np.where(future, 1e3, data.values))
    before, after = (reader.inputs([reader.window(x, 4, 3)]) for x in (data, other))
    for field in fields(before):
        if isinstance(value := getattr(before, field.name), torch.Tensor):
            assert value.isfinite().all() and torch.equal(value, getattr(after, field.name))
    model = flux_fen()
    assert torch.equal(model(before).values, model(after).values)
    past = replace(data, values=np.where((TIMES[3] == TIMES)[:, None, None], 0.5, data.values))
    assert not torch.equal(model(before).values, forecast(model, (past, 4)))


def test_the_start_frames_fill_does_not_depend_on_the_models_context():
    data = trajectory(missing=0.5)
    data.values[5:7, :, 0] = np.nan
    short, long = (x.inputs([x.window(data, 6, 1)]) for x in (loader(1), loader(6)))
    assert torch.equal(short.state, long.state)


@pytest.mark.parametrize("prescribed", [False, True])
def test_windows_with_other_meshes_and_times_give_together_what_they_give_alone(prescribed):
    model = flux_fen(prescribed=prescribed, period=5.0)
    windows = (trajectory(4), 1), (trajectory(7, times=TIMES * 0.9), 4)
    alone = torch.cat([forecast(model, window) for window in windows], dim=-1)
    torch.testing.assert_close(forecast(model, *windows), alone, atol=2e-3, rtol=0)


def test_prescribed_nodes_follow_their_record_and_are_not_scored():
    data, reader = trajectory(), loader(prescribed=True)
    inputs, targets = reader.batch([reader.window(data, 2, 3)])
    values = flux_fen(prescribed=True)(inputs).values.detach()
    fixed = data.mesh.fixed
    np.testing.assert_allclose(values.mT[:, fixed], data.values[3:6][:, fixed], atol=1e-6)
    assert torch.equal(targets.observed, ~inputs.fixed.expand(3, -1, -1))
    # The free nodes feel it.
    assert (values - forecast(flux_fen(), (data, 2)))[:, ~inputs.fixed].abs().max() > 1e-4


class Driven(torch.nn.Module):
    """du/dt is the forcing."""

    def forward(self, cells):
        return cells.forcing.expand_as(cells.values)


def test_forcing_is_interpolated_in_time_and_across_its_gaps():
    data = trajectory()
    data.forcing[3] = np.nan
    model = random_model({"eval_tolerance": 1e-6}, SHAPE, terms=[f"{__name__}.Driven"]).eval()
    change = forecast(model, (data, 2))[-1, 0].detach().numpy() - data.values[2, :, 0]
    known = [2, 4, 5]
    expected = np.trapezoid(data.forcing[known, :, 0], TIMES[known], axis=0)
    np.testing.assert_allclose(change, np.where(data.mesh.fixed[:, 0], 0, expected), atol=1e-3)


@pytest.mark.parametrize("room", [0, 10**6])
@pytest.mark.parametrize("features", [1, 2])
def test_a_window_is_filled_alike_whatever_was_read_before(monkeypatch, room, features):
    monkeypatch.setattr("fen_dist.windows.filled_frames.MOST_BYTES", room)
    data = trajectory(side=12, missing=0.5, times=np.arange(40.0))
    mesh = replace(
        data.mesh,
        **{k: getattr(data.mesh, k)[:, :features] for k in ("fixed", "node_mean", "node_std")},
    )
    data = replace(data, mesh=mesh, values=data.values[..., :features])
    records = data, replace(data, values=data.values[::-1])
    scaling = Scaling.identity(replace(SHAPE, features=features))
    used = Loader(scaling, 5, dtype=torch.float64)
    for start in np.random.default_rng(0).integers(39, size=40):
        for record in records:
            whole = fill_frames(
                scaling.standardise(record.values, record.times),
                mesh.node_mean,
                used.scaled(mesh).neighbours,
            )
            frames = used.window(record, start, 1).inputs["frames"].mT
            np.testing.assert_array_equal(frames, whole[np.arange(start - 4, start + 1).clip(0)])
