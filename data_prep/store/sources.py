"""A level's data at all source nodes, on the mesh or not."""

from functools import lru_cache, partial

import numpy as np

from data_prep.records import Level, SourceNodes
from data_prep.records.held_out import held_out
from data_prep.store import layout
from data_prep.store.arrays import Array
from data_prep.store.frames import ChunkCache, StoredFrames
from data_prep.store.manifest import read_manifest
from data_prep.store.reading import read_source_nodes, source_values_path


class StoredSources:
    """Each method takes a trajectory's number."""

    def __init__(self, level: Level) -> None:
        self._level, self._manifest, self._chunks = level, read_manifest(level.store), ChunkCache()
        self._nodes = lru_cache(8)(partial(read_source_nodes, level.store))
        self._arrays = lru_cache(8)(partial(Array.open, level.store))
        groups = layout.source_groups(self._manifest.trajectories)
        self._segments = layout.by_trajectory(list(groups.values()))

    def nodes(self, index: int) -> SourceNodes:
        return self._nodes(self._manifest.trajectories[index].nodes_key)

    def count(self, index: int) -> int:
        """Return the number of nodes that could be in a mesh."""
        return self._manifest.trajectories[index].usable

    def held_out(self, index: int) -> np.ndarray:
        return held_out(self.nodes(index), self._manifest.levels[self._level.name])

    def values(self, index: int, frames: slice) -> np.ndarray:
        """Return (frame, node, variable)."""
        parts = [
            (self._arrays(source_values_path(group)), segment.rows)
            for group, _, segment in self._segments[index]
        ]
        stored = StoredFrames(parts, self._chunks)
        return stored[frames][:, : len(self._level.schema.variables)].swapaxes(1, 2)
