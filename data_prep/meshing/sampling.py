"""Seeded ways to choose `count` of the points. Each returns their indices."""

import math
from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

_MEDOID_ROUNDS = 30
_MEDOID_CANDIDATES = 8


def farthest(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Take, again and again, the point farthest from all that are taken.

    A new point changes the distances only within its own distance from the others, so the whole
    costs n log n. Random weights of a few percent break ties: on a grid, ties taken in order
    would refine one end of the domain before the other.
    """
    total = len(points)
    by_place = KDTree(points, leafsize=64).indices
    points = points[by_place]
    tree = KDTree(points, leafsize=32)
    side = math.isqrt(total) + 1
    squared = np.full(side * side, -1.0)
    blocks = squared.reshape(side, side)
    chosen = [int(rng.integers(total))]
    weight = rng.uniform(1, 1.1, total)
    squared[:total] = weight * ((points - points[chosen[0]]) ** 2).sum(axis=1)
    bound = blocks.max(axis=1)  # distances only shrink, so a stale maximum is an upper bound
    while len(chosen) < count:
        block = bound.argmax()
        point = block * side + blocks[block].argmax()
        if squared[point] < bound[block]:
            bound[block] = squared[point]
            continue
        chosen.append(int(point))
        near = np.array(tree.query_ball_point(points[point], math.sqrt(squared[point])))
        offsets = points.take(near, axis=0) - points[point]
        reached = weight[near] * np.einsum("ij,ij->i", offsets, offsets)
        squared[near] = np.minimum(squared[near], reached)
    return by_place[chosen]


def kmedoids(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Move each node to the medoid of the points nearest to it, until none moves.

    The medoid is sought among the few members nearest to the cluster's mean, so no distance
    matrix is needed.
    """
    medoids = farthest(points, count, rng)
    for _ in range(_MEDOID_ROUNDS):
        distance, cluster = KDTree(points[medoids]).query(points)
        cost, size = np.bincount(cluster, distance), np.bincount(cluster)
        mean = np.column_stack([np.bincount(cluster, axis) / size for axis in points.T])
        members = np.lexsort([np.linalg.norm(points - mean[cluster], axis=1), cluster])
        best = medoids
        for rank in range(_MEDOID_CANDIDATES):
            candidate = members[np.cumsum(size) - size + np.minimum(rank, size - 1)]
            distance = np.linalg.norm(points - points[candidate][cluster], axis=1)
            new_cost = np.bincount(cluster, distance)
            better = new_cost < cost * (1 - 1e-9)
            best, cost = np.where(better, candidate, best), np.where(better, new_cost, cost)
        if np.array_equal(best, medoids):
            break
        medoids = best
    return medoids


def random(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(points), count, replace=False)


def evenly_dense(areas: np.ndarray, least: int, rng: np.random.Generator) -> np.ndarray:
    """Thin points where they crowd, as a grid's do at the poles; but keep at `least` so many."""
    waits = rng.uniform(1e-9, 1, len(areas)) * areas.max() / areas.clip(1e-12 * areas.max())
    return np.sort(np.argsort(waits)[: max(least, np.count_nonzero(waits <= 1))])


SAMPLERS: dict[str, Callable[[np.ndarray, int, np.random.Generator], np.ndarray]] = {
    "farthest": farthest,
    "kmedoids": kmedoids,
    "random": random,
}
