"""Write the values at all source nodes: one task a chunk, each leaving a receipt."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from data_prep.assembly import Series
from data_prep.blocks import Block
from data_prep.digest import digest
from data_prep.errors import UserError
from data_prep.moments import Moments
from data_prep.records import Schema
from data_prep.store import arrays, keys
from data_prep.store.arrays import Array
from data_prep.store.manifest import UNFINISHED
from data_prep.workers import Workers

_CHUNK_BYTES = 40_000_000
"""Each chunk opens its files anew, which costs as much as reading 5 MB of them."""


@dataclass(frozen=True)
class Job:
    """A trajectory to write."""

    index: int
    series: Series
    chunk: int
    kept: int = 0
    """Frames that the store holds already."""


@dataclass(frozen=True)
class Written:
    first: int
    """The first frame of `moments`."""
    moments: Moments
    """(frame, column)."""
    seen: np.ndarray
    """(node,) bool: some variable has a value at some frame."""


@dataclass(frozen=True)
class _Task:
    array: Array
    start: int
    block: Block
    features: int
    kept: int
    stamp: str
    """Stands for everything that decides the chunk's values."""

    @property
    def receipt(self) -> str:
        return f"{UNFINISHED}/{self.array.path.split('/')[1]}.{self.start}"


def chunk_length(series: Series) -> int:
    size = series.domain.size * series.frames.width * np.dtype(series.frames.dtype).itemsize
    return arrays.frames_a_chunk(size, _CHUNK_BYTES, min(2 * len(series.times) + 16, 1024))


def values_path(index: int) -> str:
    return f"source/{index}/values"


def write_values(
    store: str,
    jobs: list[Job],
    schema: Schema,
    stamps: dict[str, str],
    suspects: set[str],
    workers: Workers,
) -> Iterator[Written | None]:
    """Yield a result for each job, None if it had nothing to do.

    `stamps` identify the contents of each file. Kept frames in which a file of `suspects` takes
    part are read again, and must not have changed.
    """
    tasks = [_tasks(store, job, schema, stamps, suspects) for job in jobs]
    here = any(job.series.in_memory for job in jobs)
    flat = [task for own in tasks for task in own]
    results = workers.map(_convert, flat, "Converting chunks", here=here)
    for job, own in zip(jobs, tasks, strict=True):
        moments, seen = [], np.zeros(job.series.domain.size, dtype=bool)
        for task, (packed, bits) in zip(own, islice(results, len(own)), strict=True):
            moments.append(Moments(*packed)[max(job.kept - task.start, 0) :])
            seen |= np.unpackbits(bits, count=len(seen)).astype(bool)
        grown = len(job.series.times) > job.kept
        yield Written(job.kept, Moments.join(moments), seen) if grown else None


def publish(store: str, job: Job, schema: Schema, written: Written) -> None:
    group = f"source/{job.index}"
    counts = written.moments.count.astype(np.int64)
    if job.kept:
        counts = np.concatenate([arrays.read(store, f"{group}/observed")[: job.kept], counts])
    arrays.write(store, f"{group}/observed", counts, ("time", "column"))
    write_times(store, group, job.series.times, schema)
    values_array(store, job).publish()
    arrays.write_group(store, group, {"trajectory": job.series.name})


def write_times(store: str, group: str, times: np.ndarray, schema: Schema) -> None:
    attributes = {"standard_name": "time", "units": schema.time_units, "calendar": schema.calendar}
    attributes = {key: value for key, value in attributes.items() if value}
    arrays.write(store, f"{group}/time", times, ("time",), **attributes)


def values_array(store: str, job: Job) -> Array:
    frames = job.series.frames
    sizes = {"time": len(frames.times), "column": frames.width, "node": job.series.domain.size}
    return Array.plan(store, values_path(job.index), sizes, frames.dtype, job.chunk)


def _tasks(
    store: str, job: Job, schema: Schema, stamps: dict[str, str], suspects: set[str]
) -> list[_Task]:
    array, tasks = values_array(store, job), []
    common = digest(schema.to_json(), array.metadata["chunk_grid"], job.series.name)
    for number, block in enumerate(job.series.frames.cut(job.chunk)):
        start, paths = number * job.chunk, [part.path for part in block.parts]
        kept = int(np.clip(job.kept - start, 0, len(block.times)))
        if kept < len(block.times) or suspects.intersection(paths):
            stamp = digest(common, block.dtype, block.times, [stamps[path] for path in paths])
            tasks.append(_Task(array, start, block, len(schema.variables), kept, stamp))
    return tasks


def _convert(task: _Task) -> tuple[np.ndarray, np.ndarray]:
    store = task.array.store
    if (content := keys.read(store, task.receipt)) is not None:
        saved = np.load(io.BytesIO(content))
        if saved["stamp"] == task.stamp:
            return saved["moments"], saved["seen"]
        keys.remove(store, task.receipt)

    values = task.block.read()
    if task.kept:
        values = _with_kept(task, values)
    if task.kept < len(values):
        task.array.write(values, slice(task.start, task.start + len(values)))
    moments = Moments.of(values).packed
    seen = np.packbits(~np.isnan(np.fmax.reduce(values[:, : task.features], axis=(0, 1))))
    receipt = io.BytesIO()
    np.savez(receipt, stamp=task.stamp, moments=moments, seen=seen)
    keys.write(store, task.receipt, receipt.getvalue())
    return moments, seen


def _with_kept(task: _Task, values: np.ndarray) -> np.ndarray:
    """Check that the files still say what the store holds, and keep the store's own bits."""
    kept = task.array.read(slice(task.start, task.start + task.kept))
    same = np.isclose(kept, values[: task.kept], rtol=1e-6, atol=0, equal_nan=True).all(axis=(1, 2))
    for frame in np.flatnonzero(~same)[:1]:
        paths = ", ".join([part.path for part in task.block.parts if frame in part.frames][:5])
        raise UserError(
            f"The sources have changed: {paths} no longer agrees with frame {task.start + frame} "
            f"of {task.array.store}. Restore the files, or prepare a new data.store."
        )
    return np.concatenate([kept, values[task.kept :]])
