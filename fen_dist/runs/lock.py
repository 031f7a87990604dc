"""One run at a time in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from data_prep.errors import UserError


@contextmanager
def exclusive(folder: str) -> Iterator[None]:
    """Hold `folder`. The system releases the lock if this process is killed."""
    if "://" in folder:
        yield
        return
    Path(folder).mkdir(parents=True, exist_ok=True)
    lock = FileLock(Path(folder) / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"Another run is using {folder}. Wait for it to end, or choose another run.dir."
        ) from None
    try:
        yield
    finally:
        lock.release()
