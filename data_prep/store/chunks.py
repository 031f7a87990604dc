"""The bytes of one chunk, as Zarr's codecs `bytes`, `blosc` and `crc32c` define them.

A call into Zarr costs about a millisecond, whatever its size: several times what a patch's chunk or
a small mesh's array takes to decode. Tests read and write each way against Zarr itself.
"""

import json
from functools import cache
from typing import Any

import google_crc32c
import numcodecs
import numpy as np

# LZ4 after a byte shuffle is several times faster than Zarr's default, Zstandard.
_BLOSC = numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE)
TEXT = "string"
"""Zarr's name for the type."""


def encode(values: np.ndarray) -> bytes:
    codec = numcodecs.VLenUTF8() if values.dtype == object else _BLOSC
    content = bytes(codec.encode(np.ascontiguousarray(values)))
    return content + google_crc32c.value(content).to_bytes(4, "little")


def decode(content: bytes, data_type: str, shape: tuple[int, ...]) -> np.ndarray:
    content, checksum = content[:-4], content[-4:]
    if google_crc32c.value(content).to_bytes(4, "little") != checksum:
        raise ValueError("a chunk does not match its checksum")
    if data_type == TEXT:
        return np.asarray(numcodecs.VLenUTF8().decode(content)).reshape(shape)
    return np.frombuffer(_BLOSC.decode(content), data_type).reshape(shape)


@cache
def metadata_for(data_type: str) -> dict[str, Any]:
    """Return Zarr's description of an array of such chunks. Its shapes are still to be set."""
    import zarr
    from zarr.codecs import BloscCodec, Crc32cCodec

    dtype: Any = str if data_type == TEXT else data_type
    packing = BloscCodec(cname=_BLOSC.cname, clevel=_BLOSC.clevel, shuffle="shuffle")
    written: dict[str, Any] = {}
    zarr.create_array(
        zarr.storage.MemoryStore(written),
        shape=(1,),
        dtype=dtype,
        fill_value=np.nan if np.dtype(dtype).kind == "f" else None,
        compressors=[Crc32cCodec()] if data_type == TEXT else [packing, Crc32cCodec()],
    )
    return dict(json.loads(written["zarr.json"].to_bytes()))
