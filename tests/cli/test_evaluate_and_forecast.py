import csv
import json
import shutil

import numpy as np
import pytest
import xarray as xr

from fen_dist import evaluate, forecast, train
from tests.trained import sea

QUICK = ["model.width=8", "train.epochs=1", "train.windows_per_epoch=6", "train.horizon=3"]


def trained(folder, name, *arguments):
    data = [f"data.source={folder}/sea.nc", f"data.store={folder}/sea.zarr", "data.nodes=30"]
    fixed = [*data, *QUICK, "train.workers=0", "wandb.mode=disabled", f"run.dir={folder}/{name}"]
    assert train.main([*fixed, *arguments]) == 0
    return folder / name


@pytest.fixture(scope="module")
def raw():
    data = sea(xr.date_range("2020-01-01", periods=60), name="u")
    return data.where(np.random.default_rng(0).uniform(size=data.u.shape) > 0.1)


@pytest.fixture(scope="module")
def run(tmp_path_factory, raw):
    folder = tmp_path_factory.mktemp("runs")
    raw.to_netcdf(folder / "sea.nc")
    return trained(folder, "seed0")


@pytest.fixture(scope="module")
def evaluation(run):
    assert "Learning curves" in (run / "report.html").read_text()
    assert evaluate.main([f"run.dir={run}", "evaluate.nodes=[20,1.0]", "evaluate.horizon=6"]) == 0
    return json.loads((run / "evaluation.json").read_text())


def test_evaluate_repeats_the_runs_test_scores_and_adds_the_experiments(run, evaluation):
    test = json.loads((run / "metrics.json").read_text())["test"]
    for key in ("mae", "persistence_mae", "damped_persistence_mae", "windows"):
        assert evaluation["forecast"][key] == pytest.approx(test[key], rel=1e-4)
    assert [x["nodes"] for x in evaluation["meshes"]] == [20, 44]
    assert len(evaluation["extrapolation"]["mae_by_step"]) == 6
    assert evaluation["extrapolation"]["windows"] == test["windows"] - 3
    page = (run / "report.html").read_text()
    assert all(x in page for x in ("Other meshes", "Extrapolation", "Flow field", "least squares"))
    assert set(xr.load_dataset(run / "dynamics.nc")) >= {"velocity", "divergence", "rate"}


def test_a_forecasts_file_scores_what_evaluate_gives_for_its_window(run, evaluation):
    start, expected = list(evaluation["forecast"]["mae_by_window"].items())[2]
    assert forecast.main([f"run.dir={run}", f"forecast.start={start}"]) == 0
    result = xr.load_dataset(run / "forecast.nc").u
    raw = xr.load_dataset(run.parent / "sea.nc").u
    truth = raw.sel(time=result.time, lon=result.lon, lat=result.lat)
    assert truth.isnull().any()
    assert float(abs(result - truth).mean()) == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
def test_runs_compare_in_one_table_with_their_spread_over_seeds(run):
    trained(run.parent, "seed1", "train.seed=1")
    for name in ("ct_mpnn", "gwn", "pa_dgn"):
        trained(run.parent, name, f"model.name={name}")
    shutil.copytree(run, run.parent / "=seed0", ignore=shutil.ignore_patterns("checkpoints"))
    runs = ",".join(f"{run.parent}/{x}" for x in ("=seed0", "seed1", "*n"))
    assert evaluate.main([f"evaluate.runs=[{runs}]"]) == 0
    with (run.parent / "comparison.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["group"] for row in rows] == [*2 * ["latent_fen"], "ct_mpnn", "gwn", "pa_dgn"]
    seeds = [float(row["mae"]) for row in rows[:2]]
    spread = f"{np.mean(seeds):.4g} ± {np.std(seeds, ddof=1):.2g}"
    assert spread in (run.parent / "comparison.html").read_text()


@pytest.mark.parametrize(
    ("command", "argument", "message"),
    [
        (evaluate, "run.dir={run}s", "There is no model"),
        (forecast, "run.dir={run}s", "There is no model"),
        (evaluate, "model.name=gwn", "has model.name=latent_fen, not gwn"),
        (evaluate, "evaluate.horizon=60", "needs 61 frames, but the test split has only 9"),
        (evaluate, "evaluate.runs=[{run}s*]", "there is no model"),
        (forecast, "forecast.output=a.txt", "must end in"),
        (forecast, "forecast.source={run}/forecast.nc", "would replace its own source"),
    ],
)
def test_a_mistake_gives_one_message(run, capsys, command, argument, message):
    assert command.main([f"run.dir={run}", argument.format(run=run)]) == 2
    assert message in capsys.readouterr().err


def test_a_run_that_has_moved_with_its_store_still_forecasts(run, tmp_path):
    moved = shutil.copytree(run, tmp_path / "moved")
    shutil.copytree(run.parent / "sea.zarr", moved / "data.zarr")
    config = moved / "config.yaml"
    config.write_text(config.read_text().replace(str(run.parent), str(tmp_path / "gone")))
    assert forecast.main([f"run.dir={moved}", "forecast.steps=1", "forecast.at=source"]) == 0
    assert xr.load_dataset(moved / "forecast.nc").u.shape == (1, 6, 8)
