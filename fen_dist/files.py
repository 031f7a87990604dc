"""Whole files at a path or an fsspec URL."""

import uuid

import fsspec


def read(url: str) -> bytes:
    filesystem, path = fsspec.url_to_fs(url)
    return bytes(filesystem.cat_file(path))


def exists(url: str) -> bool:
    filesystem, path = fsspec.url_to_fs(url)
    filesystem.invalidate_cache()
    return bool(filesystem.exists(path))


def write(url: str, content: bytes | str) -> None:
    """Replace the file at `url`; a reader finds the old content or the new, never a part."""
    filesystem, path = fsspec.url_to_fs(url)
    folder = path.rpartition("/")[0]
    filesystem.makedirs(folder, exist_ok=True)
    partial = f"{folder}/.{uuid.uuid4().hex}.partial"
    try:
        filesystem.pipe_file(partial, content.encode() if isinstance(content, str) else content)
        filesystem.mv(partial, path)
    except BaseException:
        if filesystem.exists(partial):
            filesystem.rm_file(partial)
        raise
