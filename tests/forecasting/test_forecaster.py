import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import fen_dist
from data_prep.io.errors import UserError
from fen_dist.solver.runge_kutta import SolverFailure
from tests.data_prep.samples import build, only, saved
from tests.trained import model_for, sea


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    level, path = model_for(sea(), tmp_path_factory.mktemp("sea"))
    return level, fen_dist.load(path)


def days(result):
    return [str(time)[:16].replace("T", " ") for time in result.time.values]


def test_a_forecast_goes_past_the_last_frame_in_the_datas_names_and_units(trained):
    result = trained[1].forecast(sea())
    assert days(result) == ["2020-01-21 00:00", "2020-01-22 00:00", "2020-01-23 00:00"]
    assert result.forecast_reference_time == np.datetime64("2020-01-20")
    assert list(result.data_vars) == ["sst"] and result.sst.units == "K"
    start = sea().sst[-1].sel(lon=result.lon, lat=result.lat)
    assert 0 < abs(result.sst[0] - start).max() < 0.5


@pytest.mark.parametrize("start", [9, -11, "2020-01-10", np.datetime64("2020-01-10")])
def test_the_store_and_raw_frames_give_the_same_forecast(trained, start):
    level, forecaster = trained
    rearranged = sea().isel(lat=slice(None, None, -1), time=slice(10)).transpose("lon", ...)
    xr.testing.assert_identical(forecaster(level, start=start), forecaster(rearranged))


def test_a_variable_may_be_called_node(tmp_path):
    level, path = model_for(sea(name="node"), tmp_path)
    forecaster = fen_dist.load(path)
    forecaster.write(result := forecaster(level), tmp_path / "out.csv")
    assert result.node.dims == ("time", "node_")
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1 + result.node.size


def test_times_between_frames_lie_on_the_same_solution(trained):
    level, forecaster = trained
    result = forecaster(level, times=[3, "2020-01-21T06:00", 1, np.timedelta64(12, "h")])
    assert days(result)[:3] == ["2020-01-20 12:00", "2020-01-21 00:00", "2020-01-21 06:00"]
    frames = forecaster(level).sst
    np.testing.assert_allclose(result.sst[[1, 3]], frames[[0, 2]], atol=1e-4)


def test_values_on_the_source_grid_are_the_nodes_own_and_missing_on_land(trained):
    level, forecaster = trained
    grid, nodes = forecaster(level, at="source").sst, forecaster(level).sst
    assert grid.dims == ("time", "lat", "lon")
    np.testing.assert_allclose(grid.sel(lon=nodes.lon, lat=nodes.lat), nodes, atol=1e-6)
    assert (grid.isnull() == sea().sst[0].isnull()).all()


@pytest.mark.parametrize("header", ["Name", "Boje"])
def test_given_places_are_interpolated_and_missing_outside(trained, tmp_path, header):
    level, forecaster = trained
    table = tmp_path / "buoys.csv"
    table.write_text(f"Buoys\n\nDepth;{header};Latitude;Longitude\n5;A;-38,5;22\nNA;B;10,0;22\n")
    result = forecaster(level, at=table).sst
    ends = forecaster(level, at=[[22, -39], [22, -38]]).sst
    np.testing.assert_allclose(result[:, 0], ends.mean("node"), atol=0.01)
    assert result[:, 1].isnull().all() and list(result.station) == ["A", "B"]


def test_new_points_get_their_own_mesh(trained):
    level, forecaster = trained
    finer = sea(columns=13, rows=9)
    result = forecaster(finer, steps=1)
    assert result.sizes["node"] > 2 * len(level.trajectories[0].mesh.points)
    assert abs(result.sst[0] - finer.sst[-1].sel(lon=result.lon, lat=result.lat)).max() < 0.5
    assert forecaster(finer, nodes=30).sizes["node"] == 30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": "2021-01-01"}, "nearest is at 2020-01-20"),
        ({"start": 20}, "there are 20 frames"),
        ({"times": ["2020-01-02"]}, "after the start frame"),
        ({"times": [1], "steps": 1}, "not both"),
        ({"times": [1e9]}, "the limit is"),
        ({"steps": 10**9}, "the limit"),
        ({"at": [[1, 2, 3]]}, "needs 2 number"),
        ({"at": "sauce"}, "is not `mesh`"),
        ({"trajectory": "other"}, "is not among"),
    ],
)
def test_a_bad_request_names_its_cause(trained, arguments, message):
    with pytest.raises(UserError, match=message):
        trained[1].forecast(sea(), **arguments)


def test_other_units_are_converted_or_refused(trained):
    other = sea()
    other["sst"] = (other.sst.astype(float) - 273.15).assign_attrs(units="degC")
    ours, expected = (trained[1].forecast(source).sst for source in (other, sea()))
    assert ours.units == "K"
    np.testing.assert_allclose(ours, expected, atol=1e-3)
    other.sst.attrs["units"] = "m"
    with pytest.raises(UserError, match="'K' in the store or model, but in 'm'"):
        trained[1].forecast(other)


@pytest.mark.parametrize(
    ("first", "frequency", "calendar"),
    [
        ("2019-01-06", "7D", "standard"),
        ("2018-06-01", "MS", "standard"),
        ("2018-05-31", "ME", "standard"),
        ("2018-01-01", "30D", "standard"),
        ("2000-07-01", "YS-JUL", "standard"),
        ("2001-02-10", "D", "360_day"),
        ("2003-06-01", "MS", "noleap"),
    ],
)
def test_dates_go_on_in_the_datas_rhythm_and_calendar(tmp_path, first, frequency, calendar):
    dates = xr.date_range(first, periods=26, freq=frequency, calendar=calendar)
    forecaster = fen_dist.load(model_for(sea(dates[:20]), tmp_path)[1])
    for frames in (slice(20), slice(19, 20)):
        forecaster.write(forecaster(sea(dates[frames]), steps=6), tmp_path / "out.nc")
        result = xr.load_dataset(tmp_path / "out.nc")
        assert list(result.indexes["time"]) == list(dates[20:])


def test_mid_month_dates_stay_in_the_middle(tmp_path):
    firsts = pd.date_range("2018-01-01", periods=28, freq="MS")
    dates = firsts[:-1] + (firsts[1:] - firsts[:-1]) / 2
    level, path = model_for(sea(dates[:20]), tmp_path)
    assert list(fen_dist.load(path)(level, steps=7).indexes["time"]) == list(dates[20:])


def test_the_unit_of_time_does_not_change_a_forecast(trained, tmp_path):
    expected = trained[1](sea()).sst
    clocks = {
        "s": 86400 * np.arange(20),
        "seconds since 1970-01-01": 86400 * np.arange(18262, 18282),
    }
    for number, (units, times) in enumerate(clocks.items()):
        data = sea(times)
        data.time.attrs["units"] = units
        result = fen_dist.load(model_for(data, tmp_path / str(number))[1])(data)
        np.testing.assert_allclose(result.sst, expected, atol=1e-5)
        assert result.time[0] == (20 * 86400 if units == "s" else expected.time[0])


def test_a_model_of_every_other_frame_skips_frames_of_raw_data(tmp_path):
    level, path = model_for(sea(), tmp_path, {"name": "pa_dgn"}, frame_stride=2)
    forecaster = fen_dist.load(path)
    xr.testing.assert_identical(forecaster(sea(), start=12), forecaster(level, start=6))
    assert days(forecaster(sea(), times=[4])) == ["2020-01-24 00:00"]
    with pytest.raises(UserError, match="cannot forecast between frames"):
        forecaster(sea(), times=[3])


@pytest.mark.parametrize("name", ["latent_fen", "ct_mpnn"])
def test_forcing_is_asked_for_and_never_extrapolated(name, tmp_path):
    data = sea().assign(wind=sea().sst.roll(time=5))
    forecaster = fen_dist.load(model_for(data, tmp_path, {"name": name}, inputs=["wind"])[1])
    with pytest.raises(UserError, match="needs wind from 2020-01-20 to 2020-01-23"):
        forecaster(data)
    ahead = data.assign(sst=data.sst.where(data.time < data.time[17]))
    xr.testing.assert_identical(forecaster(ahead), forecaster(data, start=16))
    with pytest.raises(UserError, match="needs wind"):
        forecaster(ahead, steps=4)


@pytest.mark.parametrize("name", ["latent_fen", "pa_dgn"])
def test_prescribed_values_are_asked_for_and_followed(name, tmp_path):
    level, path = model_for(sea(), tmp_path, {"name": name, "prescribed": True}, fixed="boundary")
    forecaster, fixed = fen_dist.load(path), level.trajectories[0].mesh.fixed[:, 0]
    with pytest.raises(UserError, match="needs sst at the fixed nodes"):
        forecaster(sea())
    result = forecaster(sea(), start=10).sst[:, fixed]
    truth = sea().sst.sel(time=result.time, lon=result.lon, lat=result.lat)
    np.testing.assert_allclose(result, truth, atol=1e-5)


def test_a_diverging_forecast_is_an_error(tmp_path):
    forecaster = fen_dist.load(model_for(sea(), tmp_path, {"name": "fen"})[1])
    with torch.no_grad():
        [*forecaster.model.parameters()][-1] += 1e4
    with pytest.raises(SolverFailure, match="diverged"):
        forecaster(sea())


def test_a_forecast_is_never_taken_for_observations(trained, tmp_path):
    forecast = trained[1].forecast(sea(), at="source")
    with pytest.raises(UserError, match="forecast"):
        build(saved(forecast, tmp_path / "in" / "next.nc"), tmp_path / "a.zarr")
    saved(sea(), tmp_path / "in" / "observed.nc")
    assert len(only(build(tmp_path / "in", tmp_path / "a.zarr")).times) == sea().sizes["time"]
