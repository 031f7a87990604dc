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
    revise: bool = False
    """Whether their values may change. Their gaps may always be filled."""


@dataclass(frozen=True)
class _Task:
    """One chunk to write."""

    array: Array
    start: int
    block: LazyFrames
    features: int
    kept: int
    revise: bool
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
    """Yield each job that writes frames, their moments (frame, column), and its nodes with values.

    Those frames are its last. They begin at the first chunk that is new, or that comes from a file
    among the URLs `suspects`.
    """
    tasks = [_tasks(store, job, suspects) for job in jobs]
    here = any(job.trajectory.in_memory for job in jobs)
    flat = [task for own in tasks for task in own]
    results = runner.map(_convert, flat, "Converting chunks", here=here)
    for job, own in zip(jobs, tasks, strict=True):
        moments, seen = [], np.zeros(job.trajectory.domain.size, dtype=bool)
        for packed, bits in islice(results, len(own)):
            moments.append(Moments(*packed))
            seen |= np.unpackbits(bits, count=len(seen)).astype(bool)
        if own:
            yield job, Moments.join(moments), seen


def first_written(job: WriteJob, moments: Moments) -> int:
    """Return the first frame of those that `write_values` gave these moments for."""
    return len(job.trajectory.times) - len(moments.count)


def publish(store: str, job: WriteJob, moments: Moments) -> None:
    group = f"source/{job.index}"
    counts = moments.count.astype(np.int64)
    if first := first_written(job, moments):
        counts = np.concatenate([arrays.read(store, f"{group}/observed")[:first], counts])
    arrays.write(store, f"{group}/observed", counts, ("time", "column"))
    write_times(store, group, job.trajectory.times, job.trajectory.schema)
    values_array(store, job).publish()
    arrays.write_group(store, group, {"trajectory": job.trajectory.name})


def values_array(store: str, job: WriteJob) -> Array:
    frames = job.trajectory.frames
    sizes = {"time": len(frames.times), "column": frames.width, "node": job.trajectory.domain.size}
    return Array.plan(store, source_values_path(job.index), sizes, frames.dtype, job.chunk)


def _tasks(store: str, job: WriteJob, suspects: set[str]) -> list[_Task]:
    array, schema, tasks = values_array(store, job), job.trajectory.schema, list[_Task]()
    common = digest(to_tree(schema), array.metadata["chunk_grid"], job.trajectory.name)
    for number, block in enumerate(job.trajectory.frames.cut(job.chunk)):
        start = number * job.chunk
        kept = int(np.clip(job.kept - start, 0, len(block.times)))
        if (
            tasks
            or kept < len(block.times)
            or any(part.file.url in suspects for part in block.parts)
        ):
            origins = [(part.path, asdict(part.file.without_secrets())) for part in block.parts]
            stamp = digest(common, block.dtype, block.times, origins)
            tasks.append(_Task(array, start, block, len(schema.variables), kept, job.revise, stamp))
    return tasks


def _convert(task: _Task) -> tuple[np.ndarray, np.ndarray]:
    store = task.array.store
    if (content := keys.read(store, task.receipt)) is not None:
        saved = np.load(io.BytesIO(content))
        if saved["stamp"] == task.stamp:
            return saved["moments"], saved["seen"]
        keys.remove(store, task.receipt)

    values, unchanged = task.block.read(), False
    if task.kept:
        values, unchanged = _with_kept(task, values)
    if task.kept < len(values) or not unchanged:
        task.array.write(values, slice(task.start, task.start + len(values)))
    moments = Moments.of(values).packed
    seen = np.packbits(~np.isnan(np.fmax.reduce(values[:, : task.features], axis=(0, 1))))
    receipt = io.BytesIO()
    np.savez(receipt, stamp=task.stamp, moments=moments, seen=seen)
    keys.write(store, task.receipt, receipt.getvalue())
    return moments, seen


def _with_kept(task: _Task, values: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the values, in the store's own bits where those agree; and whether they all do."""
    kept, now = task.array.read(slice(task.start, task.start + task.kept)), values[: task.kept]
    same = np.isclose(kept, now, rtol=1e-6, atol=0, equal_nan=True)
    corrected = (~same & ~np.isnan(kept)).any(axis=(1, 2))
    if corrected.any() and not task.revise:
        frame = corrected.argmax()
        paths = ", ".join([part.path for part in task.block.parts if frame in part.frames][:5])
        raise UserError(
            f"The sources have changed: {paths} no longer agrees with frame {task.start + frame} "
            f"of {task.array.store}. To take in corrected values, set data.revise=true; otherwise "
            "restore the files."
        )
    return np.concatenate([np.where(same, kept, now), values[task.kept :]]), bool(same.all())
