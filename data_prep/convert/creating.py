"""Write a new store, or add a level to one. The manifest commits each."""

import logging
import operator
from dataclasses import replace

import numpy as np

from data_prep.assemble import splits
from data_prep.assemble.fields import value_type
from data_prep.assemble.inference import infer_schema
from data_prep.assemble.trajectories import SourceTrajectory, assemble_for_store
from data_prep.convert import source_values, statistics
from data_prep.convert.entries import EntryWriter, planned_entries
from data_prep.convert.levels import LevelWriter
from data_prep.convert.source_values import WriteJob
from data_prep.convert.tasks import TaskRunner
from data_prep.io import limits
from data_prep.io.errors import UnreadableError, UserError
from data_prep.io.formats import digest, to_tree
from data_prep.io.roles import Role, values_with
from data_prep.meshing.triangulation import check_spread
from data_prep.readers.piece import Piece
from data_prep.records import DEFAULT_NODES, NodeChoice, Statistics
from data_prep.settings import DataSettings
from data_prep.sources import finding
from data_prep.sources.finding import SourceFile
from data_prep.store import arrays, keys, layout
from data_prep.store.arrays import Array
from data_prep.store.manifest import (
    GROUPS,
    UNFINISHED,
    Manifest,
    TrajectoryEntry,
    choose_level,
    find_manifest,
)
from data_prep.store.reading import source_values_path

log = logging.getLogger(__name__)


def create(
    store: str,
    pieces: list[Piece],
    files: list[SourceFile],
    data: DataSettings,
    min_frames: int,
    runner: TaskRunner,
) -> None:
    """Write a store with one level, unless another process has done so meanwhile."""
    log.debug("Putting the files in order")
    schema, groups, grouping = infer_schema(pieces, data)
    dtype = value_type(pieces, schema.variables)
    found = [assemble_for_store(group, schema, data, dtype) for group in groups]
    times = {own.name: own.times for own in found}
    cuts = splits.divide(data.split, times, schema)
    splits.require_enough(cuts, times, schema, data.split, min_frames)
    used = [own for own in found if own.name in cuts]
    for domain in {own.domain.key: own.domain for own in used}.values():
        points = domain.coordinates
        check_spread(points[np.isfinite(points).all(axis=1)])
    for own in {own.domain.key: own for own in used}.values():
        _check_mesh_size(own, data)
    used[0].read_static()  # a mistake in data.fixed shows before the long work
    entries = planned_entries([], used, cuts)
    jobs = [
        WriteJob.new(group, [used[segment.trajectory] for segment in group.segments])
        for group in layout.source_groups(entries).values()
    ]
    runner.expect(sum(own.domain.size * own.frames.width * len(own.times) * 4 for own in used))
    frames, names = sum(len(own.times) for own in used), ", ".join(schema.variables)
    log.info(
        f"Converting {frames:,} frames of {names} on {used[0].domain.size:,} nodes into {store}"
    )

    with keys.locked(store):
        if find_manifest(store) is not None:
            return
        _begin(store, digest(to_tree(schema), [(job.group.name, job.chunk) for job in jobs]))
        try:
            figures, contents = _write_source(store, jobs, entries, data.daily, runner)
            manifest = Manifest(
                identity=digest(
                    schema.variables, schema.static, schema.forcing, data.daily, contents
                ),
                schema=schema,
                statistics=figures,
                dtype=dtype,
                kind=used[0].domain.kind,
                settings=values_with(data, Role.STORE_IDENTITY),
                source=finding.public_entries(data),
                files=files,
                grouping=grouping,
                trajectories=entries,
            )
            add_level(store, manifest, choose_level(data, manifest), runner)
        except UserError as error:
            # Hours of conversion are worth keeping while one damaged file is replaced.
            if not (runner.large and isinstance(error, UnreadableError)):
                keys.remove(store)
            raise
        keys.remove(store, UNFINISHED)


def add_level(store: str, manifest: Manifest, choice: NodeChoice, runner: TaskRunner) -> None:
    groups = layout.source_groups(manifest.trajectories)
    origins = {name: Array.open(store, source_values_path(name)) for name in groups}
    runner.expect(sum(int(np.prod(origin.shape)) for origin in origins.values()))
    keys.remove(store, f"levels/{choice.name}")  # what an interrupted attempt left
    pending = LevelWriter(store, manifest, choice, []).write_chunks(origins, runner)
    list(runner.map(operator.call, pending, "Writing meshes"))
    for group in (f"levels/{choice.name}", *GROUPS, ""):
        arrays.write_group(store, group)
    replace(manifest, levels={**manifest.levels, choice.name: choice}).write(store)


def _check_mesh_size(trajectory: SourceTrajectory, data: DataSettings) -> None:
    """A grid's land is known only after converting, but its first frame shows some of the sea."""
    usable = trajectory.domain.size
    choice = NodeChoice(data.nodes or DEFAULT_NODES[trajectory.domain.kind]["store"])
    if trajectory.domain.kind == "grid" and choice.count(usable) > limits.MAX_MESH_NODES:
        usable = int((~np.isnan(trajectory.values[:1])).any(axis=(0, 2)).sum())
    limits.check(
        choice.count(usable), limits.MAX_MESH_NODES, "nodes in a mesh", "Lower data.nodes."
    )


def _begin(store: str, plan: str) -> None:
    """Mark the store as unfinished; keep earlier work only if it followed the same plan."""
    earlier = keys.read(store, f"{UNFINISHED}/plan")
    if earlier == plan.encode():
        log.info("Continuing after %d chunks", len(keys.contents(store, UNFINISHED)) - 1)
        return
    if earlier is not None:
        for receipt in set(keys.contents(store, UNFINISHED)) - {"plan"}:
            keys.remove(store, f"{UNFINISHED}/{receipt}")
        for group in GROUPS:
            keys.remove(store, group)
    keys.write(store, f"{UNFINISHED}/plan", plan.encode())


def _write_source(
    store: str,
    jobs: list[WriteJob],
    entries: list[TrajectoryEntry],
    daily: list[str],
    runner: TaskRunner,
) -> tuple[Statistics, list[str]]:
    """Complete the entries. Return the statistics, and a digest of each trajectory's contents."""
    schema, writer = jobs[0].trajectories[0].schema, EntryWriter(store, entries)
    contents, training = [""] * len(entries), []
    for written in source_values.write_values(store, jobs, set(), runner):
        job, statics = written.job, writer.begin(written)
        written.publish(store)
        for own, segment, static in zip(job.trajectories, job.group.segments, statics, strict=True):
            entry, moments = entries[segment.trajectory], written.moments[segment.rows]
            contents[segment.trajectory] = digest(
                entry.nodes_key, entry.cuts, own.times, moments.packed, static.packed
            )
            if count := entry.cuts[0]:
                training.append((own.times[:count], moments[:count], static))
    trained = [
        writer.nodes[key] for key in dict.fromkeys(e.nodes_key for e in entries if e.cuts[0])
    ]
    points = np.concatenate([nodes.domain.coordinates[nodes.usable] for nodes in trained])
    return statistics.fit(training, schema.project(points), schema, daily), contents
