"""Many trajectories on the same nodes."""

import numpy as np
import pytest
import xarray as xr
import zarr

from data_prep import describe
from data_prep.io.errors import UserError
from data_prep.store import StoredSources, arrays, layout
from tests.data_prep.samples import assert_same, build, contents, saved


def runs(count, frames=5):
    """Each has its own `depth`. Every third has an island."""
    values = np.random.default_rng(0).normal(size=(500, 9, 4, 5))[:count, :frames]
    values[::3, :, 0, 0] = np.nan
    dims, coordinates = ("run", "time", "y", "x"), {"y": np.arange(4.0), "x": np.arange(5.0)}
    fields = {
        "u": (dims, values),
        "rain": (dims, values**2),
        "depth": ("run", np.arange(count) + 0.5),
    }
    return xr.Dataset(fields, {"time": np.arange(frames), **coordinates})


def both_ways(raw, folder, monkeypatch, **settings):
    """Return the level in bundles, having checked it against one with a group a trajectory."""
    settings |= {"inputs": ["rain", "depth"], "trajectories": "run", "append": True}
    level = build(raw, folder / "bundled.zarr", **settings)
    with monkeypatch.context() as patch:
        patch.setattr(layout, "MOST_UNBUNDLED", 10**6)
        plain = build(raw, folder / "plain.zarr", **settings)
    assert_same(level, plain)
    sources = [StoredSources(x) for x in (level, plain)]
    for index, (ours, theirs) in enumerate(
        zip(level.trajectories, plain.trajectories, strict=True)
    ):
        np.testing.assert_array_equal(ours.static, theirs.static)
        np.testing.assert_array_equal(ours.forcing[1:], theirs.forcing[1:])
        np.testing.assert_allclose(ours.mesh.node_std, theirs.mesh.node_std, rtol=1e-12)
        np.testing.assert_array_equal(*(x.values(index, slice(2, 8)) for x in sources))
    assert level.fingerprint == plain.fingerprint and "match their checksums" in describe(
        level.store
    )
    return level


@pytest.fixture(autouse=True)
def few_and_small(monkeypatch):
    monkeypatch.setattr(layout, "MOST_UNBUNDLED", 4)


def test_bundles_hold_what_own_groups_would_through_levels_and_appends(tmp_path, monkeypatch):
    monkeypatch.setattr("data_prep.convert.source_values._CHUNK_BYTES", 3000)
    raw = saved(runs(8), tmp_path / "a.nc")
    level = both_ways(raw, tmp_path, monkeypatch)
    assert len({trajectory.mesh for trajectory in level.trajectories}) == 2
    saved(runs(11, frames=9), raw)
    assert len(both_ways(raw, tmp_path, monkeypatch).trajectories) == 11
    assert both_ways(raw, tmp_path, monkeypatch, nodes=12).trajectories[4].values.shape == (
        9,
        12,
        1,
    )

    corrected = runs(11, frames=9)
    corrected.u[5, [3, 7]] += 1
    saved(corrected, raw)
    with pytest.raises(UserError, match="no longer agrees"):
        both_ways(raw, tmp_path, monkeypatch)
    values = both_ways(raw, tmp_path, monkeypatch, revise=True).trajectories[5].values[:]
    np.testing.assert_allclose(values.sum(axis=(1, 2)), corrected.u[5].sum(["y", "x"]))


def test_files_do_not_grow_with_the_number_of_trajectories(tmp_path):
    for count in (10, 200):
        build(
            saved(runs(count), tmp_path / f"{count}.nc"),
            tmp_path / f"{count}.zarr",
            trajectories="run",
        )
    assert len(contents(tmp_path / "200.zarr")) <= len(contents(tmp_path / "10.zarr")) + 4


def test_xarray_opens_the_first_trajectory_and_a_bundle(tmp_path):
    store, data = tmp_path / "a.zarr", runs(8).fillna(0)
    build(saved(data, tmp_path / "a.nc"), store, trajectories="run", inputs=["depth"])
    first, bundle = (
        xr.open_zarr(store, group=f"levels/all/{name}", consolidated=False).load()
        for name in ("0", "bundle-0")
    )
    expected = data.u.sel(x=first.node_x, y=first.node_y)
    np.testing.assert_array_equal(first.state.sel(feature="u"), expected[0])
    member = bundle.member.values.tolist().index("6")
    own = bundle.isel(time=bundle.member_index == member, member=member)
    np.testing.assert_array_equal(own.state.sel(feature="u"), expected[6])
    assert (
        (own.static == 6.5).all()
        and (own.split == 1).all()
        and own.time.equals(own.time.sortby("time"))
    )


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int8", "bool", "U4"])
def test_zarr_and_the_store_read_each_others_chunks(tmp_path, dtype):
    values = np.random.default_rng(0).integers(3, size=(5000, 2)).astype(dtype)
    arrays.write(str(tmp_path), "a", values, ("time", "node"))
    theirs = zarr.open_array(tmp_path / "a", mode="r+")
    assert theirs.nchunks == 2 and theirs[:].tolist() == values.tolist()
    theirs[:] = values[::-1]
    assert arrays.read(str(tmp_path), "a").tolist() == values[::-1].tolist()
