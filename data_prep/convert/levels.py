"""Write a level from the store's own source values; no raw file is needed."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from data_prep.convert.moments import Moments
from data_prep.convert.tasks import TaskRunner
from data_prep.meshing import mesh_source
from data_prep.records import Mesh, NodeChoice, Schema, curve
from data_prep.store import arrays, layout
from data_prep.store.arrays import Array
from data_prep.store.layout import LevelGroup
from data_prep.store.manifest import Manifest, TrajectoryEntry
from data_prep.store.reading import level_group, read_mesh, read_source_nodes, read_static
from data_prep.store.writing import ON_NODES, write_mesh, write_static, write_times

log = logging.getLogger(__name__)

_CHUNK_BYTES = 1_000_000
"""A window reads few chunks, so small ones keep streaming cheap."""
_TASK_BYTES = 100_000_000
"""A task holds a chunk's frames at all nodes."""
_MOST_FRAMES = 1024


@dataclass(frozen=True)
class _Copy:
    """Whole chunks of a group, from the source nodes to the level's."""

    origin: Array
    targets: list[Array]
    """The state and, if there is any, the forcing."""
    nodes: np.ndarray
    first: int
    source_rows: np.ndarray
    trained: np.ndarray
    """Which of the rows go into the nodes' statistics."""


@dataclass(frozen=True)
class _Publication:
    """Writes a group's small arrays and all its metadata, as a UGRID data set."""

    store: str
    schema: Schema
    path: str
    group: LevelGroup
    entries: dict[int, TrajectoryEntry]
    """Those of its trajectories. A task must not carry the list of all to its worker."""
    targets: list[Array]
    observed: np.ndarray
    new_mesh: Mesh | None

    def __call__(self) -> None:
        store, schema, path, group = self.store, self.schema, self.path, self.group
        origin = f"source/{group.source}"
        write_times(store, path, arrays.read(store, f"{origin}/time")[group.source_rows], schema)
        arrays.write(store, f"{path}/observed", self.observed, ("time",))
        for target in self.targets:
            target.publish()
        if self.new_mesh:
            write_mesh(store, path, self.new_mesh, schema)
        if self.new_mesh and schema.static:
            static = read_static(store, origin)[group.members][:, self.new_mesh.source_nodes]
            write_static(store, path, static, bundle=group.is_bundle, **ON_NODES)
        described = schema.attributes.items()
        attributes: dict[str, object] = {
            "Conventions": "CF-1.11 UGRID-1.0",
            "units": {name: schema.all_units[name] for name in (*schema.variables, *schema.inputs)},
            "long_names": {name: x["long_name"] for name, x in described if "long_name" in x},
        }
        first, *_ = members = [self.entries[segment.trajectory] for segment in group.segments]
        if group.is_bundle:
            lengths = [len(segment.frames) for segment in group.segments]
            arrays.write(store, f"{path}/member", [x.name for x in members], ("member",))
            numbers = np.arange(len(members)).repeat(lengths)
            arrays.write(store, f"{path}/member_index", numbers, ("time",))
            arrays.write(store, f"{path}/split", group.splits(self.entries), ("time",))
        else:
            attributes |= {"trajectory": first.name, "first_val_frame": first.cuts[0]}
            attributes["first_test_frame"] = first.cuts[1]
        arrays.write_group(store, path, attributes)


@dataclass(frozen=True)
class LevelWriter:
    store: str
    manifest: Manifest
    choice: NodeChoice
    kept: list[TrajectoryEntry]
    """The trajectories as the level holds them already."""

    def write_chunks(
        self, origins: dict[str, Array], runner: TaskRunner, firsts: dict[str, int] | None = None
    ) -> list[Callable[[], None]]:
        """Copy these source groups' values, each from its row in `firsts` on.

        Return a task for each of the level's groups, which makes its new chunks visible.
        """
        entries = dict(enumerate(self.manifest.trajectories))
        groups = [x for x in layout.level_groups(self.manifest.trajectories) if x.source in origins]
        stored = {group.name: group.nodes_key for group in layout.level_groups(self.kept)}
        meshes = self._meshes([group.nodes_key for group in groups], stored, runner)
        copies, targets, observed, known = [], {}, {}, set(stored.values())
        for group in groups:
            origin, nodes = origins[group.source], np.asarray(meshes[group.nodes_key].source_nodes)
            targets[group.name] = own = self._arrays(group, len(nodes), origin.chunk_shape[0])
            rows, span = group.source_rows, max(origin.chunk_shape[0], own[0].chunk_shape[0])
            trained = (group.splits(entries) == 0) & (group.nodes_key not in known)
            kept = int(np.searchsorted(rows, (firsts or {}).get(group.source, 0)))
            for first in range(kept // span * span, len(rows), span):
                part = slice(first, first + span)
                copies.append((group, _Copy(origin, own, nodes, first, rows[part], trained[part])))
            # The counts of new frames are filled in below.
            before = arrays.read(self.store, f"{self._path(group.name)}/observed") if kept else [0]
            observed[group.name] = np.resize(before, len(rows))

        moments: dict[str, Moments] = {}
        results = runner.map(_copy, [x for _, x in copies], f"Writing level {self.choice.name}")
        for (group, copy), (counts, found) in zip(copies, results, strict=True):
            observed[group.name][copy.first : copy.first + len(counts)] = counts
            if found is not None:
                key = group.nodes_key
                moments[key] = moments[key] + found if key in moments else found
        for key, found in moments.items():
            mean, std = found.mean_and_std()
            meshes[key] = replace(meshes[key], node_mean=mean, node_std=std)
        return [
            _Publication(
                self.store,
                self.manifest.schema,
                self._path(group.name),
                group,
                {own.trajectory: entries[own.trajectory] for own in group.segments},
                targets[group.name],
                observed[group.name],
                None if group.name in stored else meshes[group.nodes_key],
            )
            for group in groups
        ]

    def _path(self, group: str) -> str:
        return level_group(self.choice.name, group)

    def _meshes(
        self, keys: list[str], stored: dict[str, str], runner: TaskRunner
    ) -> dict[str, Mesh]:
        holders = {key: self._path(group) for group, key in stored.items()}
        read = partial(read_mesh, self.store, self.manifest.schema)
        meshes = {key: read(holders[key]) for key in holders.keys() & set(keys)}
        new = [key for key in dict.fromkeys(keys) if key not in holders]
        build = partial(_mesh, self.store, self.manifest.schema, self.choice)
        meshes |= dict(zip(new, runner.map(build, new, "Meshing"), strict=True))
        usable = {entry.nodes_key: entry.usable for entry in self.manifest.trajectories}
        lost = sum(self.choice.count(usable[key]) - len(meshes[key].points) for key in new)
        if lost and not self.choice.hold_out:
            log.warning("Left out %d nodes that repeat another, or that no cell can reach", lost)
        return meshes

    def _arrays(self, group: LevelGroup, nodes: int, source_chunk: int) -> list[Array]:
        """Describe a group's state and, if there is any, its forcing."""
        schema, dtype, path = self.manifest.schema, self.manifest.dtype, self._path(group.name)
        widths = {"state": ("feature", len(schema.variables))}
        if schema.forcing:
            widths["forcing"] = "forcing_field", len(schema.forcing)
        node_bytes = len(schema.variables) * np.dtype(dtype).itemsize
        width = curve.BOX_NODES if nodes > curve.MOST_UNORDERED else nodes
        most = min(4 * source_chunk, _MOST_FRAMES, _TASK_BYTES // (nodes * node_bytes))
        chunk = {
            "time": arrays.frames_a_chunk(width * node_bytes, _CHUNK_BYTES, most),
            "node": width,
        }
        coordinates = " ".join(f"node_{axis}" for axis in "xyz"[: len(schema.coordinates)])
        attributes, sizes = (
            {**ON_NODES, "coordinates": coordinates},
            {"time": group.length, "node": nodes},
        )
        if group.segments[0].trajectory < len(self.kept) and not group.is_bundle:
            # An earlier release may have chunked it otherwise.
            chunk["time"], chunk["node"], _ = Array.open(self.store, f"{path}/state").chunk_shape
        return [
            Array.plan(
                self.store, f"{path}/{name}", {**sizes, dim: count}, dtype, chunk, attributes
            )
            for name, (dim, count) in widths.items()
        ]


def _mesh(store: str, schema: Schema, choice: NodeChoice, key: str) -> Mesh:
    return mesh_source(read_source_nodes(store, key), schema, choice)


def _copy(task: _Copy) -> tuple[np.ndarray, Moments | None]:
    origin, rows = task.origin, task.source_rows
    numbers, inside = np.divmod(rows, origin.chunk_shape[0])
    widths = [target.shape[2] for target in task.targets]
    found = [np.empty((len(rows), len(task.nodes), width), origin.dtype) for width in widths]
    columns = [own[..., column] for own in found for column in range(own.shape[2])]
    for number, first, count in zip(
        *np.unique(numbers, return_index=True, return_counts=True), strict=True
    ):
        chunk, own = origin.read_chunk((number, 0, 0)), inside[first : first + count]
        chunk = chunk[own[0] : own[-1] + 1] if np.ptp(own) < count else chunk[own]
        for column, values in enumerate(columns):
            values[first : first + count] = chunk[:, column].take(task.nodes, axis=1)
    for target, values in zip(task.targets, found, strict=True):
        target.write(values, task.first)
    state = found[0]
    trained = state if task.trained.all() else state[task.trained]
    counts = np.array([frame.size - np.count_nonzero(np.isnan(frame)) for frame in state])
    return counts, Moments.of(np.moveaxis(trained, 0, -1)) if len(trained) else None
