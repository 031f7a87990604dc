"""Zarr arrays in which a lost or corrupt chunk is an error, and which appear only when whole."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from data_prep.io.errors import UserError
from data_prep.store import chunks, keys

_LONGEST_CHUNKS = {"time": 4096}

Position = tuple[int, ...]
"""A chunk's number along each dimension."""


@contextmanager
def _checked(store: str, path: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, ValueError, RuntimeError, KeyError, TypeError) as error:
        raise UserError(
            f"The store {store} is damaged at {path}: {str(error).partition('. ')[0]}. "
            "Restore it from a copy, or delete it and prepare it again."
        ) from error


def read_json(store: str, path: str) -> dict[str, Any]:
    with _checked(store, path):
        content = keys.read(store, f"{path}/zarr.json")
        if content is None:
            raise FileNotFoundError("its zarr.json is missing")
        return dict(json.loads(content))


def write_group(store: str, path: str, attributes: dict[str, Any] | None = None) -> None:
    content = {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}
    keys.write(store, f"{path}/zarr.json".lstrip("/"), json.dumps(content).encode())


@dataclass(frozen=True)
class Array:
    """An array's place and metadata. Chunks can be written before `publish` makes it visible."""

    store: str
    path: str
    metadata: dict[str, Any] = field(repr=False)

    @classmethod
    def open(cls, store: str, path: str) -> "Array":
        return cls(store, path, read_json(store, path))

    @classmethod
    def plan(
        cls,
        store: str,
        path: str,
        sizes: dict[str, int],
        dtype: Any,
        chunk_sizes: dict[str, int] = _LONGEST_CHUNKS,
        attributes: dict[str, Any] | None = None,
    ) -> "Array":
        """Describe a new array. A chunk spans all of each dimension that `chunk_sizes` lacks."""
        chunk_shape = [chunk_sizes.get(dim, max(size, 1)) for dim, size in sizes.items()]
        metadata = chunks.metadata_for(chunks.TEXT if dtype is str else np.dtype(dtype).name) | {
            "shape": list(sizes.values()),
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
            "dimension_names": list(sizes),
            "attributes": attributes or {},
        }
        return cls(store, path, metadata)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.metadata["shape"])

    @cached_property
    def chunk_shape(self) -> tuple[int, ...]:
        return tuple(self.metadata["chunk_grid"]["configuration"]["chunk_shape"])

    @cached_property
    def dtype(self) -> np.dtype:
        name = self.metadata["data_type"]
        return np.dtype(object if name == chunks.TEXT else name)

    def positions(self, shape: tuple[int, ...] | None = None) -> list[Position]:
        """Return those of the chunks that cover `shape`, by default the whole array."""
        sizes = zip(shape or self.shape, self.chunk_shape, strict=True)
        return list(product(*(range(-(-size // chunk)) for size, chunk in sizes)))

    def read_chunks(self, positions: list[Position]) -> Iterator[np.ndarray]:
        """Zarr takes a missing chunk for the fill value. We write all, so none may be missing."""
        names = [self._key(position) for position in positions]
        # They are decoded in this thread, since glibc keeps freed memory apart for each thread.
        contents = keys.in_parallel(self.store, partial(keys.read, self.store), names)
        for name, content in zip(names, contents, strict=True):
            with _checked(self.store, self.path):
                if content is None:
                    raise FileNotFoundError(f"{name} is missing")
                chunk = chunks.decode(content, self.metadata["data_type"], self.chunk_shape)
            yield chunk

    def read_chunk(self, position: Position) -> np.ndarray:
        return next(self.read_chunks([position]))

    def read(self) -> np.ndarray:
        values, positions = np.empty(self.shape, self.dtype), self.positions()
        for position, chunk in zip(positions, self.read_chunks(positions), strict=True):
            part = values[self._index(position)]
            part[...] = chunk[tuple(map(slice, part.shape))]
        return values

    def write(self, values: np.ndarray, first: int = 0) -> None:
        """Write whole chunks, from the one that begins at `first` along the first dimension."""

        def write_chunk(position: Position) -> None:
            chunk = part = values[self._index(position)].astype(self.dtype, copy=False)
            if part.shape != self.chunk_shape:
                fill = {"f": np.nan, "O": ""}.get(self.dtype.kind, 0)
                chunk = np.full(self.chunk_shape, fill, self.dtype)
                chunk[tuple(map(slice, part.shape))] = part
            if first:
                position = (position[0] + first // self.chunk_shape[0], *position[1:])
            keys.write(self.store, self._key(position), chunks.encode(chunk))

        list(keys.in_parallel(self.store, write_chunk, self.positions(values.shape)))

    def publish(self) -> None:
        keys.write(self.store, f"{self.path}/zarr.json", json.dumps(self.metadata).encode())

    def _key(self, position: Position) -> str:
        return "/".join([self.path, "c", *map(str, position)])

    def _index(self, position: Position) -> Any:
        places = zip(position, self.chunk_shape, strict=True)
        return *(slice(number * size, (number + 1) * size) for number, size in places), ...


def read(store: str, path: str) -> np.ndarray:
    return Array.open(store, path).read()


def write(store: str, path: str, values: Any, dims: tuple[str, ...], **attributes: Any) -> None:
    """Write and publish a whole array."""
    values = np.asarray(values)
    dtype = str if values.dtype.kind == "U" else values.dtype.newbyteorder("=")
    sizes = dict(zip(dims, values.shape, strict=True))
    members = frames_a_chunk(values[:1].nbytes, 2**24, len(values)) if "member" in dims else 1
    array = Array.plan(
        store, path, sizes, dtype, {**_LONGEST_CHUNKS, "member": members}, attributes
    )
    array.write(values)
    array.publish()


def frames_a_chunk(frame_bytes: int, chunk_bytes: int, most: int) -> int:
    """Return a power of two, so that chunks of different arrays nest."""
    return 1 << (max(min(chunk_bytes // max(frame_bytes, 1), most), 1).bit_length() - 1)
