import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, Delaunay, KDTree
from scipy.spatial.distance import cdist, pdist

from data_prep import demo
from data_prep.io.errors import UserError
from data_prep.meshing.build import build_mesh
from data_prep.meshing.sampling import SAMPLERS
from data_prep.meshing.triangulation import order_vertices, triangulate
from data_prep.readers import splitting
from data_prep.records import NodeChoice, simplices

seeded = settings(max_examples=20, deadline=None, derandomize=True, database=None)


def grid(*sizes):
    axes = np.meshgrid(*(np.arange(size, dtype=float) for size in sizes), indexing="ij")
    return np.stack(axes, axis=-1).reshape(-1, len(sizes))


def everywhere(points):
    return np.ones(len(points), dtype=bool)


def covered(points, cells, probes):
    """Which probes lie inside some cell, by solving for their barycentric coordinates."""
    corners = np.concatenate([points[cells], np.ones((*cells.shape, 1))], axis=-1)
    weights = np.column_stack([probes, np.ones(len(probes))]) @ np.linalg.inv(corners)
    return (weights > -1e-9).all(axis=-1).any(axis=0)


@seeded
@given(st.integers(0, 999), st.integers(1, 3), st.sampled_from(list(SAMPLERS)), st.booleans())
def test_a_mesh_is_sound_and_does_not_depend_on_the_numbering(seed, dim, sampler, regular):
    rng = np.random.default_rng(seed)
    points = grid(*[round(300 ** (1 / dim))] * dim) if regular else rng.random((300, dim))
    count = int(rng.integers(30, len(points)))
    shuffled = rng.permutation(points)

    nodes, cells = build_mesh(points, everywhere(points), NodeChoice(count, sampler, seed))
    other_nodes, other_cells = build_mesh(
        shuffled, everywhere(points), NodeChoice(count, sampler, seed)
    )

    np.testing.assert_array_equal(points[nodes], shuffled[other_nodes])
    np.testing.assert_array_equal(cells, other_cells)
    assert len(set(nodes)) == count == len(np.unique(cells))
    assert simplices.volumes(points[nodes], cells).min() > 0


@seeded
@given(st.integers(0, 999), st.sampled_from(list(SAMPLERS)))
def test_no_cell_covers_land_on_a_random_coast(seed, sampler):
    rng = np.random.default_rng(seed)
    points = grid(40, 30)
    land = (cdist(points, rng.uniform(0, 35, (5, 2))) < rng.uniform(0.8, 5, 5)).any(axis=1)
    nodes, cells = build_mesh(
        points, ~land, NodeChoice(int(rng.integers(150, 600)), sampler), (40, 30)
    )
    assert not land[nodes].any()
    assert not covered(points[nodes], cells, points[land]).any()
    assert covered(points[nodes], cells, points[~land]).mean() > 0.6


def test_a_thin_peninsula_and_a_one_point_island_are_not_bridged():
    points = grid(41, 41)
    wall, island = (points[:, 0] == 20) & (points[:, 1] < 30), (points == [8, 33]).all(axis=1)
    nodes, cells = build_mesh(points, ~(wall | island), NodeChoice(120), (41, 41))
    along_wall = np.column_stack([np.full(300, 20), np.linspace(0, 29, 300)])
    assert len(nodes) == 120
    assert not covered(points[nodes], cells, np.vstack([along_wall, [8, 33]])).any()


def test_a_coarser_mesh_keeps_the_hole_and_the_walls_of_a_given_mesh():
    points = grid(41, 21)
    cells = triangulate(points)
    cells = cells[np.abs(points[cells].mean(axis=1) - [12, 10]).max(axis=1) > 2]
    used = np.isin(np.arange(len(points)), cells)
    nodes, coarse = build_mesh(points, used, NodeChoice(100), source_cells=cells)
    assert not covered(points[nodes], coarse, grid(8, 8) / 2 + [10.25, 8.25]).any()
    assert simplices.volumes(points[nodes], coarse).sum() > 0.9 * (40 * 20 - 16)


@pytest.mark.parametrize("sizes", [(9,), (7, 6), (5, 4, 6)])
def test_a_regular_grid_is_filled_without_flat_cells_or_cracks(sizes):
    points = grid(*sizes)
    cells = triangulate(points)
    volumes = simplices.volumes(points, cells)
    np.testing.assert_allclose(volumes, volumes[0])
    assert volumes.sum() == pytest.approx(np.prod(np.array(sizes) - 1))
    faces = points[simplices.boundary_faces(cells)[0]].mean(axis=1)
    assert ((faces == 0) | (faces == np.array(sizes) - 1)).any(axis=1).all()


def test_a_stretched_grid_is_not_peeled_away():
    points = grid(10, 10) * [30, 1]
    assert len(triangulate(points)) == 2 * 9 * 9


def test_the_cells_are_delaunay_cells_and_only_slivers_are_peeled():
    points = np.random.default_rng(1).random((200, 2))
    cells = triangulate(points)
    ours, scipys = ({frozenset(c) for c in own} for own in (cells, Delaunay(points).simplices))
    assert ours < scipys
    assert simplices.volumes(points, cells).sum() > 0.9 * ConvexHull(points).volume
    exposed = simplices.neighbours(cells) < 0
    single = exposed & (exposed.sum(axis=1, keepdims=True) == 1)
    assert simplices.face_angles(points, cells)[single].min() >= 10


def test_large_coordinates_give_the_same_cells():
    points = grid(12, 9)
    np.testing.assert_array_equal(
        triangulate(points + np.array([4.8e5, 3.6e6])), triangulate(points)
    )


def test_vertices_go_by_polar_angle_whatever_their_order():
    points = np.array([[-1.0, 0], [1, 1], [1, -1]])
    for cell in ([0, 1, 2], [1, 0, 2], [2, 1, 0]):
        assert order_vertices(points, np.array([cell])).tolist() == [[2, 1, 0]]


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (grid(5, 1), "on a line"),
        (grid(3, 3, 1), "in a plane"),
        (grid(2, 1), "at least 3"),
        (np.vstack([grid(3, 3), [1, 1]]), "1 of the points repeat"),
    ],
)
def test_points_that_form_no_mesh_are_refused_with_the_cause(points, cause):
    with pytest.raises(UserError, match=cause):
        triangulate(points)


def test_farthest_points_are_as_far_apart_as_any_point_is_from_them():
    points = np.random.default_rng(0).random((3000, 2))
    chosen = points[SAMPLERS["farthest"](points, 200, np.random.default_rng(0))]
    assert KDTree(chosen).query(points)[0].max() <= 1.05 * pdist(chosen).min()


def test_farthest_points_spread_evenly_over_a_grid():
    points = grid(60, 30)
    chosen = points[SAMPLERS["farthest"](points, 700, np.random.default_rng(0))]
    assert abs((chosen[:, 0] < 30).mean() - 0.5) < 0.03


def test_each_medoid_has_the_least_summed_distance_in_its_cluster():
    points = np.random.default_rng(0).random((600, 2))
    medoids = SAMPLERS["kmedoids"](points, 30, np.random.default_rng(0))
    cluster = cdist(points, points[medoids]).argmin(axis=1)
    for index, medoid in enumerate(medoids):
        members = points[cluster == index]
        best = cdist(members, members).sum(axis=1).min()
        assert cdist(points[[medoid]], members).sum() == pytest.approx(best)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_seed_decides_the_sample(sampler):
    points = np.random.default_rng(0).random((500, 2))
    one, same, other = (SAMPLERS[sampler](points, 50, np.random.default_rng(s)) for s in (1, 1, 2))
    assert list(one) == list(same) != list(other)


@seeded
@given(st.integers(0, 999))
def test_hexahedra_wedges_and_pyramids_split_conformingly(seed):
    points = grid(4, 3, 3)
    corners = [
        (0, 0, 0),
        (1, 0, 0),
        (1, 1, 0),
        (0, 1, 0),
        (0, 0, 1),
        (1, 0, 1),
        (1, 1, 1),
        (0, 1, 1),
    ]
    cubes = ((grid(3, 2, 2)[:, None] + corners) @ [9, 3, 1]).astype(int)
    wedges = cubes[:2][:, [[0, 1, 2, 4, 5, 6], [0, 2, 3, 4, 6, 7]]].reshape(-1, 6)
    faces = [[0, 1, 2, 3], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]]
    pyramids = np.column_stack([cubes[-1][faces], np.full(6, len(points))])
    points = np.vstack([points, points[cubes[-1]].mean(axis=0)])
    # A rotation changes which vertex of each cell is the lowest.
    turned = points @ np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0]

    cells, parents = splitting.split(turned, [cubes[2:-1], wedges, pyramids])

    expected = [1] * 9 + [1 / 2] * 4 + [1 / 6] * 6
    np.testing.assert_allclose(np.bincount(parents, simplices.volumes(points, cells)), expected)
    outer = points[simplices.boundary_faces(cells)[0]].mean(axis=1)
    assert ((outer == 0) | (outer == [3, 2, 2])).any(axis=1).all()


def test_a_dart_is_split_along_its_inner_diagonal():
    points = np.array([[0.0, 0], [2, 1], [4, 0], [2, 3]])
    cells, _ = splitting.split(points, [np.array([[0, 1, 2, 3]])])
    assert simplices.volumes(points, cells).sum() == pytest.approx(4)


@pytest.mark.parametrize("count", [200, 400])
def test_the_demos_rim_has_no_notch(count):
    axis = np.linspace(-demo.WALL, demo.WALL, demo.GRID)
    points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    radius = np.linalg.norm(points, axis=1)
    water = (radius >= demo.ISLAND) & (radius <= demo.WALL)
    nodes, cells = build_mesh(points, water, NodeChoice(count), (demo.GRID, demo.GRID))
    rim = radius[nodes[np.unique(simplices.boundary_faces(cells)[0])]]
    assert len(nodes) == count
    assert np.minimum(rim - demo.ISLAND, demo.WALL - rim).max() < axis[1] - axis[0]
