"""One mesh from the parts that the processes of a parallel run wrote."""

from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from data_prep.records import Domain, sphere, volumes
from data_prep.records.locating import CellLocator

_PROBES = 200


def are_partitions(domains: list[Domain]) -> bool:
    """Whether the meshes lie side by side: the first touches another, and none hides it."""
    if len(domains) < 2 or any(
        x.cells is None or len(x.axes) != len(domains[0].axes) for x in domains
    ):
        return False
    first, *others = {domain.key: domain for domain in domains}.values()
    points, touches = first.coordinates, False
    centres = points[first.cells].mean(axis=1)
    probes = centres[:: len(centres) // _PROBES + 1]
    for other in others:
        theirs = other.coordinates
        touches = touches or bool((KDTree(theirs).query(points)[0] == 0).any())
        # Partitions overlap only in their ghost cells; separate runs in one region overlap widely.
        inside = CellLocator(theirs, np.asarray(other.cells), slack=1e-9).pairs(probes)[0]
        if len(np.unique(inside)) > 0.6 * len(probes):
            return False
    return touches


def join(domains: list[Domain]) -> Domain:
    """Return the whole mesh, with each shared node and each ghost cell once."""
    starts = np.cumsum([0] + [domain.size for domain in domains])
    points, same = np.unique(
        np.concatenate([x.coordinates for x in domains]) + 0.0, axis=0, return_inverse=True
    )
    cells = [
        same.ravel()[np.asarray(x.cells) + start] for x, start in zip(domains, starts, strict=False)
    ]
    return domains[0].with_points(points, np.unique(np.sort(np.concatenate(cells)), axis=0), None)


def node_weights(part: Domain, whole: Domain, targets: np.ndarray) -> np.ndarray:
    """Return how much a partition counts at each of its nodes, by the cells that it has there.

    Where it has all of a node's cells, it outweighs those that have only some.
    """
    share = _volume_at_nodes(part) / _volume_at_nodes(whole)[targets]
    return np.where(share > 1 - 1e-9, 1e12, share)


@lru_cache(maxsize=2)
def _volume_at_nodes(domain: Domain) -> np.ndarray:
    cells = np.asarray(domain.cells)
    points = sphere.from_degrees(domain.coordinates) if domain.geographic else domain.coordinates
    return np.bincount(cells.ravel(), volumes(points, cells).repeat(cells.shape[1]), domain.size)
