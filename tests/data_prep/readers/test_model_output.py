"""Output of ocean, weather and finite element models, rebuilt around known values."""

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from data_prep.io.errors import UserError
from data_prep.records import simplices
from data_prep.store import read_manifest, read_source_nodes
from tests.data_prep.samples import build, coordinates, only, saved, sea

FRAMES = np.arange(12)
HOURS = pd.date_range("2020-03-01", periods=12, freq="h")


def linear(x, y):
    """Any symmetric mean keeps it. Its shape is (frame, *x.shape)."""
    return np.add.outer(FRAMES / 10, 0.3 * x - 0.2 * y)


def assert_linear(level, name, inner=True):
    own = only(level).values[:][..., level.schema.variables.index(name)]
    expected = linear(*coordinates(level).T)
    np.testing.assert_allclose(*np.broadcast_arrays(own * inner, expected * inner), atol=1e-4)


def test_nemo_keeps_its_mask_and_velocities_in_files_of_their_own(tmp_path):
    lon, lat = np.meshgrid(np.arange(-5, 0, 0.5), np.arange(45, 49, 0.5))
    wet = np.ones(lon.shape, np.int8)
    wet[:2, :3] = 0
    for grid, name, east, north in (("T", "tos", 0, 0), ("U", "uos", 1, 0), ("V", "vos", 0, 1)):
        x, y = lon + east / 4, lat + north / 4
        dataset = xr.Dataset(
            {name: (("time_counter", "y", "x"), linear(x, y) * wet)},
            {"time_counter": HOURS, "nav_lon": (("y", "x"), x), "nav_lat": (("y", "x"), y)},
        )
        saved(dataset, tmp_path / f"in/ORCA_1h_grid_{grid}.nc")
    mask = {"tmask": (("t", "z", "y", "x"), np.stack([wet, 0 * wet])[None])}
    mask |= {"tmaskutil": (("t", "y", "x"), wet[None]), "time_counter": ("t", [0.0])}
    mask |= {"glamt": (("t", "y", "x"), lon[None]), "e1t": (("t", "y", "x"), 4e4 + lat[None])}
    mask |= {"nav_lon": (("y", "x"), lon), "nav_lat": (("y", "x"), lat)}
    saved(xr.Dataset(mask), tmp_path / "in/mesh_mask.nc")
    level = build(tmp_path / "in", tmp_path / "a.zarr")
    x, y = coordinates(level).T
    assert (level.schema.variables, len(x)) == (("tos", "uos", "vos"), wet.sum())
    assert_linear(level, "tos")
    for name in ("uos", "vos"):
        assert_linear(level, name, (x > -3.2) & (y > 45.2))


def test_wrf_winds_are_on_the_faces_of_a_turned_grid(tmp_path):
    def places(i, j):
        i, j = np.meshgrid(i, j)
        return -100 + 0.1 * i - 0.02 * j, 40 + 0.02 * i + 0.1 * j

    def stacked(dims, values, **attributes):
        values = np.broadcast_to(values, (12, *values.shape[-len(dims) :]))
        return ("Time", *dims), values.astype(np.float32), attributes

    variables = {"Times": ("Time", HOURS.strftime("%Y-%m-%d_%H:%M:%S").to_numpy("S19"))}
    for name, east, north in (("T", 0, 0), ("U", 1, 0), ("V", 0, 1)):
        x, y = places(np.arange(8 + east) - east / 2, np.arange(7 + north) - north / 2)
        dims = ("south_north" + "_stag" * north, "west_east" + "_stag" * east)
        suffix = "" if name == "T" else f"_{name}"
        variables[f"XLONG{suffix}"] = stacked(dims, x, units="degree_east")
        variables[f"XLAT{suffix}"] = stacked(dims, y, units="degree_north")
        variables[name] = stacked(
            ("bottom_top", *dims),
            np.stack([0 * linear(x, y), linear(x, y)], axis=1),
            coordinates=f"XLONG{suffix} XLAT{suffix}",
        )
    source = saved(xr.Dataset(variables), tmp_path / "wrfout_d01_2020-03-01_00:00:00")
    level = build(source, tmp_path / "a.zarr", select={"bottom_top": 1})
    assert level.schema.variables == ("T", "U", "V")
    for name in "TUV":
        assert_linear(level, name)
    assert "not eastward" in level.schema.attributes["U"]["comment"]
    assert "comment" not in level.schema.attributes.get("T", {})


def test_a_cordex_ensemble_keeps_its_rotated_pole(tmp_path):
    rlon, rlat = np.arange(8) * 0.44, np.arange(7) * 0.44
    i, j = np.meshgrid(rlon, rlat)
    x, y = 18 + 1.6 * i + 0.1 * j, 50 + j - 0.1 * i
    pole = {"grid_mapping_name": "rotated_latitude_longitude", "grid_north_pole_latitude": 39.25}
    values = np.stack([linear(x, y) + member for member in range(3)])
    dataset = xr.Dataset(
        {
            "tas": (("realization", "time", "rlat", "rlon"), values, {"grid_mapping": "pole"}),
            "pole": ((), b"", pole),
            "time_bnds": (("time", "bnds"), FRAMES[:, None] + [0, 1.0]),
        },
        {
            "realization": [1, 2, 3],
            "time": (
                "time",
                FRAMES + 0.5,
                {"units": "days since 1949-12-01", "bounds": "time_bnds"},
            ),
            "rlon": (
                "rlon",
                rlon,
                {"standard_name": "grid_longitude", "units": "degrees", "axis": "X"},
            ),
            "rlat": (
                "rlat",
                rlat,
                {"standard_name": "grid_latitude", "units": "degrees", "axis": "Y"},
            ),
            "lon": (("rlat", "rlon"), x, {"units": "degrees_east"}),
            "lat": (("rlat", "rlon"), y, {"units": "degrees_north"}),
            "height": 2.0,
        },
    )
    level = build(saved(dataset, tmp_path / "tas.nc"), tmp_path / "a.zarr")
    assert (level.schema.variables, len(level.trajectories)) == (("tas",), 3)
    for member, own in enumerate(level.trajectories):
        expected = linear(*coordinates(level, member).T) + member
        np.testing.assert_allclose(own.values[:][..., 0], expected, atol=1e-4)
    domain = read_source_nodes(
        level.store, read_manifest(level.store).trajectories[0].nodes_key
    ).domain
    assert xr.Dataset.from_dict(domain.grid_mapping).pole.attrs == pole


def channel(columns=range(8)):
    """Points and triangles of a strip of 8 by 5 squares, with a pier of 1 by 3."""
    squares = [6 * i + j for i in columns for j in range(5) if i != 3 or j > 2]
    cells = (np.array(squares)[:, None, None] + [[0, 6, 7], [0, 7, 1]]).reshape(-1, 3)
    used, cells = np.unique(cells, return_inverse=True)
    return np.column_stack(np.divmod(used, 6)).astype(float), cells.reshape(-1, 3)


def test_fvcom_lists_nodes_from_one_and_neighbours_alike(tmp_path):
    points, cells = channel()
    (x, y), (xc, yc) = (points / 10 + [-70, 43]).T, (points[cells].mean(1) / 10 + [-70, 43]).T
    shared = (cells[:, None, :, None] == cells[None, :, None, :]).sum(axis=(2, 3)) == 2
    neighbours = np.sort(shared * (np.arange(len(cells)) + 1), axis=1)[:, -3:]
    days = ((HOURS - pd.Timestamp("1858-11-17")) / pd.Timedelta(days=1)).to_numpy()
    since = {"units": "days since 1858-11-17 00:00:00"}
    east, north = {"standard_name": "longitude"}, {"standard_name": "latitude"}
    dataset = xr.Dataset({
        "x": ("node", 0 * x), "y": ("node", 0 * y), "lonc": ("nele", xc, east),
        "latc": ("nele", yc, north), "lon": ("node", x, east), "lat": ("node", y, north),
        "nbe": (("three", "nele"), neighbours.T.astype(np.int32)),
        "nv": (("three", "nele"), cells.T.astype(np.int32) + 1),
        "iint": ("time", FRAMES * 360), "time": ("time", days.astype(np.float32), since),
        "Itime": ("time", days.astype(np.int32), since),
        "Itime2": ("time", FRAMES * 3_600_000, {"units": "msec since 00:00:00"}),
        "Times": ("time", HOURS.strftime("%FT%T.000000").to_numpy("S26")),
        "zeta": (("time", "node"), linear(x, y)), "ua": (("time", "nele"), linear(xc, yc)),
        "wet_nodes": (("time", "node"), np.ones((12, len(x)), np.int32)),
    })  # fmt: skip
    level = build(saved(dataset, tmp_path / "gom.nc"), tmp_path / "a.zarr")
    assert level.schema.variables == ("zeta", "ua")
    assert len(only(level).mesh.cells) == len(cells)
    np.testing.assert_allclose(np.diff(only(level).times), 1 / 24, rtol=1e-9)
    assert_linear(level, "zeta")
    x, y = coordinates(level).T
    assert_linear(level, "ua", (x > -69.55) & (x < -69.25) & (abs(y - 43.25) < 0.2))


def write_exodus(path, points, cells):
    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        sizes = {"time_step": None, "num_nodes": len(points), "num_dim": 2, "len_name": 33}
        sizes |= {"num_el_in_blk1": len(cells), "num_nod_per_el1": 3, "num_nod_var": 1}
        for name, size in sizes.items():
            file.createDimension(name, size)
        for name, dims, values in (
            ("time_whole", ("time_step",), FRAMES * 2.5),
            ("coordx", ("num_nodes",), points[:, 0]),
            ("coordy", ("num_nodes",), points[:, 1]),
            ("connect1", ("num_el_in_blk1", "num_nod_per_el1"), cells.astype(np.int32) + 1),
            ("vals_nod_var1", ("time_step", "num_nodes"), linear(*points.T)),
            ("name_nod_var", ("num_nod_var", "len_name"), np.array([b"u"], "S33")[None].view("S1")),
        ):
            file.createVariable(name, values.dtype, dims)[:] = values
        file["connect1"].elem_type = "TRI3"


def test_moose_writes_an_exodus_file_for_each_process(tmp_path):
    (tmp_path / "in").mkdir()
    for rank, columns in enumerate((range(3), range(3, 5), range(5, 8))):
        write_exodus(tmp_path / f"in/out.e.3.{rank}", *channel(columns))
    level = build(tmp_path / "in", tmp_path / "a.zarr")
    mesh = only(level).mesh
    assert simplices.volumes(mesh.points, mesh.cells).tolist() == [0.5] * 74
    np.testing.assert_array_equal(only(level).times, FRAMES * 2.5)
    assert_linear(level, "u")


def refusal(source, tmp_path, **settings):
    with pytest.raises(UserError) as caught:
        build(source, tmp_path / "a.zarr", **settings)
    message = str(caught.value)
    assert len(message.replace(str(tmp_path), "")) < 800
    assert "damaged" not in message
    return message


def test_a_satellite_product_has_its_fields_in_a_group(tmp_path):
    xr.DataTree.from_dict({"PRODUCT": sea(), "METADATA": xr.Dataset()}).to_netcdf(
        tmp_path / "a.nc", engine="netcdf4"
    )
    assert build(tmp_path / "a.nc", tmp_path / "a.zarr").schema.variables == ("u", "v")


def test_a_login_page_saved_as_netcdf_is_called_that(tmp_path):
    (tmp_path / "MERRA2.nc4").write_text(f"<!DOCTYPE html><html>{'<p>Log in</p>' * 9999}</html>")
    assert "<!DOCTYPE html>" in refusal(tmp_path / "MERRA2.nc4", tmp_path)


def test_a_message_about_thousands_of_names_is_short(tmp_path):
    many = sea().assign({f"tracer_{n}": sea().u for n in range(300)})
    assert "tracer_1" in refusal(saved(many, tmp_path / "a.nc"), tmp_path, variables=["salt"])
    header = ",".join(["lon", "lat", *(f"day {n}" for n in range(5000))])
    (tmp_path / "a.csv").write_text(f"{header}\n{','.join('1' * 5002)}\n")
    assert "data.time" in refusal(tmp_path / "a.csv", tmp_path)
