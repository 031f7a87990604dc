"""Read CylinderFlow's records, and write their values to one Zarr array, as a store packs them.

python -m benchmarks.large.floor RECORDS OUTPUT
"""

import json
import sys
from pathlib import Path

import numpy as np
import zarr

from data_prep.readers import tfrecord


def copy(path: Path, output: str) -> None:
    features = json.loads(path.with_name("meta.json").read_bytes())["features"]
    size, packing = path.stat().st_size, zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
    array = zarr.create_array(output, shape=(0,), chunks=(2**20,), dtype="f4", compressors=packing)
    left = np.empty(0, np.float32)
    with path.open("rb") as file:
        while file.tell() < size:
            record = tfrecord._decode(tfrecord._read_record(file, size), features)
            left = np.concatenate([left, record["velocity"].ravel(), record["pressure"].ravel()])
            whole, left = np.split(left, [len(left) // 2**20 * 2**20])  # No chunk is written twice.
            array.append(whole)
    array.append(left)


if __name__ == "__main__":
    copy(Path(sys.argv[1]), sys.argv[2])
