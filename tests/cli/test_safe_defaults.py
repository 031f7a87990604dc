"""Mistakes that would otherwise give wrong numbers, or cost the user a file."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fen_dist
from data_prep.io.errors import UserError
from fen_dist import forecast, train
from fen_dist.models.settings import MODELS
from tests.data_prep.readers.test_stations import LONG, PLACES, WIDE
from tests.data_prep.samples import build, only, saved, sea
from tests.tiny import history
from tests.trained import model_for, model_on

pytestmark = pytest.mark.blank_report


@pytest.mark.parametrize(("mark", "dtype"), [(-999, "f4"), (-9999.9, "f4"), (1e20, "f8")])
def test_an_undeclared_mark_of_missing_values_is_not_taken_for_data(tmp_path, mark, dtype):
    clean = sea()
    source = saved(clean.fillna(np.float32(mark)).astype(dtype), tmp_path / "a.nc")
    with pytest.raises(UserError, match=r"a\.nc, u holds .* data\.missing=\["):
        build(source, tmp_path / "a.zarr")
    level = build(source, tmp_path / "a.zarr", missing=[mark])
    assert level.statistics.mean[0] == pytest.approx(float(clean.u[:14].mean()))
    assert (
        only(build(source, tmp_path / "b.zarr", missing=["none"])).values[:] == np.float32(mark)
    ).any()


def test_a_true_value_that_equals_a_usual_mark_is_kept(tmp_path):
    depths = (-100 * sea()[["u"]]).round().clip(min=-500) - 499
    assert (
        only(build(saved(depths, tmp_path / "a.nc"), tmp_path / "a.zarr")).values[:].min() == -999
    )


def test_stations_whose_clocks_differ_are_refused_with_the_cause(tmp_path):
    late = pd.to_timedelta(LONG.groupby("station").ngroup(), "min")
    LONG.assign(date=LONG.date + late).to_csv(tmp_path / "a.csv")
    with pytest.raises(UserError, match="report at different moments"):
        build(tmp_path / "a.csv", tmp_path / "a.zarr")


@pytest.mark.parametrize("name", MODELS)
def test_a_constant_field_stays_constant_and_an_offset_costs_no_digits(tmp_path, name):
    u = sea().u.astype("f8")
    forecasts = []
    for offset in (0, 1e5):
        data = xr.Dataset({"p": offset + 0.1 * u, "c": 0 * u + 7})
        level, path = model_for(data, tmp_path / str(offset), {"name": name})
        forecasts.append(fen_dist.load(path).forecast(level))
        assert (forecasts[-1].c == 7).all()
    np.testing.assert_allclose(forecasts[1].p - 1e5, forecasts[0].p, atol=1e-5)


@pytest.mark.parametrize("name", ["raw.nc", "classic.nc", "raw.csv", "raw.pvd"])
def test_a_forecast_never_replaces_a_file_that_is_no_forecast(tmp_path, name):
    level, path = model_for(sea(), tmp_path)
    forecaster, theirs = fen_dist.load(path), tmp_path / name
    if name.endswith(".nc"):
        sea().to_netcdf(theirs, engine="scipy" if name == "classic.nc" else "netcdf4")
    else:
        theirs.write_text("time,u\n0,1\n")
    before, result = theirs.read_bytes(), forecaster.forecast(level)
    with pytest.raises(UserError, match="is not a forecast"):
        forecaster.write(result, theirs)
    assert theirs.read_bytes() == before
    for _ in range(2):
        forecaster.write(result, tmp_path / f"ours{theirs.suffix}")


def test_a_run_never_replaces_files_that_no_run_wrote(tiny, tmp_path, capsys):
    (tmp_path / "config.yaml").write_text("train: {epochs: 1}")
    assert train.main([*tiny, str(tmp_path / "config.yaml"), f"run.dir={tmp_path}"]) == 2
    assert "would replace its config.yaml" in capsys.readouterr().err
    assert (tmp_path / "config.yaml").read_text() == "train: {epochs: 1}"


def test_run_dir_alone_continues_the_run_and_not_the_demo(tiny, tmp_path):
    assert train.main([*tiny, f"run.dir={tmp_path}", "train.epochs=1"]) == 0
    assert train.main([f"run.dir={tmp_path}", "train.epochs=2"]) == 0
    assert [epoch["windows"] for epoch in history(tmp_path)] == [14, 14]


def test_new_files_may_need_settings_that_training_did_not(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    WIDE.to_csv("no2.csv")
    PLACES.to_csv("places.csv")
    model = model_on(build("no2.csv", "a.zarr", station_table="places.csv"), tmp_path)
    WIDE[:3].to_csv("new.csv", date_format="%d/%m/%Y")
    arguments = [
        f"forecast.model={model}",
        "forecast.source=new.csv",
        "data.station_table=places.csv",
    ]
    assert forecast.main(arguments) == 2
    assert "data.date_format" in capsys.readouterr().err
    assert forecast.main([*arguments, "data.date_format=%d/%m/%Y"]) == 0
    assert xr.load_dataset("forecast.nc").time[0] == WIDE.index[3]


@pytest.mark.parametrize("name", ["a.nc", "."])
def test_data_given_as_a_bare_argument_is_pointed_to_its_key(tmp_path, name, capsys):
    saved(sea(), tmp_path / "a.nc")
    assert train.main([str(tmp_path / name)]) == 2
    assert "data.source=" in capsys.readouterr().err


def test_a_store_and_a_run_do_not_share_a_folder(tmp_path, capsys):
    assert train.main(["demo", f"data.store={tmp_path}", f"run.dir={tmp_path}"]) == 2
    assert "its own folder" in capsys.readouterr().err
