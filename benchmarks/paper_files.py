"""Writers of ScalarFlow's and CylinderFlow's formats. They share no code with the readers."""

import io
import struct
import tarfile

import google_crc32c
import numpy as np


def write_plume(path, seed, frames, shape):
    volumes = {}
    with tarfile.open(path, "w") as archive:
        for kind, channels, first in (
            ("density", 1, 0),
            ("density_noInflow", 1, 0),
            ("velocity", 3, 1),
        ):
            for frame in range(first, frames + 1):
                rng = np.random.default_rng([seed, frame, len(kind)])
                volumes[kind, frame] = rng.random((*shape, channels), dtype=np.float32)
                content = io.BytesIO()
                np.savez(content, data=volumes[kind, frame])
                member = tarfile.TarInfo(f"{path.stem}/reconstruction/{kind}_{frame:06}.npz")
                member.size = content.tell()
                archive.addfile(member, io.BytesIO(content.getvalue()))
    return volumes


def delimited(number, content):
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def example(arrays):
    """A `tf.Example`, in protobuf's wire format."""
    entries = (
        delimited(1, name.encode()) + delimited(2, delimited(1, delimited(1, values.tobytes())))
        for name, values in arrays.items()
    )
    return delimited(1, b"".join(delimited(1, entry) for entry in entries))


def record(content):
    def checked(part):
        crc = google_crc32c.value(part)
        return part + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return checked(struct.pack("<Q", len(content))) + checked(content)


def flow(points, cells, frames):
    x, y = points.T
    kind = np.select([x == x.min(), x == x.max(), (y == y.min()) | (y == y.max())], [4, 5, 6])
    wave = np.sin(5 * x - 0.1 * np.arange(frames)[:, None])
    return {
        "cells": cells.astype("<i4"),
        "mesh_pos": points.astype("<f4"),
        "node_type": kind.astype("<i4"),
        "velocity": np.stack([wave, wave * y], axis=-1).astype("<f4"),
        "pressure": (wave**2).astype("<f4"),
    }
