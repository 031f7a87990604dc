"""What every reader returns: a description of a file's contents, and a way to load them later."""

import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from data_prep.records import Domain
from data_prep.sources.finding import SourceFile

ReadValues = Callable[[list[str], np.ndarray], list[np.ndarray]]
"""From field names and rising frame numbers to an array for each field, which broadcasts to
(frame, node). It is sent to Dask workers, so it holds paths and no open files."""
ALONG_GRID = "along an axis of the source's grid, not eastward or northward"
"""The `comment` of such a vector component."""


@dataclass(frozen=True)
class Field:
    """A scalar field, or one component of a vector field."""

    units: str = ""
    timed: bool = True
    precise: bool = False
    """Whether float32 would lose digits."""
    default: bool = True
    """Whether it is forecast when `data.variables` is unset."""
    vector: str | None = None
    idle: bool = False
    """A component that points out of a flat mesh's plane, and is zero."""
    attributes: dict[str, str] = field(default_factory=dict)
    """CF's `long_name`, `standard_name` and `comment`."""
    sea: tuple[int, ...] = ()
    """In an ocean model's land mask, the values at sea."""
    left_out: str = ""
    """Why it is not forecast by default, where the user might expect that."""
    problem: str | None = None
    """Why it cannot be read with these settings, should it be asked for."""


@dataclass(frozen=True, eq=False)
class Piece:
    """Some fields at some frames on one domain."""

    path: str
    domain: Domain
    fields: dict[str, Field]
    load: ReadValues
    frames: int
    times: np.ndarray | None = None
    """None if the file carries no time."""
    calendar: str | None = None
    time_name: str = "time"
    time_units: str = ""
    member: str = ""
    """The trajectory's name, if the file gives one."""
    selected: tuple[tuple[str, str], ...] = ()
    """The keys of `data.select` that applied, each with the value that it found."""
    repeats_static: bool = False
    """Whether the format saves a static field anew with every frame."""
    file: SourceFile = field(default_factory=lambda: SourceFile(uuid.uuid4().hex))
    """Where it comes from. An object in Python is unlike any that came before."""
    in_memory: bool = False
    station_steps: np.ndarray | None = None
    """The 5% quantile and the median of the times from one value of a station to its next."""
    flags: tuple[str, ...] = ()
    """The keys of `data.keep` that the reader has applied."""


T = TypeVar("T")
_LAST_OPENED: ContextVar[tuple[ExitStack, dict[Hashable, Any]]] = ContextVar("last_opened")


@contextmanager
def files_kept_open() -> Iterator[None]:
    """Within this, pieces of one file that are read in a row share its opening."""
    with ExitStack() as stack:
        token = _LAST_OPENED.set((stack, {}))
        try:
            yield
        finally:
            _LAST_OPENED.reset(token)


@contextmanager
def opened(opener: Callable[[], AbstractContextManager[T]]) -> Iterator[T]:
    """Yield what `opener` opens. See `files_kept_open`."""
    with ExitStack() as own:
        stack, last = _LAST_OPENED.get((own, {}))
        if opener not in last:
            stack.close()
            last.clear()
            last[opener] = stack.enter_context(opener())
        yield last[opener]


@dataclass(frozen=True)
class Workers:
    """What a reader needs to share out work of its own."""

    scratch: Path
    """A folder that they see, and that lasts until the pieces have been read."""
    map: Callable[[Callable[[Any], Any], Sequence[Any], str], Iterator[Any]]
    """Runs a task on each item, under a name for the progress."""


def components(name: str, count: int, field: Field) -> dict[str, Field]:
    """Return the fields that stand for `name`, which has `count` numbers at each node."""
    if count == 1:
        return {name: field}
    suffixes = "xyz"[:count] if count <= 3 else range(count)
    return {f"{name}_{suffix}": replace(field, vector=name) for suffix in suffixes}


def is_precise(dtype: np.dtype) -> bool:
    return dtype.itemsize > (4 if dtype.kind == "f" else 2)
