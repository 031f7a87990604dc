"""Write the values at all source nodes: one task a chunk, each leaving a receipt."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from data_prep.assemble.frames import LazyFrames
from data_prep.assemble.trajectories import SourceTrajectory
from data_prep.convert.moments import Moments
from data_prep.convert.tasks import TaskRunner
from data_prep.io.errors import UserError
from data_prep.io.formats import digest, to_tree
from data_prep.readers.piece import files_kept_open
from data_prep.store import arrays, keys
from data_prep.store.arrays import Array
from data_prep.store.layout import Group
from data_prep.store.manifest import UNFINISHED
from data_prep.store.reading import source_values_path
from data_prep.store.writing import write_times

_CHUNK_BYTES = 40_000_000
"""Each chunk opens its files anew, which costs as much as reading 5 MB of them."""


@dataclass(frozen=True)
class WriteJob:
    """A source group to write."""

    group: Group
    trajectories: list[SourceTrajectory]
    """One for each of its segments."""
    chunk: int
    kept: int = 0
    """Rows that the store holds already."""
    revise: bool = False
    """Whether their values may change. Their gaps may always be filled."""

    @classmethod
    def new(cls, group: Group, trajectories: list[SourceTrajectory]) -> "WriteJob":
        frames = trajectories[0].frames
        size = trajectories[0].domain.size * frames.width * np.dtype(frames.dtype).itemsize
        most = min(2 * group.length + 16, 1024)
        return cls(group, trajectories, arrays.frames_a_chunk(size, _CHUNK_BYTES, most))

    def array(self, store: str) -> Array:
        own = self.trajectories[0]
        sizes = {"time": self.group.length, "column": own.frames.width, "node": own.domain.size}
        path = source_values_path(self.group.name)
        return Array.plan(store, path, sizes, own.frames.dtype, {"time": self.chunk})


@dataclass(frozen=True)
class Written:
    """What a job found in the rows that it wrote, which are its group's last."""

    job: WriteJob
    moments: Moments
    """(row, column)"""
    seen: np.ndarray
    """(segment, node), as packed bits: the nodes with values."""

    @property
    def first(self) -> int:
        return self.job.group.length - len(self.moments.count)

    def publish(self, store: str) -> None:
        job, counts = self.job, self.moments.count.astype(np.int64)
        path, own = f"source/{job.group.name}", job.trajectories[0]
        if self.first:
            counts = np.concatenate([arrays.read(store, f"{path}/observed")[: self.first], counts])
        arrays.write(store, f"{path}/observed", counts, ("time", "column"))
        segments = zip(job.trajectories, job.group.segments, strict=True)
        times = np.concatenate([x.times[segment.frames] for x, segment in segments])
        write_times(store, path, times, own.schema)
        job.array(store).publish()
        arrays.write_group(store, path, {} if job.group.is_bundle else {"trajectory": own.name})


@dataclass(frozen=True)
class _Task:
    """One chunk to write."""

    array: Array
    start: int
    blocks: dict[int, LazyFrames]
    """By their segment's number."""
    features: int
    kept: int
    revise: bool
    stamp: str
    """Stands for everything that decides the chunk's values."""

    @property
    def receipt(self) -> str:
        return f"{UNFINISHED}/{self.array.path.split('/')[1]}.{self.start}"


def write_values(
    store: str, jobs: list[WriteJob], suspects: set[str], runner: TaskRunner
) -> Iterator[Written]:
    """Write each job from its first chunk that is new, or from a file among the URLs `suspects`."""
    schema = digest(to_tree(jobs[0].trajectories[0].schema))
    tasks = [_tasks(store, job, schema, suspects) for job in jobs]
    here = any(own.in_memory for job in jobs for own in job.trajectories)
    flat = [task for own in tasks for task in own]
    results = runner.map(_convert, flat, "Converting chunks", here=here)
    for job, own in zip(jobs, tasks, strict=True):
        moments, size = [], job.trajectories[0].domain.size
        seen = np.zeros((len(job.trajectories), -(-size // 8)), np.uint8)
        for task, (packed, bits) in zip(own, islice(results, len(own)), strict=True):
            moments.append(Moments(*packed))
            seen[list(task.blocks)] |= bits
        if own:
            yield Written(job, Moments.join(moments), seen)


def _tasks(store: str, job: WriteJob, schema: str, suspects: set[str]) -> list[_Task]:
    chunks: list[dict[int, LazyFrames]] = [{} for _ in range(0, job.group.length, job.chunk)]
    for member, (own, segment) in enumerate(zip(job.trajectories, job.group.segments, strict=True)):
        frames = own.frames.between(segment.frames.start, segment.frames.stop)
        first, offset = divmod(segment.first, job.chunk)
        for number, block in enumerate(frames.cut(job.chunk, offset), start=first):
            chunks[number][member] = block
    array, features, tasks = (
        job.array(store),
        len(job.trajectories[0].schema.variables),
        list[_Task](),
    )
    for number, blocks in enumerate(chunks):
        start, times = number * job.chunk, np.concatenate([x.times for x in blocks.values()])
        kept = int(np.clip(job.kept - start, 0, len(times)))
        files = {part.path: part.file for block in blocks.values() for part in block.parts}
        if tasks or kept < len(times) or any(file.url in suspects for file in files.values()):
            origins = {path: vars(file.without_secrets()) for path, file in files.items()}
            names = [job.trajectories[member].name for member in blocks]
            stamp = digest(schema, array.chunk_shape, array.dtype.name, names, times, origins)
            tasks.append(_Task(array, start, blocks, features, kept, job.revise, stamp))
    return tasks


def _convert(task: _Task) -> tuple[np.ndarray, np.ndarray]:
    store = task.array.store
    if (content := keys.read(store, task.receipt)) is not None:
        saved = np.load(io.BytesIO(content))
        if saved["stamp"] == task.stamp:
            return saved["moments"], saved["seen"]
        keys.remove(store, task.receipt)
    with files_kept_open():
        parts = [block.read() for block in task.blocks.values()]
    values, unchanged = np.concatenate(parts) if len(parts) > 1 else parts[0], False
    if task.kept:
        values, unchanged = _with_kept(task, values)
    if task.kept < len(values) or not unchanged:
        task.array.write(values, task.start)
    moments = Moments.of(values).packed
    largest = [np.fmax.reduce(part[:, : task.features], axis=(0, 1)) for part in parts]
    seen = np.packbits(~np.isnan(largest), axis=1)
    receipt = io.BytesIO()
    np.savez(receipt, stamp=task.stamp, moments=moments, seen=seen)
    keys.write(store, task.receipt, receipt.getvalue())
    return moments, seen


def _with_kept(task: _Task, values: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the values, in the store's own bits where those agree; and whether they all do."""
    chunk = task.array.read_chunk((task.start // task.array.chunk_shape[0], 0, 0))
    kept, now = chunk[: task.kept], values[: task.kept]
    same = np.isclose(kept, now, rtol=1e-6, atol=0, equal_nan=True)
    corrected = (~same & ~np.isnan(kept)).any(axis=(1, 2))
    if corrected.any() and not task.revise:
        rows = [(x, frame) for x in task.blocks.values() for frame in range(len(x.times))]
        block, frame = rows[corrected.argmax()]
        paths = ", ".join([part.path for part in block.parts if frame in part.frames][:5])
        raise UserError(
            f"The sources have changed: {paths} no longer agrees with frame "
            f"{task.start + corrected.argmax()} of {task.array.store}. To take in corrected "
            "values, set data.revise=true; otherwise restore the files."
        )
    return np.concatenate([np.where(same, kept, now), values[task.kept :]]), bool(same.all())
