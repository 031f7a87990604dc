import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fen_dist.fem.rings import adjacency
from fen_dist.windows.fill import fill_frames, interpolate

NAN = np.nan
TWO_SEAS = adjacency(np.array([[0, 1], [1, 2], [3, 4]]), 5)


def fill(frames, mean=(0, 0, 0, 0, 0)):
    frames, mean = np.array(frames, float)[..., None], np.array(mean, float)[:, None]
    return fill_frames(frames, mean, TWO_SEAS)[..., 0]


def test_a_missing_node_takes_its_neighbours_departure_from_their_means():
    assert fill([[1, NAN, 3, 0, 0]], mean=[0, 10, 0, 0, 0])[0, 1] == 12


def test_a_lasting_pattern_is_kept_when_one_node_has_reported():
    filled = fill([[0, 10, 20, 0, 0], [1, 11, 21, 1, 1], [3, NAN, NAN, 3, 3]])
    np.testing.assert_allclose(filled[2], [3, 13, 23, 3, 3])


def test_a_pattern_that_flips_with_each_frame_is_not_kept():
    assert fill([[5, -5, 5, 0, 0], [-5, 5, -5, 0, 0], [1, NAN, 1, 0, 0]])[2, 1] == 1


def test_values_do_not_cross_to_another_sea_but_come_from_the_past():
    filled = fill([[0, 0, 0, 5, 7], [1, 1, 1, NAN, NAN]])
    assert filled[1].tolist() == [1, 1, 1, 5, 7]


def test_with_nothing_to_go_on_a_node_has_its_mean():
    assert fill([[NAN] * 5], mean=[1, 2, 3, 4, 5])[0].tolist() == [1, 2, 3, 4, 5]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 10**6), st.floats(0, 1))
def test_filling_keeps_observations_and_ignores_later_frames(seed, share):
    rng = np.random.default_rng(seed)
    frames = np.where(rng.random((6, 5)) < share, NAN, rng.normal(size=(6, 5)))
    filled = fill(frames)
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(filled[~np.isnan(frames)], frames[~np.isnan(frames)])
    np.testing.assert_array_equal(fill(frames[:3]), filled[:3])


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 10**6))
def test_gaps_in_time_are_bridged_as_numpy_does(seed):
    rng = np.random.default_rng(seed)
    times, values = np.sort(rng.random(7)), rng.normal(size=(7, 4))
    values[1:][rng.random((6, 4)) < 0.5] = NAN
    values[:, 0] = values[::-1, 0]
    at = np.concatenate([times, rng.uniform(-0.2, 1.2, 9)])
    for ours, column in zip(interpolate(times, values, at).T, values.T, strict=True):
        known = ~np.isnan(column)
        np.testing.assert_allclose(ours, np.interp(at, times[known], column[known]))
