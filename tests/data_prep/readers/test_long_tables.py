"""A table that is read in parts gives what it gives when read whole."""

import numpy as np
import pandas as pd
import pytest

from data_prep.io.errors import UserError
from data_prep.readers.tables import layouts, parts
from data_prep.settings import DaskSettings
from tests.data_prep.samples import assert_same, build


def readings(hours=480):
    rng = np.random.default_rng(0)
    places = pd.DataFrame(
        {"station": list("ABCDEF"), "lon": rng.uniform(5, 9, 6), "lat": rng.uniform(45, 49, 6)}
    )
    times = pd.DataFrame({"time": pd.date_range("2021-03-01", periods=hours, freq="h")})
    table = times.merge(places.round(3), "cross")
    table["temp"] = rng.normal(10, 3, len(table)).round(2)
    return table.assign(height=table.lon * 10).drop(index=range(50, 900, 7))


def in_parts(monkeypatch):
    monkeypatch.setattr(layouts, "MOST_BYTES_AT_ONCE", 0)
    monkeypatch.setattr(parts, "PART_CHARACTERS", 25_000)
    monkeypatch.setattr(parts, "PART_ROWS", 600)


def csv(table, **options):
    return table.to_csv(index=False, **options)


def wide(table):
    columns = table.pivot_table("temp", "time", "station").reset_index()
    return {
        "a.csv": csv(columns, float_format="%.30f"),
        "places.csv": csv(table.drop_duplicates("station")[["station", "lon", "lat"]]),
    }


def by_parameter(table):
    rows = table.melt(["time", "station", "lon", "lat"], var_name="parameter")
    return {"a.csv": csv(rows)}


def two_headers(table):
    swapped = table[1500:].rename(columns={"temp": "height", "height": "temp"})[table.columns]
    return {
        "a.csv": csv(table[:1500])
        + csv(swapped.rename(columns={"temp": "height", "height": "temp"}))
    }


LAYOUTS = {
    "by time": lambda x: {"a.csv": csv(x)},
    "by station": lambda x: {"a.csv": csv(x.sort_values("station")).rstrip()},
    "shuffled": lambda x: {"a.csv": csv(x.sample(frac=1, random_state=0))},
    "unnamed": lambda x: {"a.csv": csv(x.sort_values("station").drop(columns="station"))},
    "day first": lambda x: {
        "a.csv": "A title\n\n" + csv(x, sep=";", decimal=",", date_format="%d/%m/%Y %H:%M")
    },
    "quoted lines": lambda x: {"a.csv": csv(x.assign(remark="one\ntwo, three"))},
    "a header again": lambda x: {"a.csv": csv(x[:1500]) + csv(x[1500:])},
    "another header": two_headers,
    "many files": lambda x: {f"{name}.csv": csv(own) for name, own in x.groupby("station")},
    "wide": wide,
    "by parameter": by_parameter,
    "parquet": lambda x: {"a.parquet": x.set_index(["time", "station"]).to_parquet()},
}


def written(folder, files):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


@pytest.mark.parametrize("layout", LAYOUTS)
def test_parts_give_the_same_store(tmp_path, monkeypatch, caplog, layout):
    raw, settings = written(tmp_path / "raw", LAYOUTS[layout](readings())), {"round_time": "3h"}
    whole = build(raw, tmp_path / "whole.zarr", **settings)
    in_parts(monkeypatch)
    with caplog.at_level("DEBUG", "data_prep"):
        assert_same(build(raw, tmp_path / "parts.zarr", **settings), whole)
    assert ("Reading rows: 2 of" in caplog.text) == (layout != "another header")


@pytest.mark.parametrize("row", [3, 1000, 2700])
@pytest.mark.parametrize(
    ("column", "text", "message"),
    [
        ("temp", "warm", "line {}: temp is 'warm'"),
        ("time", "soon", "line {}: time is 'soon'"),
        ("lon", "30", "more than one place"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, monkeypatch, row, column, text, message):
    table = readings().astype(str).reset_index(drop=True)
    table.loc[row, column] = text
    in_parts(monkeypatch)
    with pytest.raises(UserError, match=message.format(row + 2)):
        build(written(tmp_path / "raw", {"a.csv": csv(table)}), tmp_path / "a.zarr")


@pytest.mark.slow
def test_parts_are_read_on_dask(tmp_path, monkeypatch):
    table = readings()
    raw = written(
        tmp_path / "raw", {**wide(table), "a.csv": csv(table.drop(columns=["lon", "lat"]))}
    )
    whole = build(raw, tmp_path / "whole.zarr", inputs=["height"])
    in_parts(monkeypatch)
    level = build(raw, tmp_path / "parts.zarr", inputs=["height"], dask=DaskSettings(workers=2))
    assert_same(level, whole)
    assert level.schema.static == ("height",)
