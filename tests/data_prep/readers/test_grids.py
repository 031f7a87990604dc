import logging
import shutil
import tarfile

import numpy as np
import pyproj
import pytest
import xarray as xr
from scipy.spatial.distance import pdist

from data_prep.io import limits
from data_prep.io.errors import UserError
from data_prep.records import calendars
from data_prep.store.summary import describe
from tests.data_prep.samples import assert_same, build, coordinates, only, saved, sea, wave


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return build(saved(sea(), folder / "sea.nc"), folder / "sea.zarr", nodes=60)


@pytest.fixture
def convert(tmp_path):
    def convert(dataset, name="a", **settings):
        return build(saved(dataset, tmp_path / f"{name}.nc"), tmp_path / f"{name}.zarr", **settings)

    return convert


def test_a_level_holds_the_sources_values_at_its_nodes(clean):
    lon, lat = coordinates(clean).T
    expected = wave(np.arange(20)[:, None], lon, lat)
    np.testing.assert_allclose(only(clean).values[:], np.stack([expected, 2 * expected], -1), 1e-6)
    assert (clean.schema.variables, clean.schema.units) == (("u", "v"), ("m s-1", "m s-1"))
    assert only(clean).splits == {"train": range(14), "val": range(14, 17), "test": range(17, 20)}


def test_statistics_come_from_the_training_split_alone(clean):
    train = sea().isel(time=slice(14)).astype("float64")
    np.testing.assert_allclose(clean.statistics.mean, [train.u.mean(), train.v.mean()], 1e-12)
    np.testing.assert_allclose(clean.statistics.std, [train.u.std(), train.v.std()], 1e-12)
    values = only(clean).values[:14].astype("float64")
    np.testing.assert_allclose(only(clean).mesh.node_mean, values.mean(axis=0), 1e-12)
    np.testing.assert_allclose(only(clean).mesh.node_std, values.std(axis=0), 1e-12)


def test_projected_distances_are_those_on_the_globe(clean):
    (lon, lat), (first, second) = coordinates(clean).T, np.triu_indices(60, 1)
    true = pyproj.Geod(ellps="WGS84").inv(lon[first], lat[first], lon[second], lat[second])[2]
    np.testing.assert_allclose(pdist(only(clean).mesh.points), true, rtol=4e-3)


def retimed(dataset, values, units):
    return dataset.assign_coords(time=("time", values, {"units": units}))


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.transpose("lon", "time", "lat"),
        lambda d: d.isel(lat=slice(None, None, -1)),
        lambda d: d.isel(lon=np.random.default_rng(0).permutation(12)),
        lambda d: d.isel(time=slice(None, None, -1)),
        lambda d: d.isel(time=[0, *range(20), 5]),
        lambda d: d.rename(lat="Latitude", lon="Longitude", time="valid_time"),
        lambda d: d.expand_dims(depth=[0.5]),
        lambda d: retimed(d, 86400.0 * np.arange(20), "seconds since 2020-01-01"),
        lambda d: retimed(d, 1577836800 + 86400 * np.arange(20), "seconds since 1970-01-01"),
        lambda d: retimed(d, 24 * np.arange(20) + 2, "Hours since 2020-01-01 00:00:00 +02:00"),
    ],
)
def test_another_layout_of_the_same_data_gives_the_same_level(clean, convert, change):
    assert_same(convert(change(sea()), nodes=60), clean)


@pytest.mark.parametrize("start", [-3, 177])
def test_longitudes_may_wrap_at_the_meridian_or_the_date_line(convert, start):
    whole = sea(lon=start + np.arange(0, 6, 0.5))
    wrapped = whole.lon % 360 if start < 0 else (whole.lon + 180) % 360 - 180
    level = convert(whole.assign_coords(lon=wrapped).sortby("lon"), "wrapped", nodes=60)
    assert_same(level, convert(whole, nodes=60))


def test_files_may_be_split_by_time_and_variable_overlap_and_repeat(clean, tmp_path):
    for name in "uv":
        for number, frames in {10: slice(0, 9), 2: slice(7, 15), 1: slice(15, 20)}.items():
            part = sea()[[name]].isel(time=frames)
            part = part.isel(lat=slice(None, None, -1)) if number == 2 else part
            saved(part, tmp_path / "in" / f"{name}_{number}.nc")
    shutil.copy(tmp_path / "in" / "u_1.nc", tmp_path / "in" / "u_1 copy.nc")
    assert_same(build(tmp_path / "in", tmp_path / "a.zarr", nodes=60), clean)


def test_a_folder_for_each_month_is_one_trajectory(clean, tmp_path):
    for first in (0, 10):
        saved(sea(10, first=first), tmp_path / "in" / str(first) / "sea.nc")
    assert_same(build(tmp_path / "in", tmp_path / "a.zarr", nodes=60), clean)


def test_zarr_classic_netcdf_and_archives_are_read_alike(clean, tmp_path):
    sea().to_zarr(tmp_path / "source.zarr", consolidated=False)
    saved(sea(), tmp_path / "classic.cdf", format="NETCDF3_CLASSIC")
    with tarfile.open(tmp_path / "packed.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "classic.cdf", "inner/classic.cdf")
    for name in ("source.zarr", "classic.cdf", "packed.tar.gz"):
        level = build(tmp_path / name, tmp_path / "out" / name, nodes=60, variables=["u", "v"])
        assert_same(level, clean)


def test_grib_is_read(tmp_path):
    import eccodes

    with (tmp_path / "a.grib2").open("wb") as file:
        for frame in range(6):
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
            eccodes.codes_set_key_vals(message, {"step": 6 * frame, "bitsPerValue": 24})
            lon, lat = (
                eccodes.codes_get_array(message, key) for key in ("longitudes", "latitudes")
            )
            eccodes.codes_set_values(message, wave(frame, lon, lat))
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)
    level = build(tmp_path / "a.grib2", tmp_path / "a.zarr")
    expected = wave(np.arange(6)[:, None], *coordinates(level).T)
    np.testing.assert_allclose(only(level).values[:][..., 0], expected, atol=1e-4)
    assert level.statistics.time_step == 0.25
    assert {path.name for path in tmp_path.iterdir()} == {"a.grib2", "a.zarr"}


def test_conflicting_repeats_are_named(tmp_path):
    saved(sea(12), tmp_path / "in" / "early.nc")
    saved(sea(10, first=10) + 1, tmp_path / "in" / "late.nc")
    with pytest.raises(
        UserError, match=r"early.nc and .*late.nc give different .* u at time 2020-01-11"
    ):
        build(tmp_path / "in", tmp_path / "a.zarr")
    assert not (tmp_path / "a.zarr").exists()


@pytest.mark.parametrize("pattern", ["run_{}/sea.nc", "run_{}.nc"])
def test_runs_side_by_side_are_trajectories_in_natural_order(tmp_path, pattern):
    for number in (1, 2, 10, 11):
        saved((sea(6) + number).assign(re=100.0 * number), tmp_path / "in" / pattern.format(number))
    level = build(tmp_path / "in", tmp_path / "a.zarr", inputs=["re"])
    assert [own.name for own in level.trajectories] == ["run_1", "run_2", "run_10", "run_11"]
    parts = [[part for part, frames in own.splits.items() if frames] for own in level.trajectories]
    assert parts == [["train"], ["train"], ["val"], ["test"]]
    assert [set(own.static[:, 0]) for own in level.trajectories] == [{100}, {200}, {1000}, {1100}]
    assert level.statistics.static_mean == [150]
    assert level.trajectories[0].mesh is level.trajectories[3].mesh


def test_trajectories_can_be_listed_for_each_split(convert):
    runs = xr.concat([sea(4) + n for n in range(5)], "member").assign_coords(member=list("abcde"))
    level = convert(runs, split=[["d", "e"], [0], ["b"]])
    found = {
        own.name: max(own.splits, key=lambda p: len(own.splits[p])) for own in level.trajectories
    }
    assert found == {"a": "val", "b": "test", "d": "train", "e": "train"}
    with pytest.raises(UserError, match="puts the trajectory a in two splits"):
        convert(runs, "b", split=[["*"], ["a"], ["b"]])


def test_dates_and_a_stride_choose_the_frames(convert):
    own = only(convert(sea(), split=["2020-01-11", "2020-01-16"], frame_stride=2))
    assert own.splits == {"train": range(5), "val": range(5, 8), "test": range(8, 10)}
    np.testing.assert_array_equal(np.diff(own.times), 2)


def test_inputs_are_static_or_forcing(convert):
    data = sea()
    data["depth"] = data.lat * data.lon
    data["tide"] = ("time", np.arange(20.0))
    level = convert(data, inputs=["depth", "v", "tide"])
    schema = level.schema
    assert (schema.variables, schema.static, schema.forcing) == (("u",), ("depth",), ("v", "tide"))
    np.testing.assert_allclose(only(level).static[:, 0], coordinates(level).prod(axis=1))
    np.testing.assert_array_equal(only(level).forcing[:][..., 0], 2 * only(level).values[:][..., 0])
    np.testing.assert_array_equal(only(level).forcing[3:4][..., 1], 3)


def test_boxes_and_the_boundary_fix_each_variable_at_every_level(convert, tmp_path):
    fixed = {"u": {"box": [10, 10.6, 40, 45]}, "v": "boundary"}
    levels = [convert(sea(), fixed=fixed), build(None, tmp_path / "a.zarr", nodes=40)]
    for level in levels:
        lon, lat = coordinates(level).round(6).T
        np.testing.assert_array_equal(only(level).mesh.fixed[:, 0], lon < 10.6)
        rim = np.isin(lon, [10, 15.5]) | np.isin(lat, [40, 44.5])
        assert only(level).mesh.fixed[rim, 1].all()
        assert not only(level).mesh.fixed[:, 1].all()


def test_a_constant_field_and_a_large_offset_have_accurate_statistics(convert):
    noise = np.random.default_rng(0).normal(0, 0.1, (20, 10, 12))
    data = sea().assign(
        u=lambda d: d.u * 0 + np.float32(0.1), v=(("time", "lat", "lon"), 1e5 + noise)
    )
    level = convert(data)
    assert level.statistics.std[0] == 0 == np.nanmax(only(level).mesh.node_std[:, 0])
    assert level.statistics.std[1] == pytest.approx(noise[:14].std(), rel=1e-9)
    assert only(level).values[:].dtype == np.float64


def test_gaps_and_empty_frames_keep_true_times_and_are_counted(convert):
    data = sea()
    data.u[3], data.v[3] = np.nan, -999
    level = convert(data.drop_isel(time=[8, 9]), missing=[-999])
    assert np.diff(only(level).times).tolist() == [1] * 7 + [3] + [1] * 9
    assert only(level).observed[2:5].tolist() == [232, 0, 232]
    summary = " ".join(describe(level.store).split())
    assert "Gaps 1; the longest is 3 d, after 2020-01-08" in summary
    assert "train 1 13 1 2020-01-01" in summary
    assert "7.7% / 0.0% / 0.0%" in summary


@pytest.mark.parametrize(
    ("units", "calendar", "step", "last"),
    [
        ("days since 2000-01-01", "360_day", 30, "2001-08-01"),
        ("days since 2000-01-01", "365_day", 7, "2000-05-14"),
        ("days since 2000-01-01", "gregorian", 7, "2000-05-13"),
        ("months since 2000-01-15", "standard", 1, "2001-08-15"),
    ],
)
def test_each_calendar_gives_its_own_dates(convert, units, calendar, step, last):
    time = ("time", step * np.arange(20), {"units": units, "calendar": calendar})
    level = convert(sea().assign_coords(time=time))
    times = only(level).times
    assert level.schema.format_time(times[-1]) == last
    np.testing.assert_array_equal(
        list(map(level.schema.parse_time, level.schema.to_dates(times))), times
    )


@pytest.mark.parametrize(
    ("calendar", "date", "day"),
    [
        *((name, "1969-01-01T18:00", 0) for name in calendars.YEAR),
        *((name, "2000-02-29", 58) for name in ("standard", "julian", "all_leap")),
        *((name, f"{year}-03-01", 59) for name in ("standard", "noleap") for year in (1900, 2000)),
        ("julian", "1900-12-31", 364),
        ("360_day", "2001-03-01", 60),
    ],
)
def test_a_leap_day_counts_as_the_day_before_it(calendar, date, day):
    times = np.array([calendars.parse_time(date, calendar)])
    assert calendars.day_of_year(times, calendar).tolist() == [day]


def test_a_variable_can_be_standardised_by_calendar_day(convert):
    figures = convert(sea(), daily=["v"]).statistics
    np.testing.assert_allclose(figures.daily_mean[:14, 1], sea(14).v.mean(["lat", "lon"]), 1e-5)
    np.testing.assert_allclose(figures.daily_std[:14, 1], sea(14).v.std(["lat", "lon"]), 1e-5)
    assert np.isfinite(figures.daily_mean).all()
    assert set(figures.daily_mean[:, 0]) == {figures.mean[0]}


def test_a_region_of_a_globe_is_meshed_in_a_plane(convert):
    globe = sea(4, lon=np.arange(0, 360, 10.0), lat=np.arange(-80, 81, 10.0))
    level = convert(globe, region=[-20, 20, 30, 60])
    lon, lat = coordinates(level).round(6).T
    assert (set(lon % 360), set(lat)) == ({340, 350, 0, 10, 20}, {30, 40, 50, 60})
    assert len(only(level).mesh.cells) == 2 * 4 * 3 and not level.schema.on_sphere


def test_a_curvilinear_grid_is_cropped_to_the_region(convert):
    j, i = np.mgrid[:14, :16]
    lon, lat = 10 + 0.3 * i + 0.1 * j, 60 + 0.2 * j - 0.05 * i
    data = xr.Dataset(
        {"u": (("time", "j", "i"), wave(np.arange(5)[:, None, None], lon, lat))},
        {"nav_lon": (("j", "i"), lon), "nav_lat": (("j", "i"), lat), "time": np.arange(5)},
    )
    level = convert(data, region={"lon": [11.05, 14.05]})
    assert len(coordinates(level)) == ((lon > 11.05) & (lon < 14.05)).sum()
    np.testing.assert_allclose(only(level).values[2:3][0, :, 0], wave(2, *coordinates(level).T))


@pytest.mark.parametrize("dims", ["x", "xyz"])
def test_grids_have_one_to_three_dimensions(convert, dims):
    data = xr.Dataset(coords={"t": np.arange(5.0), **{dim: np.arange(4.0) for dim in dims}})
    level = convert(data.assign(u=data.t + sum(data[dim] for dim in dims)))
    assert only(level).mesh.cells.shape[1] == len(dims) + 1
    np.testing.assert_array_equal(only(level).values[2:3][0, :, 0], 2 + coordinates(level).sum(1))


def test_files_without_time_go_by_their_numbers(tmp_path):
    for number in (0, 5, 10, 20, 25):
        saved(sea(1, first=number).isel(time=0, drop=True), tmp_path / "in" / f"out_{number}.nc")
    level = build(tmp_path / "in", tmp_path / "a.zarr", dt=0.5)
    assert only(level).times.tolist() == [0, 0.5, 1, 2, 2.5]
    np.testing.assert_allclose(
        only(level).values[3:4][0, :, 0], wave(20, *coordinates(level).T), 1e-6
    )


def test_a_depth_is_picked_by_its_nearest_value(convert, clean, caplog):
    deep = xr.concat([sea() + 1, sea(), sea() + 2], "depth").assign_coords(depth=[2.5, 12.536, 40])
    with caplog.at_level(logging.INFO):
        assert_same(convert(deep, select={"depth": 12.5}, nodes=60), clean)
    assert "depth=12.536" in caplog.text
    for select in ({}, {"depth": 500}):
        with pytest.raises(UserError, match=r"data\.select\.depth.*2\.5, 12\.536, 40"):
            convert(deep, "b", select=select)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variables": ["w"]}, "no field 'w'. It has u, v"),
        ({"inputs": ["wind"]}, "data.inputs: the source has no field 'wind'"),
        ({"select": {"level": 1}}, "no dimension or column 'level'"),
        ({"time": "when"}, "data.time"),
        ({"coordinates": ["a", "b"]}, "data.coordinates"),
        ({"min_frames": 4}, "needs 4 in a row.*14 for training, 3 for validation, 3 for test"),
        ({"split": ["2019-01-01", "2019-06-01"]}, "No frame is left for training.*2020-01-20"),
        ({"split": ["soon", "later"]}, "'soon' is not a date"),
        ({"region": [100, 110, 0, 5]}, "holds no node. The data covers lon 10 to 15.5"),
        ({"region": [1, 2, 3]}, "a lower and an upper bound"),
        ({"fixed": {"w": "boundary"}}, "data.fixed.w"),
        ({"fixed": {"u": {"kind": [4]}}}, "no field 'kind'"),
        ({"nodes": 2}, "at least 3"),
        ({"trajectories": "runs"}, "data.trajectories=runs"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(convert, tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        convert(sea(), **settings)
    assert [path.name for path in tmp_path.iterdir()] == ["a.nc"]


def test_splits_of_exactly_one_window_are_enough(convert):
    assert len(only(convert(sea(), min_frames=3)).splits["test"]) == 3


@pytest.mark.parametrize("source", ["nothing.nc", "*.nc", "."])
def test_a_missing_source_is_named(tmp_path, source):
    with pytest.raises(UserError, match=tmp_path.name):
        build(tmp_path / source, tmp_path / "a.zarr")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT"])
def test_a_truncated_file_is_named(tmp_path, kind):
    path = saved(sea(), tmp_path / "cut.nc", format=kind, unlimited_dims=["time"])
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(UserError, match=r"cut\.nc cannot be read"):
        build(path, tmp_path / "a.zarr")
    assert not (tmp_path / "a.zarr").exists()


@pytest.mark.parametrize("limit", ["MAX_SOURCE_NODES", "MAX_MESH_NODES", "MAX_FRAMES"])
def test_input_past_a_limit_is_refused(convert, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(UserError, match="more than the limit of 10"):
        convert(sea())
    assert not (tmp_path / "a.zarr").exists()
