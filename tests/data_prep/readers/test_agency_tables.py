"""Tables as agencies and loggers publish them, rebuilt around known values."""

from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from data_prep.io.errors import UserError
from tests.data_prep.samples import build, coordinates, only

PLACES = np.array([[4.8, 52.3], [5.2, 52.1], [6.6, 53.1], [5.8, 50.9], [3.6, 51.4], [6.1, 52.4]])
IDS = [240, 260, 280, 380, 310, 278]
HOURS = pd.date_range("2021-02-27 01:00", periods=60, freq="h")


def temperature(frame, station):
    return np.round(8 + station + 3 * np.sin(frame / 4 + station), 1)


def rows(times=HOURS, stations=range(6)):
    return [(n, time, temperature(frame, n)) for n in stations for frame, time in enumerate(times)]


def write(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture
def places(tmp_path):
    lines = (f"{name},{x},{y}" for name, (x, y) in zip(IDS, PLACES, strict=True))
    return str(write(tmp_path / "places.csv", "id,lon,lat", *lines))


def assert_temperatures(level, times=HOURS, factor=1, missing=()):
    stations = np.linalg.norm(coordinates(level)[:, None] - PLACES, axis=-1).argmin(axis=1)
    assert sorted(stations) == list(range(6))
    expected = factor * temperature(np.arange(len(times))[:, None], stations)
    for frame, station in missing:
        expected[frame, stations == station] = np.nan
    np.testing.assert_allclose(only(level).values[:][..., 0], expected, atol=1e-4)
    dates = pd.to_datetime(np.round(only(level).times * 86400), unit="s")
    assert dates.tolist() == times.tolist()


def test_noaa_gsod_marks_each_field_with_its_own_nines(tmp_path):
    days = pd.date_range("2021-01-01", periods=60)
    header = "STATION,DATE,LATITUDE,LONGITUDE,ELEVATION,NAME,TEMP,TEMP_ATTRIBUTES,WDSP,PRCP"
    for n, (x, y) in enumerate(PLACES):
        lines = [header.split(",")]
        for k, (_, day, value) in enumerate(rows(days, [n])):
            value, wind, rain = (
                (9999.9, 999.9, 99.99) if (k, n) == (7, 2) else (value, k % 9, k % 4 / 9)
            )
            own = [f"06{IDS[n]}099999", f"{day:%F}", y, x, 3.0, "DE KOOY, NL", f"{value:6.1f}"]
            lines.append([*own, 24 - k % 3, f"{wind:5.1f}", f"{rain:5.2f}"])
        write(tmp_path / "in" / f"{n}.csv", *(",".join(f'"{x}"' for x in line) for line in lines))
    with pytest.raises(UserError, match=r"temp holds 9999.9.*data.missing=\[9999.9\]"):
        build(tmp_path / "in", tmp_path / "a.zarr")
    level = build(tmp_path / "in", tmp_path / "a.zarr", missing=[9999.9, 999.9, 99.99])
    assert level.schema.variables == ("temp", "wdsp", "prcp")
    assert_temperatures(level, days, missing=[(7, 2)])


def test_erddap_gives_units_in_brackets_or_in_a_row(tmp_path):
    def lines(stations, convert):
        for n, time, value in rows(stations=stations):
            yield f"{IDS[n]},{time:%FT%TZ},{PLACES[n, 1]},{PLACES[n, 0]},{convert(value):.4f}"

    header = "station,time (UTC),latitude (degrees_north),longitude (degrees_east),sst (degree_C)"
    write(tmp_path / "in/a.csv", header, *lines(range(3), float))
    header = "station,time,latitude,longitude,sst", ",UTC,degrees_north,degrees_east,degree_F"
    write(tmp_path / "in/b.csv", *header, *lines(range(3, 6), lambda x: 1.8 * x + 32))
    level = build(tmp_path / "in", tmp_path / "a.zarr")
    assert (level.schema.variables, level.schema.units) == (("sst",), ("degree_C",))
    assert_temperatures(level)


def test_campbell_loggers_have_four_header_lines(tmp_path, places):
    for n, name in enumerate(IDS):
        unit, offset = ("K", 273.15) if n == 4 else ("Deg C", 0)
        write(
            tmp_path / "in" / f"{name}.dat",
            f'"TOA5","{name}","CR1000X","12342","CR1000X.Std.03.02","CPU:Met.CR1X","2438","Hourly"',
            '"TIMESTAMP","RECORD","AirT_Avg"',
            f'"TS","RN","{unit}"',
            '"","","Avg"',
            *(
                f'"{time:%F %T}",{k},' + ('"NAN"' if (k, n) == (3, 1) else f"{value + offset:.2f}")
                for k, (_, time, value) in enumerate(rows(stations=[n]))
            ),
        )
    level = build(tmp_path / "in", tmp_path / "a.zarr", station_table=places)
    assert (level.schema.variables, level.schema.units) == (("airt_avg",), ("Deg C",))
    assert_temperatures(level, missing=[(3, 1)])


def test_dwd_writes_the_hour_as_ten_digits(tmp_path, places):
    lines = (f"{IDS[n]:11};{time:%Y%m%d%H};    3;{value:6.1f};eor" for n, time, value in rows())
    source = write(tmp_path / "produkt.txt", "STATIONS_ID;MESS_DATUM;QN_9;TT_TU;eor", *lines)
    level = build(source, tmp_path / "a.zarr", station_table=places, time="MESS_DATUM")
    assert level.schema.variables == ("tt_tu",)
    assert_temperatures(level)


def test_knmi_counts_hours_from_1_to_24(tmp_path, places):
    begun = ((n, time - pd.Timedelta(hours=1), value) for n, time, value in rows())
    source = write(
        tmp_path / "uurgeg.txt",
        "# BRON: KONINKLIJK NEDERLANDS METEOROLOGISCH INSTITUUT (KNMI)",
        "# YYYYMMDD = datum (YYYY=jaar,MM=maand,DD=dag); ",
        "# ",
        "# STN,YYYYMMDD,   HH,    T,    Y",
        "# ",
        *(f"{IDS[n]:5},{t:%Y%m%d},{t.hour + 1:5},{10 * x:5.0f},{0:5}" for n, t, x in begun),
    )
    settings = {"time": ["YYYYMMDD", "HH"], "variables": ["T"], "station_table": places}
    assert_temperatures(build(source, tmp_path / "a.zarr", **settings), factor=10)


def test_the_eea_flags_each_row_of_a_parameter(tmp_path, places):
    table = pd.DataFrame(
        {"Samplingpoint": str(IDS[n]), "Pollutant": code, "Start": time}
        | {"End": time + pd.Timedelta(hours=1), "Value": Decimal(f"{value * code / 5:.2f}")}
        | {"Unit": "ug.m-3", "AggType": "hour", "Validity": 1, "Verification": 3}
        for n, time, value in rows()
        for code in (5, 8)
    )
    table.loc[10, ["Value", "Validity"]] = Decimal(-999), -1
    table.to_parquet(tmp_path / "a.parquet")
    settings = {"time": "Start", "keep": {"Validity": [1, 2, 3]}, "station_table": places}
    level = build(tmp_path / "a.parquet", tmp_path / "a.zarr", **settings)
    assert (level.schema.variables, level.schema.units) == (("5", "8"), ("ug.m-3",) * 2)
    assert_temperatures(level, missing=[(5, 0)])


def test_a_workbook_has_a_sheet_for_each_station_and_one_of_notes(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Collected by the water board. Do not edit."])
    listed = book.create_sheet("Sites")
    listed.append(["Site", "Longitude", "Latitude"])
    for n, name in enumerate(IDS):
        listed.append([f"Well {name}", *PLACES[n]])
        sheet = book.create_sheet(f"Well {name}")
        for line in (["Logger export"], [], ["Date", "Time", "Temp [°C]"]):
            sheet.append(line)
        for _, time, value in rows(stations=[n]):
            sheet.append([time.date(), time.time(), value])
    book.save(tmp_path / "wells.xlsx")
    level = build(tmp_path / "wells.xlsx", tmp_path / "a.zarr")
    assert (level.schema.variables, level.schema.units) == (("temp",), ("°C",))
    assert_temperatures(level)
