"""The Zarr format: write, read, verify, describe, upgrade."""

from data_prep.store.manifest import choose_level, find_manifest, read_manifest
from data_prep.store.reading import open_level, read_source_nodes
from data_prep.store.sources import StoredSources
from data_prep.store.summary import describe, summarise

__all__ = [
    "StoredSources", "choose_level", "describe", "find_manifest", "open_level", "read_manifest",
    "read_source_nodes", "summarise",
]  # fmt: skip
