"""What a file declares about units, times and missing values is honoured."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from data_prep.io.errors import UserError
from data_prep.readers.missing import require_no_mark
from data_prep.readers.times import decode_times
from data_prep.records import calendars, conversion
from tests.data_prep.samples import build, only, saved, sea


@pytest.mark.parametrize(
    ("source", "target", "change"),
    [
        ("°C", "K", (1, 273.15)),
        ("F", "deg C", (5 / 9, -160 / 9)),
        ("km h-1", "m/s", (1 / 3.6, 0)),
        ("mb", "Pa", (100, 0)),
        ("µg/m³", "mg m-3", (1e-3, 0)),
        ("psu", "1e-3", (1, 0)),
        ("widgets", "Widgets", (1, 0)),
        ("1", "1e-3", None),
        ("Hz", "s", None),
        ("ppb", "ug m-3", None),
    ],
)
def test_conversions(source, target, change):
    assert conversion(source, target) == (change and pytest.approx(change))


def test_files_in_other_units_are_converted_or_refused(tmp_path):
    late = sea(10, first=10)
    late["v"] = (100 * late.v).assign_attrs(units="cm/s")
    sources = [saved(sea(10), tmp_path / "a.nc"), saved(late, tmp_path / "b.nc")]
    expected = build(saved(sea(), tmp_path / "whole.nc"), tmp_path / "whole.zarr")
    level = build(sources, tmp_path / "a.zarr")
    assert level.schema.units == ("m s-1", "m s-1")
    np.testing.assert_allclose(only(level).values[:], only(expected).values[:], rtol=1e-6)
    late.v.attrs["units"] = "kg"
    with pytest.raises(UserError, match=r"v is in 'm s-1' in .*a.nc, but in 'kg'"):
        build([sources[0], saved(late, tmp_path / "c.nc")], tmp_path / "b.zarr")


@pytest.mark.parametrize(
    ("value", "units", "calendar", "expected"),
    [
        (17_067_072, "hours since 1-1-1 00:00:0.0", "standard", "1948-01-01"),
        (1, "hours since 2020-01-01 00:00:00 +02:00", "", "2019-12-31T23:00"),
        (1, "hours since 2020-01-01 00:00 -6", "", "2020-01-01T07:00"),
        (1, "days since 01-JAN-2020", "Gregorian", "2020-01-02"),
        (59, "days since 2020-01-01", "360", "2020-02-30"),
        (59, "days since 2020-01-01", "365_day", "2020-03-01"),
        (20200131.25, "day as %Y%m%d.%f", "", "2020-01-31T06:00"),
        (2020013124, "YYYYMMDDHH", "", "2020-02-01"),
        (2020060, "%Y%j", "", "2020-02-29"),
    ],
)
def test_time_units(value, units, calendar, expected):
    (time,), found = decode_times(np.array([value]), units, calendar)
    assert time == pytest.approx(calendars.parse_time(expected, found), abs=1e-9)


def stations(path, date=lambda time, station: time, **columns):
    times = pd.date_range("2021-03-15 12:00", periods=40, freq="h")
    rows = [
        {
            "station": f"#{n} Pier",
            "x": n % 3,
            "y": n // 3,
            "date": date(time, n),
            "temp": k + n / 10,
        }
        for k, time in enumerate(times)
        for n in range(9)
    ]
    pd.DataFrame(rows).assign(**columns).to_csv(path)
    return path


@pytest.mark.parametrize(
    ("suffix", "columns", "hour"),
    [
        (" UTC+1", {}, 11),
        (" GMT-03:00", {}, 15),
        ("+0530", {}, 6.5),
        ("", {"tz_cd": "EST"}, 17),
        ("", {"timezone": "Europe/Paris"}, 11),
    ],
)
def test_zones_have_the_right_sign(tmp_path, suffix, columns, hour):
    source = stations(tmp_path / "a.csv", lambda time, _: f"{time:%F %H:%M}{suffix}", **columns)
    own = only(build(source, tmp_path / "a.zarr"))
    assert own.times[0] % 1 * 24 == pytest.approx(hour)
    assert own.values[:].shape == (40, 9, 1)


def test_stations_with_their_own_minute_are_refused_with_advice_that_works(tmp_path):
    late = stations(tmp_path / "a.csv", lambda time, n: time + pd.Timedelta(minutes=6 * n - 24))
    with pytest.raises(UserError, match=r"data\.round_time=1h"):
        build(late, tmp_path / "a.zarr")
    ours = only(build(late, tmp_path / "a.zarr", round_time="1h"))
    expected = only(build(stations(tmp_path / "b.csv"), tmp_path / "b.zarr"))
    np.testing.assert_array_equal(ours.times, expected.times)
    np.testing.assert_array_equal(ours.values[:], expected.values[:])


def test_flags_are_not_forecast_and_can_drop_values(tmp_path, caplog):
    caplog.set_level("INFO")
    flags = np.arange(360) % 7 // 6 * 4
    source = stations(
        tmp_path / "a.csv", rain=np.arange(360) % 5, temp_qc=flags, hour=np.arange(360) // 9
    )
    level = build(source, tmp_path / "a.zarr", keep={"temp_qc": [0]})
    assert level.schema.variables == ("temp", "rain")
    assert np.isnan(only(level).values[:]).sum(axis=(0, 1)).tolist() == [(flags > 0).sum(), 0]
    assert "hour (a date)" in caplog.text


def test_valid_ranges_and_default_fills_apply_before_unpacking(tmp_path):
    packed = (sea().u.fillna(4) * 100).astype(np.int16)
    packed[3, 0, 0], packed[4, 0, 0] = 900, -32767
    packed.attrs = {"scale_factor": 0.01, "add_offset": 280.0, "valid_max": np.int16(800)}
    dataset = xr.Dataset({"sst": packed})
    values = only(build(saved(dataset, tmp_path / "a.nc"), tmp_path / "a.zarr")).values[:]
    assert np.isnan(values).sum() == 2
    assert 282 < np.nanmin(values) < np.nanmax(values) < 286


@pytest.mark.parametrize("mark", [999.9, -77, 6999, -1e30])
def test_a_mark_of_any_value_is_noticed(mark):
    values = np.random.default_rng(0).normal(10, 2, 1000)
    values[::100] = mark
    with pytest.raises(UserError, match="far from all its other values"):
        require_no_mark(values, "temp", [], ["a.csv"])


@pytest.mark.parametrize("seed", range(5))
def test_rain_and_floods_are_no_marks(seed):
    rng = np.random.default_rng(seed)
    rain = (rng.gamma(0.3, 8, 5000) * (rng.random(5000) < 0.1)).round(1)
    for values in (rain, rng.lognormal(0, 2.5, 5000).round(2)):
        assert require_no_mark(values, "rain", [], ["a.csv"]) is None
