"""Values in a store. They are read when they are sliced, through a bounded cache."""

import math
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from cachetools import LRUCache

from data_prep.store.arrays import Array, Position

CACHE_BYTES = 256_000_000


class ChunkCache(LRUCache[tuple[str, Position], np.ndarray]):
    """The chunks that were used last. A copy in another process starts empty."""

    def __init__(self) -> None:
        super().__init__(CACHE_BYTES, getsizeof=lambda chunk: chunk.nbytes)
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return ChunkCache, ()

    def read(self, array: Array, positions: list[Position]) -> Iterator[np.ndarray]:
        with self.lock:
            found = [self.get((array.path, position)) for position in positions]
        missing = [x for x, chunk in zip(positions, found, strict=True) if chunk is None]
        fetched = array.read_chunks(missing)
        for position, chunk in zip(positions, found, strict=True):
            if chunk is None:
                chunk = next(fetched)
                with self.lock, suppress(ValueError):  # It is larger than the whole cache.
                    self[array.path, position] = chunk
            yield chunk


class StoredFrames:
    """Frames that are rows of one or more arrays, each (row, node, feature) or the like.

    `frames[10:20, nodes]`, with rising node numbers, reads only the chunks that hold those nodes.
    """

    def __init__(self, parts: list[tuple[Array, slice]], cache: ChunkCache) -> None:
        self._parts, self._cache = parts, cache
        self.shape = (sum(rows.stop - rows.start for _, rows in parts), *parts[0][0].shape[1:])
        self.dtype = parts[0][0].dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice | tuple[slice, np.ndarray]) -> np.ndarray:
        frames, nodes = index if isinstance(index, tuple) else (index, None)
        start, stop, step = frames.indices(len(self))
        count = self.shape[1] if nodes is None else len(nodes)
        values, first = np.empty((max(stop - start, 0), count, self.shape[2]), self.dtype), 0
        for array, rows in self._parts:
            low, high = max(start, first), min(stop, first + rows.stop - rows.start)
            if low < high:
                wanted = values[low - start : high - start]
                self._fill(wanted, array, rows.start + low - first, nodes)
            first += rows.stop - rows.start
        return values[::step]

    def _fill(self, values: np.ndarray, array: Array, first: int, nodes: np.ndarray | None) -> None:
        """Read the array's rows from `first` on into `values`."""
        length, width, _ = array.chunk_shape
        columns = {number: x for number, *x in _columns(array.shape[1], width, nodes)}
        rows = range(first // length, (first + len(values) - 1) // length + 1)
        positions: list[Position] = [(row, column, 0) for row in rows for column in columns]
        # A window of a whole large mesh is gone from the cache before the next, and its solve
        # needs the memory.
        size = len(positions) * math.prod(array.chunk_shape) * self.dtype.itemsize
        floods = len(columns) > 1 and size > self._cache.maxsize / 8
        if floods:
            with self._cache.lock:
                self._cache.clear()

        found = array.read_chunks(positions) if floods else self._cache.read(array, positions)
        for (row, column, _), chunk in zip(positions, found, strict=True):
            (places, own), offset = columns[column], first - row * length
            part = chunk[max(offset, 0) : offset + len(values)]
            part = part[:, own] if isinstance(own, slice) else part.take(own, axis=1)
            values[max(-offset, 0) : max(-offset, 0) + len(part), places] = part


def _columns(count: int, width: int, nodes: np.ndarray | None) -> Iterator[tuple[int, slice, Any]]:
    """Yield each column of chunks, its nodes' places among those wanted, and theirs in it."""
    if nodes is None:
        for column, first in enumerate(range(0, count, width)):
            yield column, slice(first, first + width), slice(min(width, count - first))
        return
    for column, first, size in zip(
        *np.unique(nodes // width, return_index=True, return_counts=True), strict=True
    ):
        places = slice(first, first + size)
        yield int(column), places, nodes[places] % width
