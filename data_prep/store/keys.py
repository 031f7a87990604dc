"""Plain files inside a store. Whatever goes wrong with them names the store."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from typing import TypeVar

from data_prep.io import files
from data_prep.io.lock import exclusive
from data_prep.io.urls import reaching

Item = TypeVar("Item")
Result = TypeVar("Result")
_REQUESTS_AT_ONCE = 16


def is_local(store: str) -> bool:
    return "://" not in store


def in_parallel(
    store: str, request: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Like `map`. On object storage, the time goes into waiting for many small requests."""
    if is_local(store) or len(items) < 2:
        yield from map(request, items)
        return
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        yield from pool.map(request, items)


def read(store: str, key: str) -> bytes | None:
    with reaching(store), suppress(FileNotFoundError, NotADirectoryError):
        return files.read(f"{store}/{key}")
    return None


def write(store: str, key: str, content: bytes) -> None:
    with reaching(store):
        files.write(f"{store}/{key}", content, flush=False)  # Zarr flushes no chunk either.


def remove(store: str, key: str = "") -> None:
    with reaching(store) as fs:
        path = f"{store}/{key}".rstrip("/")
        if fs.exists(path):
            fs.rm(path, recursive=True)


def contents(store: str, key: str = "") -> list[str]:
    with reaching(store):
        return files.names(f"{store}/{key}".rstrip("/"))


def locked(store: str) -> AbstractContextManager[None]:
    """Let one writer at a time into a store; the others wait."""
    return exclusive(store, "data.store", wait=True)
