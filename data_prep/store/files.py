"""Plain files inside a store, on a disk or on object storage."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from data_prep.sources import reaching


def is_local(store: str) -> bool:
    return "://" not in store


def read(store: str, key: str) -> bytes | None:
    with reaching(store) as fs:
        try:
            return bytes(fs.cat_file(f"{store}/{key}"))
        except (FileNotFoundError, NotADirectoryError):
            return None


def write(store: str, key: str, content: bytes) -> None:
    """Write all or nothing; object stores do so by themselves."""
    with reaching(store) as fs:
        if not is_local(store):
            fs.pipe_file(f"{store}/{key}", content)
            return
        path = Path(store, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        partial.write_bytes(content)
        partial.replace(path)


def remove(store: str, key: str = "") -> None:
    with reaching(store) as fs:
        path = f"{store}/{key}".rstrip("/")
        if fs.exists(path):
            fs.rm(path, recursive=True)


def contents(store: str, key: str = "") -> list[str]:
    with reaching(store) as fs:
        path = f"{store}/{key}".rstrip("/")
        found: list[Any] = fs.ls(path, detail=False) if fs.exists(path) else []
    return [name.rstrip("/").rpartition("/")[2] for name in found]


@contextmanager
def locked(store: str) -> Iterator[None]:
    """Let one writer at a time into a store on a disk; the others wait."""
    if not is_local(store):
        yield
        return
    from filelock import FileLock

    with reaching(store):
        lock = FileLock(Path(store, ".lock"))
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
