"""One run at a time in a folder."""

import _thread
import logging
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import fsspec
from filelock import FileLock, Timeout

from data_prep.errors import UserError
from fen_dist import files

log = logging.getLogger(__name__)

SECONDS_BETWEEN_RENEWALS = 4.0
RENEWALS_MISSED_BY_THE_DEAD = 8


def exclusive(folder: str) -> AbstractContextManager[None]:
    """Hold `folder`. A killed process does not keep it."""
    return _lease(folder) if "://" in folder else _file_lock(Path(folder))


def _in_use(folder: object) -> UserError:
    return UserError(
        f"Another run is using {folder}. Wait for it to end, or choose another run.dir."
    )


@contextmanager
def _file_lock(folder: Path) -> Iterator[None]:
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise _in_use(folder) from None
    except OSError as error:
        raise UserError(f"run.dir={folder} cannot be written to: {error}") from None
    try:
        yield
    finally:
        # A command that was refused leaves nothing behind.
        if made and files.names(str(folder)) == [".lock"]:
            with suppress(OSError):
                (folder / ".lock").unlink()
                for path in made:
                    path.rmdir()
        lock.release()


@contextmanager
def _lease(folder: str) -> Iterator[None]:
    """Object storage has no locks, so the holder keeps changing a file. No clocks are compared."""
    url, holder = f"{folder}/.lock", f"{socket.gethostname()} {uuid.uuid4().hex}"
    filesystem, path = fsspec.url_to_fs(url)
    try:
        filesystem.pipe_file(path, holder.encode(), mode="create")
    except FileExistsError:
        _take_over(folder, holder)
    except Exception as error:  # Each storage library has its own errors for credentials and hosts.
        raise UserError(f"run.dir={folder} cannot be written to: {error}") from None

    done = threading.Event()
    renewer = threading.Thread(target=_renew, args=(url, holder, done), daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        if _content(url).startswith(holder):
            files.remove(url)


def _take_over(folder: str, holder: str) -> None:
    url = f"{folder}/.lock"
    found = _content(url)
    for _ in range(RENEWALS_MISSED_BY_THE_DEAD):
        log.info("%s is locked; watching whether that run is still alive.", folder)
        time.sleep(SECONDS_BETWEEN_RENEWALS)
        if not (now := _content(url)):
            break
        if now != found:
            raise _in_use(folder)
    # Of several that found the lease dead, the last to write has it.
    files.write(url, holder)
    time.sleep(SECONDS_BETWEEN_RENEWALS / 2)
    if _content(url) != holder:
        raise _in_use(folder)


def _renew(url: str, holder: str, done: threading.Event) -> None:
    while not done.wait(SECONDS_BETWEEN_RENEWALS):
        try:
            if (now := _content(url)) and not now.startswith(holder):
                log.warning("Another run has taken over %s, so this one stops.", url)
                _thread.interrupt_main()
                return
            files.write(url, f"{holder} {uuid.uuid4().hex}")
        except Exception as error:  # An outage must not end the renewals for good.
            log.warning("%s could not be renewed: %s", url, error)


def _content(url: str) -> str:
    try:
        return files.read(url).decode()
    except FileNotFoundError:
        return ""
