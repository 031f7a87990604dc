"""Time sampling, triangulating and trimming against SciPy's Delaunay on all the points.

python -m benchmarks.meshing [--points 1000000]
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial import Delaunay

from data_prep.meshing.build import build_mesh
from data_prep.records import NodeChoice


def scattered(count: int):
    return np.random.default_rng(0).random((count, 2)), np.ones(count, dtype=bool), None


def sea_with_islands(count: int):
    """A grid of which a fifth is land, with about `count` points at sea."""
    side = math.isqrt(int(count / 0.8))
    x, y = np.meshgrid(*[np.linspace(0, 1, side)] * 2)
    height = np.sin(23 * x) * np.sin(17 * y) + 0.3 * np.sin(91 * x + 57 * y)
    sea = height < np.quantile(height, 0.8)
    return np.column_stack([x.ravel(), y.ravel()]), sea.ravel(), sea.shape


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000)
    count = parser.parse_args().points
    for make in (scattered, sea_with_islands):
        whole, tenth = make(count), make(count // 10)
        small = seconds(partial(build_mesh, *tenth[:2], NodeChoice(count // 100), tenth[2]))
        large = seconds(partial(build_mesh, *whole[:2], NodeChoice(count // 10), whole[2]))
        plain = seconds(partial(Delaunay, whole[0][whole[1]]))
        print(
            f"{make.__name__}: {count // 10:,} of {count:,} points in {large:.2f} s, "
            f"{large / plain:.2f}x Delaunay on all ({plain:.2f} s), "
            f"{large / small:.1f}x a tenth of the job ({small:.2f} s)"
        )


if __name__ == "__main__":
    main()
