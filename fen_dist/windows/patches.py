"""Pieces of a large mesh, on which a model trains as on the whole.

The patches' cores share out the nodes, and only they are scored. Around each lies a halo, which
keeps the errors that begin at the cut away from the core.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from data_prep.records import Frames, Mesh, Trajectory, curve, volumes

CORE_WIDTH = 2 / 3
"""Of a patch's width."""
FEWEST_RINGS = 3
RESIDENT_NODES = 80_000
"""Patches are kept ready until they hold this many nodes."""
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False, kw_only=True)
class PatchMesh(Mesh):
    nodes: np.ndarray
    """(node,): their numbers in the whole mesh, rising."""
    core_weights: np.ndarray
    """(node,): zero in the halo."""
    cut: np.ndarray
    """(node,): true where the whole mesh has more cells at the node."""
    cell_volume: float
    """The mean over the whole mesh, which sets the unit of lengths."""

    @cached_property
    def weights(self) -> np.ndarray:
        return self.core_weights


class Patches:
    """Cuts patches of about `size` nodes. With `held`, values at the cut are prescribed."""

    def __init__(self, size: int, *, held: bool = False) -> None:
        self.size, self.held = size, held
        cut = partial(_patch, lru_cache(8)(_Cutter), size, held)
        self._patch = lru_cache(max(1, RESIDENT_NODES // size))(cut)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Patches, held=self.held), (self.size,)

    def count(self, mesh: Mesh) -> int:
        """Return the number of cores. A mesh that is no larger than a patch stays whole."""
        nodes, core = len(mesh.points), self.size * CORE_WIDTH ** (mesh.cells.shape[1] - 1)
        return 1 if nodes <= self.size else math.ceil(nodes / core)

    def cut(self, trajectory: Trajectory, place: float) -> Trajectory:
        """Return the trajectory on the patch that lies this share of the way through the cores."""
        if (count := self.count(trajectory.mesh)) == 1:
            return trajectory
        mesh = self._patch(trajectory.mesh, count, int(place * count))
        values, forcing = (_AtNodes(x, mesh.nodes) for x in (trajectory.values, trajectory.forcing))
        static = trajectory.static[mesh.nodes]
        return replace(trajectory, mesh=mesh, static=static, values=values, forcing=forcing)


def _patch(
    cutter: Callable[[Mesh, int], "_Cutter"],
    size: int,
    held: bool,
    mesh: Mesh,
    count: int,
    number: int,
) -> PatchMesh:
    patch = cutter(mesh, count).patch(number, size)
    return replace(patch, fixed=patch.fixed | patch.cut[:, None]) if held else patch


def spread_places(numbers: np.ndarray) -> np.ndarray:
    """Return a share for each number, such that any run of numbers is spread evenly over [0, 1)."""
    return np.asarray((0.5 + numbers * _GOLDEN) % 1)


class _Cutter:
    def __init__(self, mesh: Mesh, count: int) -> None:
        self.mesh, nodes = mesh, len(mesh.points)
        box = math.ceil(nodes / count)
        self.cores = np.split(curve.curve_order(mesh.points, box), range(box, nodes, box))
        self.count, self.cell_volume = count, float(volumes(*mesh.unrolled).mean())
        starts = np.arange(0, mesh.cells.size + 1, mesh.cells.shape[1])
        entries = np.ones(mesh.cells.size, bool), mesh.cells.ravel(), starts
        self.cells_at = sparse.csr_array(entries).T.tocsr()
        """(node, cell)"""

    def patch(self, number: int, size: int) -> PatchMesh:
        """Grow a core ring by ring, along the mesh, so that no halo reaches across land."""
        mesh = self.mesh
        nodes = ring = core = self.cores[number * len(self.cores) // self.count]
        found: list[np.ndarray] = []
        while len(ring) and (len(nodes) < size or len(found) < FEWEST_RINGS):
            found.append(self.cells_at[ring].indices)
            ring = np.setdiff1d(mesh.cells[found[-1]], nodes)
            nodes = np.union1d(nodes, ring)
        cells = np.searchsorted(nodes, mesh.cells[np.unique(np.concatenate(found))])
        starts = self.cells_at.indptr
        return PatchMesh(
            mesh.points[nodes],
            cells,
            *(x[nodes] for x in (mesh.fixed, mesh.node_mean, mesh.node_std)),
            period=mesh.period,
            nodes=nodes,
            core_weights=mesh.weights[nodes] * np.isin(nodes, core),
            cut=np.bincount(cells.ravel()) < starts[nodes + 1] - starts[nodes],
            cell_volume=self.cell_volume,
        )


@dataclass(frozen=True, eq=False)
class _AtNodes:
    whole: Frames
    """An array, or frames in a store: both can be indexed by nodes."""
    nodes: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.whole.shape[0], len(self.nodes), self.whole.shape[2]

    def __getitem__(self, frames: slice) -> np.ndarray:
        index: Any = frames, self.nodes
        return self.whole[index]
