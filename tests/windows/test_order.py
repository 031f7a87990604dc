import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fen_dist.windows.order import share_out


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 10_000), max_size=40), st.integers(1, 9))
def test_each_window_has_one_owner_and_loads_differ_by_one_window_at_most(costs, workers):
    costs = np.array(costs, np.int64)
    shares = share_out(costs, workers)
    assert sorted(np.concatenate(shares)) == list(range(len(costs)))
    loads = [costs[share].sum() for share in shares]
    assert max(loads) - min(loads) <= costs.max(initial=0)


def test_a_large_mesh_gets_a_worker_to_itself():
    shares = share_out(np.array([100, 100, 300, 100]), 2)
    assert [list(share) for share in shares] == [[2], [0, 1, 3]]
