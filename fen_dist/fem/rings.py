"""Which nodes lie near which, along the mesh."""

import numpy as np
from scipy import sparse


def adjacency(cells: np.ndarray, n_nodes: int) -> sparse.csr_array:
    """(node, node): one where two nodes share a cell."""
    n_vertices = cells.shape[1]
    pairs = cells.repeat(n_vertices, axis=1).ravel(), np.tile(cells, n_vertices).ravel()
    matrix = sparse.csr_array((np.ones(len(pairs[0])), pairs), shape=(n_nodes, n_nodes))
    matrix.data[:] = 1
    return matrix


def within_rings(
    neighbours: sparse.csr_array, nodes: np.ndarray, rings: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes that are at most `rings` edges from each of `nodes`, shaped (node, member).

    Short rows are padded with the node itself; the second array is false there.
    """
    reached = neighbours[nodes]
    for _ in range(rings - 1):
        reached = reached @ neighbours
    reached.sort_indices()
    counts = np.diff(reached.indptr)
    real = np.arange(counts.max()) < counts[:, None]
    members = nodes[:, None].repeat(counts.max(), axis=1)
    members[real] = reached.indices
    return members, real
