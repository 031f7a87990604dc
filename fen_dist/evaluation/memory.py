"""Hand freed memory back to the system."""

import ctypes
import sys

LARGE_MESH_NODES = 250_000


def release_freed_memory() -> None:
    """glibc keeps freed blocks of up to 32 MB, which cannot hold a large mesh's fields.

    Before a solve on a million nodes, they came to 0.4 GB.
    """
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
