import numpy as np
import pytest
import torch
import xarray as xr

import data_prep
from fen_dist.batch import Forecast
from fen_dist.evaluation.least_squares import CONTEXT, LeastSquares
from fen_dist.evaluation.metrics import summarise
from fen_dist.evaluation.references import DampedPersistence, Persistence
from fen_dist.evaluation.scoring import score
from fen_dist.ranks import Ranks
from fen_dist.scaling import Scaling
from fen_dist.solver.runge_kutta import SolverFailure
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows
from tests.trained import sea


def prepared(data, folder, context=1, **settings):
    level = data_prep.from_xarray(data, folder / "data.zarr", **settings)
    loader = Loader(Scaling.fit(level.statistics, level.schema), context)
    return Windows.of_split(level, "train", 2), Windows.of_split(level, "test", 2), loader


def dated(frames):
    return sea(xr.date_range("2020-01-01", periods=frames))


@pytest.mark.parametrize("daily", [[], ["sst"]])
def test_the_errors_of_persistence_are_those_of_the_raw_data(tmp_path, daily):
    data = dated(500 if daily else 40)
    data["other"] = 3 * data.sst.roll(lat=1).where(data.sst.notnull()).fillna(data.sst)
    _, test, loader = prepared(data, tmp_path, daily=daily)
    scores = summarise(score({"model": Persistence(loader.scaling)}, test, loader, Ranks()), test)

    values, starts = test.level.trajectories[0].values[:], test.starts[:, 1]
    errors = np.stack([values[starts + step] - values[starts] for step in (1, 2)])
    assert scores["mae"] == pytest.approx(np.abs(errors).sum(axis=-1).mean(), rel=1e-4)
    rmse = np.sqrt(np.square(errors).mean(axis=(1, 2)))
    assert scores["rmse_by_feature_and_step"]["other"] == pytest.approx(rmse[:, 1], rel=1e-4)


@pytest.mark.parametrize("failure", ["budget", "nan", "growth"])
def test_a_diverged_window_is_counted_and_spoils_no_other(tmp_path, failure):
    _, test, loader = prepared(dated(40), tmp_path)
    persistence, bad = (
        Persistence(loader.scaling),
        test.level.trajectories[0].times[test.starts[1, 1]],
    )

    def model(inputs):
        if bad in inputs.start and failure == "budget":
            raise SolverFailure
        wrong = torch.tensor(inputs.start == bad)[inputs.window]
        shift = torch.where(wrong, torch.nan if failure == "nan" else 30.0, 0.5)
        return Forecast(persistence(inputs).values + shift, evaluations=7)

    scores = score({"model": model, "persistence": persistence}, test, loader, Ranks())
    assert (scores["model"].diverged, scores["model"].windows, scores["model"].nfe) == (1, 4, 7)
    ours, theirs = (x.errors.mae_by("abcd") for x in scores.values())
    assert [ours[key] == theirs[key] for key in "abcd"] == [False, True, False, False]


def test_damped_persistence_finds_the_decay_of_red_noise(tmp_path):
    data, rng = dated(300), np.random.default_rng(0)
    noise = rng.normal(size=data.sst.shape)
    for frame in range(1, 300):
        noise[frame] += 0.7 * noise[frame - 1]
    train, _, loader = prepared(data.copy(data={"sst": noise}), tmp_path)
    assert DampedPersistence.fit(train, loader).factors == pytest.approx([0.7, 0.49], abs=0.04)


@pytest.mark.parametrize("missing", [0, 0.003])
def test_least_squares_forecasts_a_linear_wave(tmp_path, missing):
    data = dated(80)
    gaps = (np.random.default_rng(0).uniform(size=data.sst.shape) < missing) & (
        data.time < data.time[50]
    ).values[:, None, None]
    train, test, loader = prepared(data.where(~gaps), tmp_path, CONTEXT)
    forecasters = {"linear": LeastSquares.fit(train, loader), "same": Persistence(loader.scaling)}
    linear, same = (x.errors.mae for x in score(forecasters, test, loader, Ranks()).values())
    assert linear < (0.2 if missing else 0.02) * same
