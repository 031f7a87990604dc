"""One writer at a time in a folder, on a disk or on object storage."""

import _thread
import logging
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from data_prep.io import files
from data_prep.io.errors import UserError, require
from data_prep.io.urls import located

log = logging.getLogger(__name__)

SECONDS_BETWEEN_RENEWALS = 4.0
RENEWALS_MISSED_BY_THE_DEAD = 8
ATTEMPTS_TO_GIVE_BACK = 3


class _Held(Exception):
    """Another process has the folder."""


@contextmanager
def exclusive(folder: str, key: str = "run.dir", *, wait: bool = False) -> Iterator[None]:
    """Hold `folder`, which the setting `key` names. A killed process does not keep it."""
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(_lease(folder) if "://" in folder else _file_lock(Path(folder)))
                break
            except _Held:
                require(
                    wait,
                    f"Another run is using {folder}. Wait for it to end, or choose another {key}.",
                )
                log.debug("Waiting for another process that writes to %s", folder)
                time.sleep(0.2)
            except Exception as error:  # Each storage library has errors of its own.
                raise UserError(f"{key}={folder} cannot be written to: {error}") from None
        yield


@contextmanager
def _file_lock(folder: Path) -> Iterator[None]:
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise _Held from None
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
    if _content(url):
        _take_over(url, holder)
    else:
        _create(url, holder)

    done = threading.Event()
    renewer = threading.Thread(target=_renew, args=(url, holder, done), daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        _give_back(url, holder)


def _give_back(url: str, holder: str) -> None:
    """Remove the lease until it is seen to be gone: a busy server fails single requests."""
    for _ in range(ATTEMPTS_TO_GIVE_BACK):
        try:
            found = _content(url)
            if found and not found.startswith(holder):
                return
            filesystem, path = located(url)
            with suppress(FileNotFoundError):
                filesystem.rm_file(path)
            if not _content(url):
                return
        except Exception as error:  # A lease that cannot be given back runs out.
            log.debug("%s could not be removed: %s", url, error)
        time.sleep(SECONDS_BETWEEN_RENEWALS / 8)


def _create(url: str, holder: str) -> None:
    try:
        _put(url, holder, mode="create")
    except OSError:
        # Only AWS refuses by a FileExistsError. A request that was sent twice refuses itself.
        if not (found := _content(url)):
            raise
        if found != holder:
            raise _Held from None


def _take_over(url: str, holder: str) -> None:
    # One change is no sign of life: a request that timed out can land after its sender has ended.
    if _changes(url) and _changes(url):
        raise _Held
    # Of several that found the lease dead, the last to write has it.
    _put(url, holder)
    time.sleep(SECONDS_BETWEEN_RENEWALS / 2)
    if _content(url) != holder:
        raise _Held


def _changes(url: str) -> bool:
    """Watch the lease until it is renewed, is given back or runs out."""
    found = _content(url)
    for _ in range(RENEWALS_MISSED_BY_THE_DEAD):
        log.debug("Watching whether the holder of %s is still alive", url)
        time.sleep(SECONDS_BETWEEN_RENEWALS)
        if (now := _content(url)) != found or not now:
            return bool(now)
    return False


def _renew(url: str, holder: str, done: threading.Event) -> None:
    while not done.wait(SECONDS_BETWEEN_RENEWALS):
        try:
            if (now := _content(url)) and not now.startswith(holder):
                log.warning("Another run has taken over %s, so this one stops.", url)
                _thread.interrupt_main()
                return
            _put(url, f"{holder} {uuid.uuid4().hex}")
        except Exception as error:  # An outage must not end the renewals for good.
            log.debug("%s could not be renewed: %s", url, error)


# Unlike those of `files`, these do not wait out an outage, which would hold up a stop.
def _put(url: str, content: str, mode: str = "overwrite") -> None:
    filesystem, path = located(url)
    filesystem.pipe_file(path, content.encode(), mode=mode)


def _content(url: str) -> str:
    filesystem, path = located(url)
    try:
        return bytes(filesystem.cat_file(path)).decode()
    except FileNotFoundError:
        return ""
