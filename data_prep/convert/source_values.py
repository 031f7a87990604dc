"""Write the values at all source nodes: one task a chunk, each leaving a receipt."""

import io
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice

import numpy as np

from data_prep.assemble.frames import LazyFrames
from data_prep.assemble.trajectories import SourceTrajectory
from data_prep.convert.moments import Moments
from data_prep.convert.tasks import TaskRunner
from data_prep.io.errors import UserError
from data_prep.io.formats import digest, to_tree
from data_prep.store import arrays, keys
from data_prep.store.arrays import Array
from data_prep.store.manifest import UNFINISHED
from data_prep.store.reading import source_values_path
from data_prep.store.writing import write_times

_CHUNK_BYTES = 40_000_000
"""Each chunk opens its files anew, which costs as much as reading 5 MB of them."""


@dataclass(frozen=True)
class WriteJob:
    """A trajectory to write."""

    index: int
    trajectory: SourceTrajectory
    chunk: int
    kept: int = 0
    """Frames that the store holds already."""


@dataclass(frozen=True)
class _Task:
    """One chunk to write."""

    array: Array
    start: int
    block: LazyFrames
    features: int
    kept: int
    stamp: str
    """Stands for everything that decides the chunk's values."""

    @property
    def receipt(self) -> str:
        return f"{UNFINISHED}/{self.array.path.split('/')[1]}.{self.start}"


def chunk_length(trajectory: SourceTrajectory) -> int:
    size = (
        trajectory.domain.size
        * trajectory.frames.width
        * np.dtype(trajectory.frames.dtype).itemsize
    )
    return arrays.frames_a_chunk(size, _CHUNK_BYTES, min(2 * len(trajectory.times) + 16, 1024))


def write_values(
    store: str, jobs: list[WriteJob], suspects: set[str], runner: TaskRunner
) -> Iterator[tuple[WriteJob, Moments, np.ndarray]]:
    """Yield each job that has new frames, their moments (frame, column), and its nodes with values.

    Kept frames that come from a file among the URLs `suspects` are read again, and must not have
    changed.
    """
    tasks = [_tasks(store, job, suspects) for job in jobs]
    here = any(job.trajectory.in_memory for job in jobs)
    flat = [task for own in tasks for task in own]
    results = runner.map(_convert, flat, "Converting chunks", here=here)
    for job, own in zip(jobs, tasks, strict=True):
        moments, seen = [], np.zeros(job.trajectory.domain.size, dtype=bool)
        for task, (packed, bits) in zip(own, islice(results, len(own)), strict=True):
            moments.append(Moments(*packed)[max(job.kept - task.start, 0) :])
            seen |= np.unpackbits(bits, count=len(seen)).astype(bool)
        if len(job.trajectory.times) > job.kept:
            yield job, Moments.join(moments), seen


def publish(store: str, job: WriteJob, moments: Moments) -> None:
    group = f"source/{job.index}"
    counts = moments.count.astype(np.int64)
    if job.kept:
        counts = np.concatenate([arrays.read(store, f"{group}/observed")[: job.kept], counts])
    arrays.write(store, f"{group}/observed", counts, ("time", "column"))
    write_times(store, group, job.trajectory.times, job.trajectory.schema)
    values_array(store, job).publish()
    arrays.write_group(store, group, {"trajectory": job.trajectory.name})


def values_array(store: str, job: WriteJob) -> Array:
    frames = job.trajectory.frames
    sizes = {"time": len(frames.times), "column": frames.width, "node": job.trajectory.domain.size}
    return Array.plan(store, source_values_path(job.index), sizes, frames.dtype, job.chunk)


def _tasks(store: str, job: WriteJob, suspects: set[str]) -> list[_Task]:
    array, schema, tasks = values_array(store, job), job.trajectory.schema, []
    common = digest(to_tree(schema), array.metadata["chunk_grid"], job.trajectory.name)
    for number, block in enumerate(job.trajectory.frames.cut(job.chunk)):
        start = number * job.chunk
        kept = int(np.clip(job.kept - start, 0, len(block.times)))
        if kept < len(block.times) or any(part.file.url in suspects for part in block.parts):
            origins = [(part.path, asdict(part.file.without_secrets())) for part in block.parts]
            stamp = digest(common, block.dtype, block.times, origins)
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
    if not same.all():
        frame = same.argmin()
        paths = ", ".join([part.path for part in task.block.parts if frame in part.frames][:5])
        raise UserError(
            f"The sources have changed: {paths} no longer agrees with frame {task.start + frame} "
            f"of {task.array.store}. Restore the files, or prepare a new data.store."
        )
    return np.concatenate([kept, values[task.kept :]])
