"""The manual's commands, on small files. Those about data are run in `data_prep/`."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

from fen_dist.__main__ import COMMANDS
from tests.data_prep.samples import saved, sea
from tests.manual import DOCS, PAGES, commands, examples, run
from tests.tiny import history, load_settings, write_wave
from tools.python_reference import reference_page

SMALL = ["model.width=4", "train.windows_per_epoch=2", "train.val_windows=2", "wandb.mode=disabled"]
IN_A_CODE_BLOCK = re.compile(r"^[^`\n]*-m\s+fen_dist\.[a-z]", re.MULTILINE)
PAGES_WITH_COMMANDS = [page for page in PAGES if IN_A_CODE_BLOCK.search(page.read_text())]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES_WITH_COMMANDS, ids=lambda page: page.name)
def test_every_command_has_valid_settings(page):
    found = commands(page)
    assert len(found) == len(re.findall(IN_A_CODE_BLOCK, page.read_text())) > 0
    for module, *arguments in found:
        assert module.removeprefix("fen_dist.") in COMMANDS
        load_settings([x for x in arguments if "$" not in x and not x.endswith(".yaml")])


@pytest.mark.blank_report
def test_the_training_pages_commands_run():
    Path("currents").mkdir()
    write_wave("currents/wave.nc")
    for command in commands("training.md"):
        run(*command, *SMALL, "train.patience=null")  # So small a run may stall for ten epochs.
    assert len(history("runs/currents")) == 50


@pytest.mark.slow
def test_the_readme_and_the_pages_on_forecasts_scores_and_python_run():
    saved(sea(420), Path("currents/a.nc"))
    saved(sea(6, first=420), Path("newest/a.nc"))
    train, forecast, _ray_job = commands("../README.md")
    run(*train, *SMALL)
    run(*forecast)
    assert xr.load_dataset("out.nc").sizes["time"] == 10

    shutil.copy("runs/currents/model.safetensors", ".")
    for name in ("tfen", "gwn"):
        places = "data.store=runs/currents/data.zarr", f"run.dir=runs/{name}-0"
        run("fen_dist.train", *places, f"model.name={name}", "train.epochs=1", *SMALL)
    for command in (*commands("forecasting.md"), *commands("evaluation.md")):
        run(*command)
    exec(examples("python.md")[0], names := {})

    assert xr.load_dataset("out.nc").sizes["time"] == 20
    assert xr.load_dataset("chances.nc").u_members.sizes["realization"] == 20
    assert xr.load_dataset("hindcasts.nc").sizes["forecast_period"] == 10
    assert xr.load_dataset("forecast.nc").time[0] == sea(1, first=426).time[0]
    assert json.loads(Path("runs/currents/evaluation.json").read_text())["extrapolation"]
    assert len(Path("runs/comparison.csv").read_text().splitlines()) == 3
    xr.testing.assert_equal(xr.open_zarr("out.zarr", consolidated=False).u, names["result"].u)


@pytest.mark.slow
def test_the_sweeps_page_runs(ray_cluster):
    names = [f"{way}ward_eulerian_current_velocity" for way in ("east", "north")]
    year = sea(365).assign_coords(time=xr.date_range("2002-01-01", periods=365))
    saved(year.rename(u=names[0], v=names[1]), Path("globcurrent/a.nc"))
    Path("space.yaml").write_text(examples("sweeps.md", "yaml")[0])
    for command in commands("sweeps.md"):
        short = ["tune.trials=2", "train.epochs=1", "train.horizon=2", *SMALL]
        run(*command, *short * (command[0] == "fen_dist.tune"))
    tables = list(Path("runs").glob("*/trials.csv"))
    assert [table.read_text().count(",finished,") for table in tables] == [2, 2]
    assert any(len(history(path.parent)) > 1 for path in Path("runs").glob("*/history.jsonl"))


@pytest.mark.slow
def test_the_tutorial_runs_and_its_model_has_skill():
    simulation, every_morning = examples("tutorial.md")
    train, forecast = commands("tutorial.md")
    exec(simulation, {})
    run(*train, "train.epochs=3")
    run(*forecast)
    exec(every_morning, names := {})

    test = json.loads(Path("runs/air/metrics.json").read_text())["test"]
    assert test["mae"] < 0.7 * test["persistence_mae"] and 0.8 < test["coverage_90"] < 0.97
    tomorrow = pd.read_csv("tomorrow.csv")
    assert len(tomorrow) == 60 and tomorrow["pm10_above_50"].between(0, 1).all()
    assert sorted(tomorrow["pm10"]) == pytest.approx(
        sorted(names["forecast"].pm10.values[0]), rel=0.02
    )


def test_the_python_reference_is_current():
    assert (DOCS / "reference.md").read_text() == reference_page(), "run `make docs`"


def test_the_example_without_a_store_runs():
    exec(examples("models.md")[-1], names := {})
    assert all(parameter.grad is not None for parameter in names["model"].parameters())


def test_the_manuals_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page.name, target, anchor)
