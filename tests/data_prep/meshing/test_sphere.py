"""Domains that fit no plane."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial import ConvexHull

import data_prep
from data_prep.io.errors import UserError
from data_prep.meshing import Interpolation
from data_prep.records import EARTH_RADIUS, simplices, sphere
from data_prep.store.drawing import draw_meshes
from tests.data_prep.samples import assert_same, build, coordinates, only
from tests.globe import directions, globe, pattern, wind

SPHERE = 4 * np.pi * EARTH_RADIUS**2


@pytest.fixture
def convert(tmp_path_factory):
    return lambda data, **settings: data_prep.from_xarray(
        data, tmp_path_factory.mktemp("sphere") / "a.zarr", **settings
    )


def area(mesh):
    return simplices.volumes(mesh.points, mesh.cells).sum() / SPHERE


def is_closed(mesh):
    return (simplices.neighbours(mesh.cells) >= 0).all()


@pytest.mark.parametrize("nodes", [1.0, 150])
@pytest.mark.parametrize(
    "axes",
    [
        {},
        {"lon": np.arange(-180, 181, 10.0)},
        {"lat": np.arange(-85, 86, 10.0)},
        {"lat": np.degrees(np.arcsin(np.polynomial.legendre.leggauss(18)[0]))},
    ],
    ids=["poles", "a meridian twice", "cell centres", "Gaussian"],
)
def test_a_whole_globe_has_no_boundary_and_all_its_area(convert, axes, nodes):
    mesh = only(convert(globe(**axes), nodes=nodes, fixed="boundary")).mesh
    assert is_closed(mesh) and not mesh.fixed.any()
    assert len(mesh.cells) == 2 * len(mesh.points) - 4
    assert area(mesh) == pytest.approx(1, rel=1e-9)


def test_the_mesh_does_not_depend_on_how_the_grid_is_written(convert):
    other = globe(lon=np.arange(-180, 180, 10.0), lat=np.arange(-90, 91, 10.0))
    ours, theirs = (only(convert(data, nodes=200)) for data in (globe(), other))
    np.testing.assert_array_equal(ours.mesh.cells, theirs.mesh.cells)
    np.testing.assert_allclose(ours.values[:], theirs.values[:], atol=1e-12)


def test_a_pole_is_one_node_that_keeps_its_longitude(convert):
    level = convert(globe(lon=np.arange(5, 360, 10.0)))
    (lon, lat), values = coordinates(level).T, only(level).values[:1][0]
    assert lon[abs(lat) == 90].tolist() == [5, 5]
    np.testing.assert_allclose(values[:, 1:].T, wind(lon, lat), atol=1e-7)


@pytest.mark.parametrize("sampler", ["farthest", "kmedoids", "random"])
def test_nodes_are_spread_by_area(convert, sampler):
    fine = globe(2, np.arange(0, 360, 3.0), np.arange(-90, 91, 3.0))
    latitudes = coordinates(convert(fine, nodes=600, sampler=sampler))[:, 1]
    assert np.mean(abs(latitudes) > 60) == pytest.approx(1 - np.sin(np.pi / 3), abs=0.035)


@pytest.mark.parametrize(("south", "north"), [(-20, 20), (30, 60), (60, 90), (-90, 0)])
def test_a_belt_or_a_cap_closes_around_the_earth_and_no_further(convert, south, north):
    data = globe(2, np.arange(0, 360, 5.0), np.arange(south, north + 1, 5.0))[["h"]]
    level = convert(data, fixed="boundary")
    mesh, latitudes = only(level).mesh, coordinates(level)[:, 1]
    assert area(mesh) == pytest.approx(np.ptp(np.sin(np.radians([south, north]))) / 2, rel=0.01)
    assert (mesh.fixed[:, 0] == np.isin(latitudes, list({south, north} - {-90, 90}))).all()


@pytest.mark.parametrize("nodes", [1.0, 900])
def test_no_cell_bridges_land(convert, nodes):
    data = globe(2, np.arange(0, 360, 4.0), np.arange(-90, 91, 4.0))
    wall = (abs(data.lon - 180) <= 4) & (abs(data.lat) < 60)
    island = ((data.lon < 20) | (data.lon > 340)) & (abs(data.lat - 30) < 15)
    mesh = only(convert(data.where(~wall & ~island & (data.lat > -70)), nodes=nodes)).mesh
    land = [[180, -50], [180, 0], [180, 50], [0, 30], [350, 25], [0, -90], [100, -80]]
    sea = [[0, 90], [180, 75], [0, 0], [358, -30], [90, 30]]
    inside = Interpolation.to(mesh, EARTH_RADIUS * directions(*np.array(land + sea).T)[0]).inside
    assert inside.tolist() == [False] * len(land) + [True] * len(sea)


def test_stations_all_over_the_world_are_joined_and_count_alike(tmp_path):
    lon, lat = np.random.default_rng(0).uniform([-180, -85], [180, 85], (60, 2)).T
    rows = [
        {"time": t, "lon": x, "lat": y, "p": t + y}
        for t in range(4)
        for x, y in zip(lon, lat, strict=True)
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "a.csv", index=False)
    mesh = only(build(tmp_path / "a.csv", tmp_path / "a.zarr")).mesh
    assert len(mesh.points) == 60 and is_closed(mesh) and (mesh.weights == 1).all()


@pytest.mark.parametrize("nodes", [1.0, 120])
def test_a_models_own_global_mesh_keeps_its_cells_across_the_date_line(convert, nodes):
    points = sphere.unit(np.random.default_rng(0).normal(size=(400, 3)))
    data = data_prep.to_dataset(
        sphere.to_degrees(points), {"h": [pattern(points)] * 3}, cells=ConvexHull(points).simplices
    )
    mesh = only(convert(data, geographic=True, nodes=nodes)).mesh
    assert is_closed(mesh) and area(mesh) == pytest.approx(1, rel=1e-9)


def test_scalars_and_vectors_are_interpolated_across_the_poles(convert):
    level = convert(globe(2, np.arange(0, 360, 5.0), np.arange(-90, 91, 5.0)), nodes=1200)
    lon, lat = (x.ravel() for x in np.meshgrid(np.arange(1, 360, 23.0), [-90, -88, 3, 87, 90]))
    carry = Interpolation.to(only(level).mesh, level.schema.project(np.column_stack([lon, lat])))
    expected = np.column_stack([pattern(directions(lon, lat)[0]), *wind(lon, lat)])
    values = only(level).values[:1][0]
    np.testing.assert_allclose(carry(values, [(1, 2)]), expected, atol=0.02)
    assert abs(carry(values) - expected).max() > 0.5


@pytest.mark.parametrize(
    ("names", "attributes", "is_vector"),
    [
        (("u10", "v10"), [{"units": "m s**-1"}] * 2, True),
        (("tauuo", "tauvo"), [{"units": "N m-2"}] * 2, True),
        (("a", "b"), [{"standard_name": f"{x}ward_wind"} for x in ("east", "north")], True),
        (("a", "b"), [{"long_name": f"{x} current"} for x in ("Zonal", "Meridional")], True),
        (("u", "v"), [{"units": "mol m-3"}] * 2, False),
        (("u", "v"), [{}] * 2, False),
    ],
)
def test_vectors_are_known_by_their_attributes_and_names(convert, names, attributes, is_vector):
    data = globe(2)
    fields = {
        name: (data.h.dims, data[old].values, own)
        for name, old, own in zip(names, "uv", attributes, strict=True)
    }
    data = xr.Dataset(dict(reversed(fields.items())), data.coords)
    assert convert(data).schema.east_north == ((names,) if is_vector else ())
    assert convert(data, vectors=[list(names)]).schema.east_north == (names,)
    assert convert(data, vectors=[]).schema.east_north == ()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vectors": [["u", "w"]]}, "must name variables or inputs, from h, u, v"),
        ({"vectors": [["u"]]}, "pairs of an eastward and a northward"),
        ({"vectors": [["u", "v"]], "inputs": ["v"]}, "both be variables"),
    ],
)
def test_a_mistaken_vector_is_named(convert, settings, message):
    with pytest.raises(UserError, match=message):
        convert(globe(2), **settings)


def test_a_global_store_opens_with_xarray_and_is_drawn(convert, tmp_path):
    level = convert(globe(), nodes=100)
    opened = xr.open_zarr(level.store, group="levels/100/0", consolidated=False)
    expected = globe().h.sel(lon=opened.node_x.compute(), lat=opened.node_y.compute())
    np.testing.assert_array_equal(opened.state.sel(feature="h"), expected)
    assert_same(build(None, level.store), level)
    draw_meshes(level.store, str(tmp_path / "a.png"))
    assert (tmp_path / "a.png").stat().st_size and "on the sphere" in data_prep.describe(
        level.store
    )
