import gzip

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from data_prep.io.errors import UserError
from tests.data_prep.samples import assert_same, build, coordinates, only, saved

PLACES = pd.DataFrame(
    {
        "station": ["Aa", "Bb", "Cc", "Dd", "Ee"],
        "lon": [-3.25, -1.5, -2.125, -3.0, -1.75],
        "lat": [47.5, 47.25, 48.125, 48.75, 48.5],
    }
)
DATES = pd.date_range("2021-03-05", periods=12)
VALUES = np.random.default_rng(0).uniform(-5, 1500, (12, 5)).round(2)
VALUES[2, 1] = VALUES[:10, 4] = np.nan
WIDE = pd.DataFrame(VALUES, pd.Index(DATES, name="date"), list(PLACES.station))
LONG = PLACES.merge(WIDE.reset_index().melt("date", var_name="station", value_name="no2"))
TEXT = LONG.to_csv(index=False)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    (folder / "a.csv").write_text(TEXT)
    return build(folder / "a.csv", folder / "a.zarr")


@pytest.fixture
def convert(tmp_path):
    def convert(files, **settings):
        (tmp_path / "in").mkdir(exist_ok=True)
        for name, content in (files if isinstance(files, dict) else {"a.csv": files}).items():
            encoded = content.encode() if isinstance(content, str) else content
            (tmp_path / "in" / name).write_bytes(encoded)
        return build(tmp_path / "in", tmp_path / "a.zarr", **settings)

    return convert


def csv(table=LONG, **options):
    return table.to_csv(index=False, **options)


def test_a_station_that_training_never_saw_is_still_a_node(clean):
    nodes = only(clean).mesh.source_nodes
    np.testing.assert_allclose(coordinates(clean), PLACES[["lon", "lat"]].to_numpy()[nodes])
    np.testing.assert_array_equal(only(clean).values[:][..., 0], VALUES[:, nodes])
    assert np.isnan(only(clean).mesh.node_mean[:, 0]).tolist() == (nodes == 4).tolist()
    assert clean.statistics.mean[0] == pytest.approx(np.nanmean(VALUES[:8]))


SPELLINGS = {
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "tabs": csv(sep="\t"),
    "spaces": csv(sep=" ", na_rep="NaN"),
    "padded": TEXT.replace(",", " , "),
    "upper case": TEXT.upper(),
    "BOM and CRLF": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "empty rows": "\n" + TEXT.replace("\nBb", "\n\n,,,,\nBb"),
    "a title": 'Air quality, by date and station\n"Exported 2021"\n\n' + TEXT,
    "a padded title": "Date;2021-04-01;;;\n;;;;\n" + csv(sep=";"),
    "trailing commas and a footer": TEXT.replace("\n", ",\n") + "EOF\n",
    "a row of units": TEXT.replace("\n", "\n,degrees_east,degrees_north,UTC,ug m-3\n", 1),
    "quotes after spaces": csv(quoting=1).replace('","', '", "'),
    "a note of two lines": csv(LONG.assign(note="checked,\ntwice")),
    "short rows": TEXT.replace(",\n", "\n"),
    "plus signs": csv(LONG.assign(no2=LONG.no2.map("{:+.2f}".format).replace("+nan", ""))),
    "two tables joined": TEXT + TEXT,
    "shuffled": csv(LONG.sample(frac=1, random_state=0)[LONG.columns[::-1]]),
    "an index column": LONG.to_csv(),
    "absent rows": csv(LONG.dropna()),
    "no station column": csv(LONG.drop(columns="station")),
    "other marks": csv(na_rep="N/A"),
    "thousands": csv(LONG.assign(no2=LONG.no2.map("{:,.2f}".format))),
    "units in the header": TEXT.replace("lon,lat", "Longitude (°E),Latitude [deg]"),
    **{
        spelling: csv(date_format=spelling)
        for spelling in (
            *("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%B %d, %Y"),
            *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d 01:00+01:00", "%m/%d/%Y 12:00 AM"),
        )
    },
    "spreadsheet days": csv(LONG.assign(date=(LONG.date - pd.Timestamp("1899-12-30")).dt.days)),
    "date and clock": csv(LONG.assign(time="00:00")),
    "date in parts": csv(
        LONG.assign(year=2021, month=3, day=LONG.date.dt.day).drop(columns="date")
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_as_people_save_it_gives_the_same_store(clean, convert, spelling):
    assert_same(convert(SPELLINGS[spelling]), clean)


LAYOUTS = {
    "gzip": {"a.csv.gz": gzip.compress(TEXT.encode())},
    "parquet": {"a.parquet": LONG.set_index("date").to_parquet()},
    "wide": {"a.csv": WIDE.assign(note="checked").to_csv(), "places.csv": csv(PLACES[::-1])},
    "wide parquet": {"a.parquet": WIDE.to_parquet(), "places.parquet": PLACES.to_parquet()},
    "coordinates apart": {
        "a.csv": csv(LONG.drop(columns=["lon", "lat"]).rename(columns={"station": "poste"})),
        "places.csv": csv(PLACES.rename(columns={"station": "code"})),
    },
    "a file a station": {f"{name}.csv": csv(rows) for name, rows in LONG.groupby("station")},
    "files named after stations": {
        "places.csv": csv(PLACES),
        **{f"{name}.csv": csv(rows[["date", "no2"]]) for name, rows in LONG.groupby("station")},
    },
    "a file a day": {f"{d.day}.csv": csv(rows) for d, rows in LONG.dropna().groupby("date")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_store(clean, convert, layout):
    assert_same(convert(LAYOUTS[layout], variables=["no2"]), clean)


@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        (
            csv(LONG[LONG.date < "2021-03-13"], date_format="%d/%m/%Y"),
            "'05/03/2021' do not show which part is the day",
            {"date_format": "%d/%m/%Y"},
        ),
        (csv(na_rep="mq"), "line 16: no2 is 'mq'.*data.missing", {"missing": ["mq"]}),
        (TEXT.replace("Aa", "Ää").encode("cp1252"), "data.encoding", {"encoding": "cp1252"}),
        (TEXT.replace("date", "jour"), "no time column.*jour", {"time": "jour"}),
        (TEXT.replace("lon,lat", "a,b"), "no coordinates", {"coordinates": ["a", "b"]}),
        (
            csv(
                LONG.assign(lon=LONG.lon * 8, lat=LONG.lat * 8, no2="1,234"),
                sep=";",
                float_format="%d",
            ).replace("lon;lat", "x;y"),
            "'1,234'.*decimal mark",
            {"decimal": ","},
        ),
    ],
    ids=["day or month", "mark", "encoding", "time", "coordinates", "decimal"],
)
def test_what_is_ambiguous_is_refused_with_the_setting_that_settles_it(
    convert, content, message, cure
):
    with pytest.raises(UserError, match=message):
        convert(content)
    assert len(only(convert(content, **cure)).mesh.points) == 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT + "Aa,-3.25,47.5,2021-03-05,1\n", "two values of no2 for station Aa at 2021-03-05"),
        (TEXT + "Aa,-3.25,47.5,someday,1\n", "line 62: date is 'someday'"),
        (TEXT + "Aa,-2,47.5,2021-04-01,1\n", "more than one place"),
        (TEXT + "Aa,-3.25,47.5,2021-04-01,1,5\n", "line 62 has more cells"),
        (csv(LONG.assign(x=LONG.lon, y=2 * LONG.lon).drop(columns=["lon", "lat"])), "on a line"),
        (TEXT.replace("Dd", '"Dd', 1), "line 38 opens a quote"),
        (TEXT + 'Aa,-3.25,47.5,2021-04-01,"1\n' + TEXT, "line 62 opens a quote"),
        (csv(LONG[:0]), "no rows"),
        ("", "no header"),
    ],
    ids=[
        "conflict",
        "date",
        "moved",
        "ragged",
        "collinear",
        "quote",
        "late quote",
        "no rows",
        "empty",
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(convert, tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        convert(content)
    assert not (tmp_path / "a.zarr").exists()


def test_files_that_disagree_on_a_station_are_both_named(convert):
    files = {f"{name}.csv": csv(rows) for name, rows in LONG.groupby("station")}
    files["later.csv"] = csv(LONG[LONG.station == "Cc"].assign(no2=0.5))
    with pytest.raises(UserError, match=r"Cc\.csv and .*later\.csv give different values of no2"):
        convert(files)


def test_stations_at_one_place_are_averaged_and_counted(convert, caplog):
    twin = LONG[LONG.station == "Aa"].assign(station="Twin", no2=lambda rows: rows.no2 + 2)
    level = convert(csv(pd.concat([LONG, twin])))
    assert "Merged 1 repeated points" in caplog.text
    np.testing.assert_allclose(only(level).values[:][:, 0, 0], VALUES[:, 0] + 1)


def test_angles_and_static_columns_are_read(clean, convert):
    def angle(value, sides):
        minutes, seconds = divmod(round(abs(value) * 3600), 60)
        return f"{minutes // 60}°{minutes % 60:02}'{seconds:02}{sides[value < 0]}"

    places = PLACES.assign(
        lon=[angle(v, "EW") for v in PLACES.lon],
        lat=[angle(v, "NS") for v in PLACES.lat],
        altitude=np.arange(5),
    )
    rows = LONG[["station", "date", "no2"]].assign(urban=LONG.lat > 48).astype({"urban": int})
    level = convert({"a.csv": csv(rows), "b.csv": csv(places)}, inputs=["altitude", "urban"])
    assert_same(level, clean)
    nodes = only(level).mesh.source_nodes
    np.testing.assert_array_equal(only(level).static.T, [nodes, nodes > 1])


def test_appended_rows_keep_the_stores_stations(convert, caplog):
    early, late = LONG[LONG.date < DATES[8]], LONG[LONG.date >= DATES[8]]
    convert(csv(early))
    new = late[late.station == "Aa"].assign(station="Ab", lon=0.5)
    level = convert({"b.csv": csv(pd.concat([late, new]))}, append=True)
    np.testing.assert_array_equal(
        only(level).values[:][..., 0], VALUES[:, only(level).mesh.source_nodes]
    )
    assert "Left out 1 stations that the store does not have" in caplog.text


def test_a_column_can_tell_trajectories_apart(convert):
    level = convert(csv(pd.concat(LONG.assign(run=n, no2=LONG.no2 + n) for n in range(3))))
    first, _, last = level.trajectories
    np.testing.assert_allclose(last.values[:], first.values[:] + 2)


@pytest.mark.parametrize("form", ["orthogonal", "contiguous", "indexed", "incomplete", "single"])
def test_each_form_of_cf_stations_gives_the_same_store(clean, tmp_path, form):
    stations = xr.Dataset(
        coords={name: ("station", PLACES[name].to_numpy()) for name in ("lon", "lat")},
        attrs={"featureType": "timeSeries"},
    ).assign(name=("station", list(PLACES.station), {"cf_role": "timeseries_id"}))
    rows, full = LONG.dropna(), stations.assign(no2=(("time", "station"), VALUES), time=DATES)
    ragged = stations.assign(no2=("obs", rows.no2.to_numpy()), time=("obs", rows.date.to_numpy()))
    index = pd.factorize(rows.station)[0]
    times = np.where(np.isnan(VALUES), np.datetime64("NaT", "ns"), DATES.to_numpy()[:, None])
    parts = {
        "orthogonal": [full],
        "single": [full.isel(station=n) for n in range(5)],
        "contiguous": [
            ragged.assign(size=("station", np.bincount(index), {"sample_dimension": "obs"}))
        ],
        "indexed": [ragged.assign(index=("obs", index, {"instance_dimension": "station"}))],
        "incomplete": [
            stations.assign(no2=(("station", "obs"), VALUES.T), time=(("station", "obs"), times.T))
        ],
    }[form]
    for number, part in enumerate(parts):
        saved(part, tmp_path / "in" / f"{number}.nc")
    assert_same(build(tmp_path / "in", tmp_path / "a.zarr"), clean)
