"""Zarr arrays in which a lost or corrupt chunk is an error, and which appear only when whole."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import FsspecStore, LocalStore, MemoryStore, StorePath, WrapperStore

from data_prep.io.errors import UserError
from data_prep.store import keys

_TIME_CHUNK = 4096


class _Strict(WrapperStore[Store]):
    """Zarr reads a missing chunk as the fill value. We write every chunk, so none may be."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        found = await super().get(key, prototype, byte_range)
        if found is None:
            raise FileNotFoundError(f"{key} is missing")
        return found


def _store(store: str) -> Store:
    return LocalStore(store) if keys.is_local(store) else FsspecStore.from_url(store)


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
        frames_a_chunk: int = _TIME_CHUNK,
        attributes: dict[str, Any] | None = None,
    ) -> "Array":
        """Describe a new array. It is chunked along time only, in a way that lets it grow."""
        # LZ4 after a byte shuffle is several times faster than Zarr's default, Zstandard.
        packing = [] if dtype is str else [BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")]
        kept: dict[str, Any] = {}
        zarr.create_array(
            MemoryStore(kept),
            shape=tuple(sizes.values()),
            chunks=tuple(frames_a_chunk if d == "time" else max(n, 1) for d, n in sizes.items()),
            dtype=dtype,
            fill_value=np.nan if np.dtype(dtype).kind == "f" else None,
            compressors=[*packing, Crc32cCodec()],
            dimension_names=tuple(sizes),
            attributes=attributes,
        )
        return cls(store, path, json.loads(kept["zarr.json"].to_bytes()))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.metadata["shape"])

    @property
    def chunk(self) -> int:
        """The length of a chunk along the first dimension."""
        return int(self.metadata["chunk_grid"]["configuration"]["chunk_shape"][0])

    def read(self, index: Any = ...) -> np.ndarray:
        with _checked(self.store, self.path):
            return np.asarray(self._bound(_Strict(_store(self.store)))[index])

    def write(self, values: np.ndarray, index: Any = ...) -> None:
        self._bound(_store(self.store))[index] = values

    def publish(self) -> None:
        keys.write(self.store, f"{self.path}/zarr.json", json.dumps(self.metadata).encode())

    def _bound(self, store: Store) -> zarr.Array:
        config: Any = {"write_empty_chunks": True}
        metadata: Any = self.metadata
        return zarr.Array(zarr.AsyncArray(metadata, StorePath(store, self.path), config))


def read(store: str, path: str) -> np.ndarray:
    return Array.open(store, path).read()


def write(store: str, path: str, values: Any, dims: tuple[str, ...], **attributes: Any) -> None:
    """Write and publish a whole array."""
    values = np.asarray(values)
    dtype = str if values.dtype.kind == "U" else values.dtype.newbyteorder("=")
    sizes = dict(zip(dims, values.shape, strict=True))
    array = Array.plan(store, path, sizes, dtype, attributes=attributes)
    array.write(values)
    array.publish()


def frames_a_chunk(frame_bytes: int, chunk_bytes: int, most: int) -> int:
    """Return a power of two, so that chunks of different arrays nest."""
    return 1 << (max(min(chunk_bytes // max(frame_bytes, 1), most), 1).bit_length() - 1)
