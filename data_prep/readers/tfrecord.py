"""MeshGraphNets' TFRecord files, such as CylinderFlow, without TensorFlow."""

import json
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, message_factory

from data_prep.io import limits
from data_prep.io.errors import reading, require
from data_prep.readers import splitting
from data_prep.readers.piece import Field, Piece, Workers, components, is_precise
from data_prep.records import Domain
from data_prep.settings import DataSettings

_RECORDS_A_TASK = 8
# The part of `tf.Example` that holds bytes. A field is its name, message type and repetition.
_MESSAGES: dict[str, list[tuple[str, str | None, bool]]] = {
    "BytesList": [("value", None, True)],
    "Feature": [("bytes_list", "BytesList", False)],
    "Entry": [("key", None, False), ("value", "Feature", False)],
    "Features": [("feature", "Entry", True)],
    "Example": [("features", "Features", False)],
}


def scan(paths: list[str], settings: DataSettings, workers: Workers) -> list[Piece]:
    records = [record for path in paths for record in _records(path, settings)]
    batches = [records[n : n + _RECORDS_A_TASK] for n in range(0, len(records), _RECORDS_A_TASK)]
    return [piece for found in workers.map(_describe, batches, "Reading meshes") for piece in found]


@dataclass(frozen=True)
class _Record:
    path: str
    number: int
    offset: int
    features: dict[str, Any]
    step: float

    def read(self) -> dict[str, np.ndarray]:
        with reading(self.path), Path(self.path).open("rb") as file:
            file.seek(self.offset)
            return _decode(_read_record(file, Path(self.path).stat().st_size), self.features)


def _records(path: str, settings: DataSettings) -> Iterator[_Record]:
    """Skip from one record's length to the next."""
    meta_path = Path(path).with_name("meta.json")
    require(meta_path.is_file(), f"{path} needs the data set's meta.json beside it.")
    with reading(str(meta_path)):
        meta = json.loads(meta_path.read_bytes())
        features = meta["features"]
    step, size, number = float(settings.dt or meta.get("dt") or 1), Path(path).stat().st_size, 0
    with reading(path), Path(path).open("rb") as file:
        while (offset := file.tell()) < size:
            yield _Record(path, number, offset, features, step)
            file.seek(_read_length(file, size) + 4, os.SEEK_CUR)
            number += 1


def _describe(records: list[_Record]) -> list[Piece]:
    pieces = []
    for record in records:
        with reading(record.path):
            pieces.append(_piece(record))
    return pieces


def _piece(record: _Record) -> Piece:
    path, arrays = record.path, record.read()
    points, cells = arrays.pop("mesh_pos"), arrays.pop("cells")
    require(
        len(points) == 1 and cells.shape[-1] > points.shape[-1],
        f"{path} holds a moving mesh or a surface, which are not supported.",
    )
    if cells.min() < 0 or cells.max() >= points.shape[1]:
        raise ValueError(f"record {record.number} has cells with nodes that it lacks")
    domain = Domain.of_points(points[0], cells=splitting.split(points[0], [cells[0]])[0])
    fields: dict[str, Field] = {}
    for name, values in arrays.items():
        timed = record.features[name]["type"] == "dynamic"
        precise = values.dtype.kind == "f" and is_precise(values.dtype)
        fields |= components(name, values.shape[-1], Field(timed=timed, precise=precise))
    frames = max(len(values) for values in arrays.values())
    return Piece(
        path, domain, fields, partial(_load, record), frames, np.arange(frames) * record.step,
        time_units="s", member=f"{Path(path).stem}/{record.number}",
    )  # fmt: skip


def _load(record: _Record, names: list[str], frames: np.ndarray) -> list[np.ndarray]:
    arrays = record.read()
    columns = {
        key: values[..., index]
        for name, values in arrays.items()
        for index, key in enumerate(components(name, values.shape[-1], Field()))
    }
    return [x if len(x) in (1, len(frames)) else x[frames] for x in map(columns.__getitem__, names)]


def _read_length(file: BinaryIO, size: int) -> int:
    where = f"the record at byte {file.tell():,}"
    (length,) = struct.unpack("<Q", _read_checked(file, 8, size, where))
    limits.check(length, limits.MAX_RECORD_BYTES, f"bytes in {where} of {file.name}", "Split it.")
    return int(length)


def _read_record(file: BinaryIO, size: int) -> bytes:
    where = f"the record at byte {file.tell():,}"
    return _read_checked(file, _read_length(file, size), size, where)


def _read_checked(file: BinaryIO, length: int, size: int, where: str) -> bytes:
    """Read bytes that are followed by their masked CRC32C."""
    if file.tell() + length + 4 > size:
        raise EOFError(f"{where} is truncated")
    content = file.read(length)
    crc = google_crc32c.value(content)
    if struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF) != file.read(4):
        raise ValueError(f"{where} fails its checksum")
    return content


def _decode(record: bytes, features: dict[str, Any]) -> dict[str, np.ndarray]:
    """Return the features as arrays (frame, node, component)."""
    entries = _example_class().FromString(record).features.feature
    raw = {entry.key.decode(): entry.value.bytes_list.value for entry in entries}
    arrays = {}
    for name, feature in features.items():
        if feature["type"] not in ("static", "dynamic"):
            continue
        if not raw.get(name):
            raise ValueError(f"a record lacks the feature {name} of meta.json")
        dtype = np.dtype(re.sub(r"<dtype: '(\w+)'>", r"\1", feature["dtype"])).newbyteorder("<")
        arrays[name] = np.frombuffer(raw[name][0], dtype).reshape(feature["shape"])
    if len({a.shape[1] for name, a in arrays.items() if name != "cells"}) > 1:
        raise ValueError("a record's features differ in their number of nodes")
    return arrays


@cache
def _example_class() -> Any:
    kind = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", package="fen")
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for number, (name, inner, repeated) in enumerate(fields, start=1):
            described.field.add(
                name=name,
                number=number,
                type=kind.TYPE_MESSAGE if inner else kind.TYPE_BYTES,
                type_name=inner and f".fen.{inner}",
                label=kind.LABEL_REPEATED if repeated else kind.LABEL_OPTIONAL,
            )
    return message_factory.GetMessages([file])["fen.Example"]
