import subprocess
import sys
from pathlib import Path

import pytest

from data_prep.io.errors import UserError
from fen_dist.cli.arguments import presets
from fen_dist.cli.help import explanations, settings_page
from fen_dist.config.keys import keys, sections
from fen_dist.config.yaml_files import to_yaml
from tests.tiny import load_settings

ROOT = Path(__file__).parents[2]


def test_files_merge_from_left_to_right_and_overrides_win(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("train:\n  epochs: 3\n  lr: 5e-4\nsolver:\nmodel.width: 7\n")
    settings = load_settings(["train.epochs=2", "paper", str(file)])
    assert (settings.train.epochs, settings.train.lr) == (2, 5e-4)
    assert (settings.solver.method, settings.model.width) == ("dopri5", 7)


@pytest.mark.parametrize("preset", presets())
def test_a_preset_survives_being_written_out(preset, tmp_path):
    settings = load_settings([preset, "run.dir=007", "data.variables=[no,1e3]"])
    (tmp_path / "config.yaml").write_text(to_yaml(settings))
    assert load_settings([str(tmp_path / "config.yaml")]) == settings


def test_text_stays_text_and_numbers_keep_their_kind():
    data = load_settings(["data.variables=[no,007]", "data.store=1e3", "data.nodes=1.0"]).data
    assert (data.variables, data.store, repr(data.nodes)) == (["no", "007"], "1e3", "1.0")
    assert load_settings(["data.source=*.nc"]).data.source == "*.nc"
    assert load_settings(["data.source=a: b #1"]).data.source == "a: b #1"
    assert load_settings(["data.variables=u,v"]).data.variables == ["u", "v"]


def test_the_environment_is_never_expanded(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    assert "hunter2" not in to_yaml(load_settings(["run.dir=${oc.env:TOKEN}"]))


@pytest.mark.parametrize(
    "url",
    [
        "ftp://me:hunter2@127.0.0.1/a.nc",
        "http://127.0.0.1/a.nc?s=hunter2",
        "http://hunter2@127.0.0.1/a.nc",
        "az://data/a.nc?sig=hunter2",
    ],
)
def test_the_secret_in_a_url_is_not_written_out(url):
    assert "hunter2" not in to_yaml(
        load_settings([f"data.source={url}", f"data.station_table={url}"])
    )


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("train.epoch=3", "Did you mean train.epochs"),
        ("epochs=3", "Did you mean train.epochs"),
        ("train=3", "is a section"),
        ("train.epochs=many", "train.epochs=many is not allowed"),
        ("train.epochs=true", "cannot be true"),
        ("train.epochs=0", "train.epochs must be above 0"),
        ("train.lr=.inf", "finite"),
        ("train.workers=[3,1]", "min <= max"),
        ("train.workers=[1,", "cannot be read"),
        ("solver.method=rk45", "dopri5"),
        ("solver.eval_tolerance=1e-12", "cannot be met"),
        ("model.name=gnn", "Choose from"),
        ("model.terms=[transprot]", "not a term"),
        ("papre", "Did you mean paper"),
    ],
)
def test_a_mistake_is_named(argument, message):
    with pytest.raises(UserError, match=message):
        load_settings([argument])


@pytest.mark.parametrize("text", ["train: [", "- a\n- b", "train:\n\tepochs: 2", "3"])
def test_a_broken_file_is_named(text, tmp_path):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(UserError, match=r"bad\.yaml"):
        load_settings([str(tmp_path / "bad.yaml")])


def test_every_key_is_explained_and_the_manual_is_current():
    assert {key for section in sections() for key in explanations(section)} == set(keys())
    assert (ROOT / "docs" / "settings.md").read_text() == settings_page(), "run `make docs`"


def test_help_and_mistyped_keys_import_nothing_heavy():
    code = """if True:
        import importlib, sys
        from fen_dist.__main__ import COMMANDS
        for name in COMMANDS:
            main = importlib.import_module(f"fen_dist.{name}").main
            assert (main(["--help"]), main(["train.epoch=1"])) == (0, 2)
        assert not {"torch", "ray", "xarray", "dask", "zarr", "wandb"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT, capture_output=True)


def test_a_variables_name_may_hold_a_dot():
    settings = load_settings(
        ["forecast.above.pm2.5=[25]", "data.bounds.pm2.5=[0,null]", "data.units.pm2.5=ug/m3"]
    )
    assert settings.forecast.above == {"pm2.5": [25]} and settings.data.units == {"pm2.5": "ug/m3"}
    assert settings.data.bounds == {"pm2.5": [0, None]}
