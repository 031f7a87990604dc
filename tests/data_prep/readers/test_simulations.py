import meshio
import numpy as np
import pytest
import xarray as xr

import data_prep
from data_prep import demo
from data_prep.io.errors import UserError
from data_prep.records import simplices
from tests.data_prep.samples import assert_same, build, only, saved

POINTS = np.stack(np.meshgrid(np.arange(9.0), np.arange(7.0), [0.0], indexing="ij"), -1).reshape(
    -1, 3
)
_ALL = np.array(
    [[7 * i + j, 7 * i + j + 7, 7 * i + j + 8, 7 * i + j + 1] for i in range(8) for j in range(6)]
)
QUADS = np.delete(_ALL, 3 * 6 + 2, axis=0)  # a hole at (3.5, 2.5)


def frame(time, points=POINTS, quads=QUADS):
    x, y, z = points.T
    fields = {
        "velocity": np.column_stack([x + time, y * time, z]),
        "kind": (x == 0) * 4 + (x == 8) * 5,
    }
    return meshio.Mesh(points, [("quad", quads), ("line", quads[:3, :2])], fields)


def write_series(folder, frames=12, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(frames):
        meshio.vtu.write(folder / f"flow_{number}.vtu", frame(number / 2, **options))
    return folder


def write_pvd(path, entries):
    lines = "".join(f'<DataSet timestep="{time}" file="{name}"/>' for time, name in entries)
    path.write_text(f'<VTKFile type="Collection"><Collection>{lines}</Collection></VTKFile>')
    return path


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return build(write_series(folder / "in"), folder / "a.zarr", dt=0.5)


def test_a_vtu_series_keeps_its_cells_and_hole_and_unfolds_vectors(clean):
    own = only(clean)
    (x, y), time = own.mesh.points.T, own.times[:, None]
    assert clean.schema.variables == ("velocity_x", "velocity_y")
    np.testing.assert_array_equal(own.times, np.arange(12) / 2)
    np.testing.assert_array_equal(own.values[:], np.stack([x + time, y * time], axis=-1))
    assert simplices.volumes(own.mesh.points, own.mesh.cells).tolist() == [0.5] * 2 * 47


@pytest.mark.parametrize("nodes", [None, 30])
def test_renumbering_the_sources_nodes_changes_no_mesh(clean, tmp_path, nodes):
    rng = np.random.default_rng(0)
    order = rng.permutation(len(POINTS))
    quads = np.roll(np.argsort(order)[rng.permutation(QUADS)], 1, axis=1)
    source = write_series(tmp_path / "in", points=POINTS[order], quads=quads)
    level = build(source, tmp_path / "a.zarr", dt=0.5, nodes=nodes)
    assert_same(level, build(None, clean.store, nodes=nodes))


def test_a_pvd_gives_the_times_and_joins_parallel_parts(clean, tmp_path):
    entries = []
    for part, quads in enumerate(np.split(QUADS, [20])):
        used, renumbered = np.unique(quads, return_inverse=True)
        write_series(tmp_path / str(part), points=POINTS[used], quads=renumbered.reshape(-1, 4))
        entries += [(n / 2, f"{part}/flow_{n}.vtu") for n in range(12)]
    source = write_pvd(tmp_path / "flow.pvd", entries)
    assert_same(build(source, tmp_path / "a.zarr"), clean)

    meshio.vtu.write(tmp_path / "1" / "flow_3.vtu", frame(7))
    with pytest.raises(UserError, match=r"changed: flow\.pvd"):
        build(source, tmp_path / "a.zarr")
    with pytest.raises(UserError, match="Moving meshes"):
        build(source, tmp_path / "b.zarr")


def test_xdmf_gives_the_same_store(clean, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # meshio writes the HDF5 file there
    with meshio.xdmf.TimeSeriesWriter("flow.xdmf") as writer:
        writer.write_points_cells(POINTS, [("quad", QUADS)])
        for number in range(12):
            writer.write_data(number / 2, point_data=frame(number / 2).point_data)
    assert_same(build("flow.xdmf", "a.zarr"), clean)


def test_a_node_field_fixes_walls_at_every_level_and_is_a_static_input(tmp_path):
    fixed = {"velocity_x": {"kind": [4]}, "velocity_y": [{"kind": [5]}, {"y": 0}]}
    first = build(write_series(tmp_path / "in"), tmp_path / "a.zarr", fixed=fixed, inputs=["kind"])
    assert (first.schema.static, first.schema.forcing) == (("kind",), ())
    for level in (first, build(None, tmp_path / "a.zarr", nodes=25)):
        x, y = only(level).mesh.points.T
        np.testing.assert_array_equal(only(level).mesh.fixed.T, [x == 0, (x == 8) | (y == 0)])
        assert (x == 0).sum() >= 3


def test_cell_data_is_averaged_to_the_nodes_of_hexahedra(tmp_path):
    points = np.array([[x, y, z] for x in (0, 1, 4) for y in (0, 1) for z in (0, 1)], dtype=float)
    cells = np.array([0, 4, 6, 2, 1, 5, 7, 3]) + np.array([[0], [4]])
    for number in range(3):
        mesh = meshio.Mesh(
            points, [("hexahedron", cells)], cell_data={"p": [[number, number + 8.0]]}
        )
        meshio.vtu.write(tmp_path / f"box{number}.vtu", mesh)
    own = only(build(tmp_path / "*.vtu", tmp_path / "a.zarr"))
    assert simplices.volumes(own.mesh.points, own.mesh.cells).sum() == pytest.approx(4)
    expected = np.interp(own.mesh.points[:, 0], [0, 1, 4], [2, 8, 10])  # weights 1 and 3
    np.testing.assert_allclose(own.values[2:][0, :, 0], expected)


def test_ugrid_with_mixed_faces_face_data_and_large_coordinates(tmp_path):
    x, y = np.array([[0, 1, 1, 0, 2.0], [0, 0, 1, 1, 0]]) * 1e-3 + [[4.8e5], [3.6e6]]
    topology = {"cf_role": "mesh_topology", "topology_dimension": 2}
    topology |= {"node_coordinates": "mx my", "face_node_connectivity": "faces"}
    data = xr.Dataset(
        {
            "mesh": ((), 0, topology),
            "faces": (
                ("corner", "face"),
                np.array([[1, 2, 3, 4], [2, 5, 3, np.nan]]).T,
                {"start_index": 1},
            ),
            "level": (("time", "face"), [[1.0, 4.0]] * 3),
        },
        {"mx": ("node", x), "my": ("node", y), "time": [0, 1, 2]},
    )
    data.mesh.attrs["face_dimension"] = "face"
    own = only(build(saved(data, tmp_path / "a.nc"), tmp_path / "a.zarr", variables=["level"]))
    np.testing.assert_array_equal(own.mesh.points, np.column_stack([x, y])[[0, 3, 1, 2, 4]])
    np.testing.assert_allclose(own.values[:1].ravel(), [1, 1, 2, 2, 4], rtol=1e-5)
    assert len(own.mesh.cells) == 3


def test_repeated_points_flat_cells_and_loose_nodes_are_dropped_with_counts(tmp_path, caplog):
    points = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [1, 0], [5, 5], [2, 0]], dtype=float)
    cells = np.array([[0, 1, 2], [4, 3, 2], [0, 1, 6]])
    level = data_prep.from_arrays(
        points, {"u": np.ones((3, 1)) * points[:, 0]}, tmp_path / "a.zarr", cells=cells
    )
    assert only(level).mesh.points.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    for count in ("1 repeated points", "1 cells without volume", "2 nodes that are in no cell"):
        assert count in caplog.text


def test_a_folder_for_each_simulation_may_have_its_own_mesh(tmp_path):
    for number in (1, 2, 3):
        write_series(tmp_path / "in" / f"case{number}", 3 + number, points=POINTS * number)
    level = build(tmp_path / "in", tmp_path / "a.zarr")
    found = [(own.name, len(own.times), own.mesh.points.max()) for own in level.trajectories]
    assert found == [("case1", 4, 8), ("case2", 5, 16), ("case3", 6, 24)]


def test_a_truncated_frame_and_a_curved_surface_are_refused(tmp_path):
    cut = write_series(tmp_path / "cut") / "flow_5.vtu"
    cut.write_bytes(cut.read_bytes()[:600])
    with pytest.raises(UserError, match=r"flow_5\.vtu cannot be read"):
        build(tmp_path / "cut", tmp_path / "a.zarr")
    curved = write_series(tmp_path / "curved", 2, points=POINTS + POINTS[:, ::-1] ** 2 * [0, 0, 1])
    with pytest.raises(UserError, match="Curved surfaces"):
        build(curved, tmp_path / "a.zarr")


def test_the_demo_obeys_its_equation():
    dye = demo.simulate().dye.astype(float)
    points = np.stack(np.meshgrid(dye.x, dye.y), axis=-1)
    slope = [dye.differentiate(axis) for axis in "xy"]
    curvature = slope[0].differentiate("x") + slope[1].differentiate("y")
    carried = (np.stack(slope, axis=-1) * demo.velocity(points)).sum(axis=-1)
    rate = dye.differentiate("time").values
    residual = rate + carried - demo.DIFFUSIVITY * curvature.values - demo.source(points)
    assert np.nanmean(np.abs(residual)) < 0.03 * np.nanmean(np.abs(rate))
