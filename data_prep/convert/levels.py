"""Write a level from the store's own source values; no raw file is needed."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from data_prep.convert.moments import Moments
from data_prep.convert.tasks import TaskRunner
from data_prep.meshing.source_mesh import mesh_source
from data_prep.records import Mesh, NodeChoice, Schema
from data_prep.store import arrays
from data_prep.store.arrays import Array
from data_prep.store.manifest import Manifest, TrajectoryEntry
from data_prep.store.reading import level_group, read_mesh, read_source_nodes
from data_prep.store.writing import ON_NODES, write_mesh, write_times

log = logging.getLogger(__name__)

_CHUNK_BYTES = 1_000_000
"""A window reads one or two chunks, so small ones keep streaming cheap."""
_MOST_FRAMES = 1024


@dataclass(frozen=True)
class _Copy:
    """Whole chunks of a trajectory, from the source nodes to the level's."""

    index: int
    origin: Array
    targets: list[Array]
    """The state and, if there is any, the forcing."""
    nodes: np.ndarray
    frames: range
    train_frames: int


@dataclass(frozen=True)
class PendingGroup:
    """A trajectory of a level whose chunks are written, but which is not visible yet."""

    store: str
    schema: Schema
    name: str
    index: int
    entry: TrajectoryEntry
    mesh: Mesh
    targets: list[Array]
    observed: np.ndarray
    is_new: bool


def write_chunks(
    store: str,
    manifest: Manifest,
    choice: NodeChoice,
    origins: dict[int, Array],
    kept: list[TrajectoryEntry],
    runner: TaskRunner,
) -> list[PendingGroup]:
    """Copy the frames beyond those of `kept`, the trajectories as the level holds them."""
    schema, entries = manifest.schema, manifest.trajectories
    meshes = _meshes(store, manifest, choice, [entries[i].nodes_key for i in origins], kept, runner)
    targets, copies = {}, []
    for index, origin in origins.items():
        entry = entries[index]
        nodes = np.asarray(meshes[entry.nodes_key].source_nodes)
        targets[index] = _plan(store, level_group(choice.name, index), manifest, entry, len(nodes))
        span = max(entry.chunk, targets[index][0].chunk)
        first = kept[index].frames // span * span if index < len(kept) else 0
        for start in range(first, entry.frames, span):
            frames = range(start, min(start + span, entry.frames))
            copies.append(_Copy(index, origin, targets[index], nodes, frames, entry.cuts[0]))

    observed = {index: np.zeros(entries[index].frames, dtype=np.int64) for index in origins}
    for index in origins.keys() & range(len(kept)):
        before = arrays.read(store, f"{level_group(choice.name, index)}/observed")
        observed[index][: kept[index].frames] = before[: kept[index].frames]
    moments: dict[str, Moments] = {}
    results = runner.map(_copy, copies, f"Writing level {choice.name}")
    for copy, (counts, trained) in zip(copies, results, strict=True):
        observed[copy.index][copy.frames.start : copy.frames.stop] = counts
        key = entries[copy.index].nodes_key
        if trained is not None:
            moments[key] = moments[key] + trained if key in moments else trained
    for key in moments.keys() - {entry.nodes_key for entry in kept}:
        mean, std = moments[key].mean_and_std()
        meshes[key] = replace(meshes[key], node_mean=mean.T, node_std=std.T)
    return [
        PendingGroup(
            store, schema, choice.name, index, entries[index], meshes[entries[index].nodes_key],
            targets[index], observed[index], index >= len(kept),
        )
        for index in origins
    ]  # fmt: skip


def _meshes(
    store: str,
    manifest: Manifest,
    choice: NodeChoice,
    node_keys: list[str],
    kept: list[TrajectoryEntry],
    runner: TaskRunner,
) -> dict[str, Mesh]:
    groups = {entry.nodes_key: level_group(choice.name, i) for i, entry in enumerate(kept)}
    meshes = {key: read_mesh(store, groups[key]) for key in set(node_keys) if key in groups}
    new = [key for key in dict.fromkeys(node_keys) if key not in groups]
    build = partial(_mesh, store, manifest.schema, choice)
    meshes |= dict(zip(new, runner.map(build, new, "Meshing"), strict=True))
    usable = {entry.nodes_key: entry.usable for entry in manifest.trajectories}
    lost = sum(choice.count(usable[key]) - len(meshes[key].points) for key in new)
    if lost:
        log.warning("Left out %d nodes that repeat another, or that no cell can reach", lost)
    return meshes


def _mesh(store: str, schema: Schema, choice: NodeChoice, key: str) -> Mesh:
    return mesh_source(read_source_nodes(store, key), schema, choice)


def _plan(
    store: str, group: str, manifest: Manifest, entry: TrajectoryEntry, nodes: int
) -> list[Array]:
    schema = manifest.schema
    frame_bytes = nodes * len(schema.variables) * np.dtype(manifest.dtype).itemsize
    chunk = arrays.frames_a_chunk(frame_bytes, _CHUNK_BYTES, min(4 * entry.chunk, _MOST_FRAMES))
    coordinates = " ".join(f"node_{axis}" for axis in "xyz"[: len(schema.coordinates)])
    return [
        Array.plan(
            store, f"{group}/{key}", {"time": entry.frames, "node": nodes, dim: len(names)},
            manifest.dtype, chunk, {**ON_NODES, "coordinates": coordinates},
        )
        for key, dim, names in (
            ("state", "feature", schema.variables), ("forcing", "forcing_field", schema.forcing)
        )
        if names
    ]  # fmt: skip


def _copy(task: _Copy) -> tuple[np.ndarray, Moments | None]:
    start, stop, step = task.frames.start, task.frames.stop, task.origin.chunk
    # Zarr would read whole chunks for a list of nodes too, and picks from them far more slowly.
    parts = [
        task.origin.read(slice(first, min(first + step, stop))).take(task.nodes, axis=2)
        for first in range(start, stop, step)
    ]
    state, forcing = np.split(np.concatenate(parts), [task.targets[0].shape[2]], axis=1)
    for target, own in zip(task.targets, (state, forcing), strict=False):
        target.write(np.stack(list(own.swapaxes(0, 1)), axis=-1), slice(start, stop))
    trained = state[: max(task.train_frames - start, 0)]
    moments = Moments.of(np.moveaxis(trained, 0, -1)) if len(trained) else None
    return (~np.isnan(state)).sum(axis=(1, 2)), moments


def publish(pending: PendingGroup) -> None:
    """Write the small arrays and all metadata, as a UGRID data set."""
    store, schema = pending.store, pending.schema
    group, origin = level_group(pending.name, pending.index), f"source/{pending.index}"
    write_times(store, group, arrays.read(store, f"{origin}/time"), schema)
    arrays.write(store, f"{group}/observed", pending.observed, ("time",))
    for target in pending.targets:
        target.publish()
    if pending.is_new:
        write_mesh(store, group, pending.mesh, schema)
        labels = {"feature": schema.variables, "forcing_field": schema.forcing}
        for dim, names in {**labels, "static_field": schema.static}.items():
            if names:
                arrays.write(store, f"{group}/{dim}", names, (dim,))
        if schema.static:
            static = arrays.read(store, f"{origin}/static")[pending.mesh.source_nodes]
            arrays.write(store, f"{group}/static", static, ("node", "static_field"), **ON_NODES)
    attributes = {
        "Conventions": "CF-1.11 UGRID-1.0",
        "trajectory": pending.entry.name,
        "units": dict(zip(schema.variables, schema.units, strict=True)),
        "first_val_frame": pending.entry.cuts[0],
        "first_test_frame": pending.entry.cuts[1],
    }
    arrays.write_group(store, group, attributes)
