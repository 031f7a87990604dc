"""Read every chunk of a store, which checks its checksum."""

import logging

from data_prep.store import arrays, keys
from data_prep.store.arrays import Array
from data_prep.store.manifest import Manifest
from data_prep.store.reading import level_group

log = logging.getLogger(__name__)


def verify(store: str, manifest: Manifest) -> int:
    """Return the number of chunks. A lost or corrupt one raises."""
    indices = range(len(manifest.trajectories))
    groups = [f"sites/{key}" for key in {entry.nodes_key for entry in manifest.trajectories}]
    groups += [f"source/{index}" for index in indices]
    groups += [level_group(name, index) for name in manifest.levels for index in indices]
    paths = [f"source/{index}/{key}" for index in indices for key in ("values", "time")]
    for group in groups:
        arrays.read_json(store, group)
        names = [name for name in keys.contents(store, group) if not name.startswith(".")]
        paths += [f"{group}/{name}" for name in names if name != "zarr.json"]
    count = 0
    for path in dict.fromkeys(paths):
        array = Array.open(store, path)
        for start in range(0, array.shape[0], array.chunk) if array.shape else [None]:
            array.read(... if start is None else slice(start, start + array.chunk))
            count += 1
            log.debug("Verified %d chunks, up to %s", count, path)
    return count
