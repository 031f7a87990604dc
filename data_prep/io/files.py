"""Whole files at a path or an fsspec URL."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from fsspec.implementations.local import LocalFileSystem

from data_prep.io.outages import outlasting_outages
from data_prep.io.urls import located

PARTIAL = ".partial"
"""The suffix of a file that is being written. A killed process may leave one behind."""

OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "abfs", "abfss", "az", "memory")
"""These have no folders, and replace an object in one go."""


@outlasting_outages
def read(url: str) -> bytes:
    filesystem, path = located(url)
    return bytes(filesystem.cat_file(path))


@outlasting_outages
def exists(url: str) -> bool:
    filesystem, path = located(url)
    return bool(filesystem.exists(path))


@outlasting_outages
def names(folder: str) -> list[str]:
    """What is in `folder` now, sorted; nothing if it does not exist."""
    filesystem, path = located(folder)
    try:
        found = {name.rpartition("/")[2] for name in filesystem.ls(path, detail=False)}
    except FileNotFoundError:
        return []
    return sorted(found - {""})  # A console makes a folder as an object whose name ends in "/".


@outlasting_outages
def remove(url: str) -> None:
    """Remove the file, if there is one."""
    filesystem, path = located(url)
    with suppress(FileNotFoundError):
        filesystem.rm_file(path)


@outlasting_outages
def write(url: str, content: bytes | str, *, flush: bool = True) -> None:
    """Replace the file in one go. With `flush`, not even a power cut leaves half of it."""
    filesystem, path = located(url)
    content = content.encode() if isinstance(content, str) else content
    if url.partition("://")[0] in OBJECT_STORES:
        filesystem.pipe_file(path, content)
        return
    folder = path.rpartition("/")[0]
    partial = f"{folder}/.{uuid.uuid4().hex}{PARTIAL}"
    try:
        filesystem.makedirs(folder, exist_ok=True)
        if flush and isinstance(filesystem, LocalFileSystem):
            _write_to_disk(Path(partial), Path(path), content)
        else:
            filesystem.pipe_file(partial, content)
            filesystem.mv(partial, path)
    except BaseException as error:
        with suppress(OSError):
            filesystem.rm_file(partial)
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, url) from None
        raise


def _write_to_disk(partial: Path, path: Path, content: bytes) -> None:
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    # This makes the new name last too. Windows and some network disks cannot do it.
    with suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
