"""The order of training windows, and how a batch is shared out among workers and solves."""

import numpy as np

CELLS_IN_A_SOLVE = {"cpu": 8192, "cuda": 262_144}
PATCHES_AT_ONCE, STEPS_A_PATCH = 32, 8


def epoch_order(n_windows: int, per_epoch: int, seed: int, epoch: int) -> np.ndarray:
    """The windows of an epoch (from 0). Short epochs work through one shuffle before the next."""
    first, last = epoch * per_epoch, (epoch + 1) * per_epoch
    passes = range(first // n_windows, (last - 1) // n_windows + 1)
    order = np.concatenate(
        [np.random.default_rng([seed, n]).permutation(n_windows) for n in passes]
    )
    return order[first % n_windows :][:per_epoch]


def patch_numbers(step: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a step's patches from a few that change slowly, since each takes a step to set up."""
    return step // STEPS_A_PATCH + rng.integers(PATCHES_AT_ONCE, size=count)


def share_out(costs: np.ndarray, workers: int) -> list[np.ndarray]:
    """Give each worker its windows: the costliest first, each to whoever has the least so far."""
    loads, owners = np.zeros(workers), np.empty(len(costs), np.int64)
    for window in np.argsort(-costs, kind="stable"):
        owners[window] = loads.argmin()
        loads[owners[window]] += costs[window]
    return [np.flatnonzero(owners == worker) for worker in range(workers)]


def micro_batches(cells: np.ndarray, budget: int) -> list[list[int]]:
    """Group consecutive windows into solves of at most `budget` cells, or of one window."""
    groups: list[list[int]] = []
    load = 0
    for window, size in enumerate(cells):
        if not groups or load + size > budget:
            groups.append([])
            load = 0
        groups[-1].append(window)
        load += size
    return groups
