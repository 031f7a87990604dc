"""Write a level from the store's own source values; no raw file is needed."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from data_prep.convert.moments import Moments
from data_prep.convert.tasks import TaskRunner
from data_prep.meshing import mesh_source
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
class LevelWriter:
    store: str
    manifest: Manifest
    choice: NodeChoice
    kept: list[TrajectoryEntry]
    """The trajectories as the level holds them already."""

    def write_chunks(
        self, origins: dict[int, Array], runner: TaskRunner, firsts: dict[int, int] | None = None
    ) -> list[Callable[[], None]]:
        """Copy these trajectories from their source values, each from its frame in `firsts` on.

        Return a task for each trajectory, which makes its new chunks visible.
        """
        entries = self.manifest.trajectories
        meshes = self._meshes([entries[index].nodes_key for index in origins], runner)
        copies, targets, observed = [], {}, {}
        for index, origin in origins.items():
            entry, kept = entries[index], (firsts or {}).get(index, 0)
            nodes = np.asarray(meshes[entry.nodes_key].source_nodes)
            targets[index] = self._arrays(index, len(nodes))
            span = max(entry.chunk, targets[index][0].chunk)
            for start in range(kept // span * span, entry.frames, span):
                frames = range(start, min(start + span, entry.frames))
                copies.append(_Copy(index, origin, targets[index], nodes, frames, entry.cuts[0]))
            # The counts of new frames are filled in below.
            before = arrays.read(self.store, f"{self._group(index)}/observed") if kept else [0]
            observed[index] = np.resize(before, entry.frames)

        moments: dict[str, Moments] = {}
        results = runner.map(_copy, copies, f"Writing level {self.choice.name}")
        for copy, (counts, trained) in zip(copies, results, strict=True):
            observed[copy.index][copy.frames] = counts
            key = entries[copy.index].nodes_key
            if trained is not None:
                moments[key] = moments[key] + trained if key in moments else trained
        for key in moments.keys() - {entry.nodes_key for entry in self.kept}:
            mean, std = moments[key].mean_and_std()
            meshes[key] = replace(meshes[key], node_mean=mean.T, node_std=std.T)
        # A task must not carry the list of all trajectories to its worker.
        publish = partial(publish_level, self.store, self.manifest.schema, self.choice.name)
        new = {i: meshes[entries[i].nodes_key] for i in origins if i >= len(self.kept)}
        return [
            partial(publish, i, entries[i], targets[i], observed[i], new.get(i)) for i in origins
        ]

    def _group(self, index: int) -> str:
        return level_group(self.choice.name, index)

    def _meshes(self, keys: list[str], runner: TaskRunner) -> dict[str, Mesh]:
        groups = {entry.nodes_key: self._group(index) for index, entry in enumerate(self.kept)}
        read = partial(read_mesh, self.store, self.manifest.schema)
        meshes = {key: read(groups[key]) for key in groups.keys() & set(keys)}
        new = [key for key in dict.fromkeys(keys) if key not in groups]
        build = partial(_mesh, self.store, self.manifest.schema, self.choice)
        meshes |= dict(zip(new, runner.map(build, new, "Meshing"), strict=True))
        usable = {entry.nodes_key: entry.usable for entry in self.manifest.trajectories}
        lost = sum(self.choice.count(usable[key]) - len(meshes[key].points) for key in new)
        if lost and not self.choice.hold_out:
            log.warning("Left out %d nodes that repeat another, or that no cell can reach", lost)
        return meshes

    def _arrays(self, index: int, nodes: int) -> list[Array]:
        """Describe a trajectory's state and, if there is any, its forcing."""
        schema, dtype = self.manifest.schema, self.manifest.dtype
        entry = self.manifest.trajectories[index]
        frame_bytes = nodes * len(schema.variables) * np.dtype(dtype).itemsize
        chunk = arrays.frames_a_chunk(frame_bytes, _CHUNK_BYTES, min(4 * entry.chunk, _MOST_FRAMES))
        coordinates = " ".join(f"node_{axis}" for axis in "xyz"[: len(schema.coordinates)])
        sizes, group = {"time": entry.frames, "node": nodes}, self._group(index)
        plan = partial(Array.plan, self.store, attributes={**ON_NODES, "coordinates": coordinates})
        found = [plan(f"{group}/state", {**sizes, "feature": len(schema.variables)}, dtype, chunk)]
        if count := len(schema.forcing):
            found.append(plan(f"{group}/forcing", {**sizes, "forcing_field": count}, dtype, chunk))
        return found


def _mesh(store: str, schema: Schema, choice: NodeChoice, key: str) -> Mesh:
    return mesh_source(read_source_nodes(store, key), schema, choice)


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


def publish_level(
    store: str, schema: Schema, level: str, index: int, entry: TrajectoryEntry,
    targets: list[Array], observed: np.ndarray, new_mesh: Mesh | None,
) -> None:  # fmt: skip
    """Write a trajectory's small arrays and all its metadata, as a UGRID data set."""
    group, origin = level_group(level, index), f"source/{index}"
    write_times(store, group, arrays.read(store, f"{origin}/time"), schema)
    arrays.write(store, f"{group}/observed", observed, ("time",))
    for target in targets:
        target.publish()
    if new_mesh:
        write_mesh(store, group, new_mesh, schema)
    if new_mesh and schema.static:
        static = arrays.read(store, f"{origin}/static")[new_mesh.source_nodes]
        arrays.write(store, f"{group}/static", static, ("node", "static_field"), **ON_NODES)
    attributes = {
        "Conventions": "CF-1.11 UGRID-1.0",
        "trajectory": entry.name,
        "units": {name: schema.all_units[name] for name in (*schema.variables, *schema.inputs)},
        "long_names": {k: x["long_name"] for k, x in schema.attributes.items() if "long_name" in x},
        "first_val_frame": entry.cuts[0],
        "first_test_frame": entry.cuts[1],
    }
    arrays.write_group(store, group, attributes)
