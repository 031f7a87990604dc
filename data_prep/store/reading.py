"""Open a store for training. Values are read when they are sliced, through a bounded cache."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from cachetools import LRUCache, cachedmethod

from data_prep.assemble import splits
from data_prep.io.errors import require
from data_prep.io.formats import digest
from data_prep.io.urls import absolute
from data_prep.records import Axis, Domain, Level, Mesh, Schema, SourceNodes, Trajectory
from data_prep.store import arrays, keys
from data_prep.store.arrays import Array
from data_prep.store.manifest import read_manifest

CACHE_BYTES = 512_000_000


class ChunkCache(LRUCache[tuple[str, int], np.ndarray]):
    """The chunks that were used last. A copy in another process starts empty."""

    def __init__(self) -> None:
        super().__init__(CACHE_BYTES, getsizeof=lambda chunk: chunk.nbytes)
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return ChunkCache, ()


class StoredFrames:
    """An array (frame, node, feature) in a store."""

    def __init__(self, store: str, frames: int, cache: ChunkCache, path: str) -> None:
        self._array = array = Array.open(store, path)
        self._cache = cache
        self.shape = (frames, *array.shape[1:])
        self.dtype = np.dtype(array.metadata["data_type"])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, frames: slice) -> np.ndarray:
        start, stop, step = frames.indices(len(self))
        size = self._array.chunk
        parts = [
            self._chunk(first)[max(start - first, 0) : stop - first]
            for first in range(start - start % size, stop, size)
        ]
        return np.concatenate([np.empty((0, *self.shape[1:]), self.dtype), *parts])[::step]

    @cachedmethod(
        cache=lambda self: self._cache,
        key=lambda self, first: (self._array.path, first),
        lock=lambda self: self._cache.lock,
    )
    def _chunk(self, first: int) -> np.ndarray:
        return self._array.read(slice(first, first + self._array.chunk))


def open_level(store: str, name: str) -> Level:
    store = absolute(store).rstrip("/")
    manifest = read_manifest(store)
    require(
        name in manifest.levels,
        f"The store {store} has no level {name}, only {', '.join(manifest.levels)}.",
    )
    entries = manifest.trajectories
    first = {entry.nodes_key: index for index, entry in reversed(list(enumerate(entries)))}
    schema, cache = manifest.schema, ChunkCache()

    def read(index: int) -> Trajectory:
        entry, group = entries[index], level_group(name, index)
        mesh, count = meshes[entry.nodes_key], entry.frames
        nothing = np.empty((count, len(mesh.points), 0), manifest.dtype)
        stored = partial(StoredFrames, store, count, cache)
        return Trajectory(
            name=entry.name,
            mesh=mesh,
            times=arrays.read(store, f"{group}/time")[:count],
            splits=splits.ranges(entry.cuts),
            static=arrays.read(store, f"{group}/static") if schema.static else nothing[0],
            values=stored(f"{group}/state"),
            forcing=stored(f"{group}/forcing") if schema.forcing else nothing,
            observed=arrays.read(store, f"{group}/observed")[:count],
        )

    # On object storage, the time goes into waiting for many small reads.
    with ThreadPoolExecutor(1 if keys.is_local(store) else 16) as pool:
        groups = [level_group(name, index) for index in first.values()]
        meshes = dict(zip(first, pool.map(partial(read_mesh, store, schema), groups), strict=True))
        trajectories = list(pool.map(read, range(len(entries))))
    mesh = trajectories[0].mesh
    fingerprint = digest(manifest.identity, name, mesh.points, mesh.cells, mesh.fixed)
    return Level(store, name, fingerprint, manifest.schema, manifest.statistics, trajectories)


def level_group(name: str, index: int) -> str:
    return f"levels/{name}/{index}"


def source_values_path(index: int) -> str:
    return f"source/{index}/values"


def read_mesh(store: str, schema: Schema, group: str) -> Mesh:
    names = ("points", "cells", "fixed", "node_mean", "node_std", "source_node")
    return Mesh(*(arrays.read(store, f"{group}/{key}") for key in names), period=schema.period)


def read_source_nodes(store: str, key: str) -> SourceNodes:
    path = f"sites/{key}"
    saved = arrays.read_json(store, path)["attributes"]
    axes = tuple(
        Axis(a["name"], tuple(a["dims"]), arrays.read(store, f"{path}/axis_{i}"), a["units"])
        for i, a in enumerate(saved["axes"])
    )
    cells = arrays.read(store, f"{path}/cells") if saved["kind"] == "mesh" else None
    labels = saved["labels"] and tuple(saved["labels"])
    dims, mapping = tuple(saved["dims"]), saved.get("grid_mapping")
    domain = Domain(saved["kind"], dims, axes, saved["geographic"], cells, labels, mapping)
    return SourceNodes(domain, *(arrays.read(store, f"{path}/{x}") for x in ("usable", "fixed")))
