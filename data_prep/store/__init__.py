"""The Zarr format: write, read, verify, describe, upgrade."""

from data_prep.store.manifest import choose_level, find_manifest, read_manifest
from data_prep.store.reading import (
    open_level,
    read_source_nodes,
    read_source_values,
    source_nodes_of,
)
from data_prep.store.summary import describe, summarise

__all__ = [
    "choose_level", "describe", "find_manifest", "open_level", "read_manifest", "read_source_nodes",
    "read_source_values", "source_nodes_of", "summarise",
]  # fmt: skip
