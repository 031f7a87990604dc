"""Append to a store. Nothing shows until the new manifest is written."""

import logging
import operator
from dataclasses import replace

import numpy as np

from data_prep.assemble import splits
from data_prep.assemble.fields import all_fields, expand
from data_prep.assemble.grouping import group_pieces
from data_prep.assemble.trajectories import SourceTrajectory, assemble_for_store
from data_prep.assemble.units import settings_for
from data_prep.convert import scanning, source_values
from data_prep.convert.creating import begin_trajectory
from data_prep.convert.levels import LevelWriter
from data_prep.convert.source_values import WriteJob
from data_prep.convert.tasks import TaskRunner
from data_prep.io.errors import UserError, listing, require
from data_prep.settings import DataSettings
from data_prep.sources import finding
from data_prep.sources.changes import Changes, compare
from data_prep.store import arrays, keys
from data_prep.store.manifest import UNFINISHED, TrajectoryEntry, read_manifest
from data_prep.store.reading import read_source_nodes

log = logging.getLogger(__name__)


def append(store: str, data: DataSettings, runner: TaskRunner) -> None:
    """Add later frames, late values and new trajectories. Meshes, statistics and splits stay."""
    manifest, (found, others) = read_manifest(store), finding.find(data)
    if not (changes := compare(manifest.files, found)):
        return  # Another process has just appended them.
    pieces, files = scanning.scan(found, others, settings_for(manifest.schema, data), runner)
    schema, before = manifest.schema, manifest.trajectories
    nodes = {key: read_source_nodes(store, key) for key in {entry.nodes_key for entry in before}}
    domains = {entry.name: nodes[entry.nodes_key].domain for entry in before}
    names = [*expand(all_fields(pieces), schema.variables, "data.variables"), *schema.inputs]
    groups, _ = group_pieces(pieces, names, data, schema, manifest.grouping, domains)
    trajectories = {
        own.name: assemble_for_store(own, schema, data, manifest.dtype) for own in groups
    }
    for index, entry in enumerate(before):
        _check_continues(store, index, entry, trajectories.get(entry.name), changes)
    cuts = splits.extend(
        data.split,
        {name: own.times for name, own in trajectories.items()},
        schema,
        {entry.name: entry.cuts for entry in before},
    )
    jobs = [
        WriteJob(i, trajectories[e.name], e.chunk, e.frames, data.revise)
        for i, e in enumerate(before)
    ]
    for name in (name for name in cuts if name not in domains):
        jobs.append(
            WriteJob(len(jobs), trajectories[name], source_values.chunk_length(trajectories[name]))
        )

    suspects = {file.url for file in (*changes.new, *changes.changed)}
    entries, grown = list(before), []
    try:
        for job, moments, seen in source_values.write_values(store, jobs, suspects, runner):
            own_cuts = cuts[job.trajectory.name]
            if job.kept:
                entries[job.index] = replace(before[job.index], cuts=own_cuts)
            else:
                entries.append(begin_trajectory(store, job, own_cuts, seen, nodes)[0])
            grown.append((job, moments))
    except UserError:
        keys.remove(store, UNFINISHED)
        raise
    after = replace(
        manifest, trajectories=entries, files=files, source=finding.public_entries(data)
    )
    origins = {job.index: source_values.values_array(store, job) for job, _ in grown}
    writers = [LevelWriter(store, after, choice, before) for choice in manifest.levels.values()]
    firsts = {job.index: source_values.first_written(job, moments) for job, moments in grown}
    pending = [task for own in writers for task in own.write_chunks(origins, runner, firsts)]
    for job, moments in grown:
        source_values.publish(store, job, moments)
    list(runner.map(operator.call, pending, "Writing meshes"))
    after.write(store)
    keys.remove(store, UNFINISHED)
    frames = sum(entry.frames for entry in entries) - sum(entry.frames for entry in before)
    log.info("Appended %d frames; %d trajectories are new", frames, len(entries) - len(before))


def _check_continues(
    store: str, index: int, entry: TrajectoryEntry, found: SourceTrajectory | None, changes: Changes
) -> None:
    stored = arrays.read(store, f"source/{index}/time")[: entry.frames]
    require(
        found is not None and np.array_equal(found.times[: entry.frames], stored),
        f"The sources have changed: with {listing([*changes.new, *changes.changed])}, the "
        f"trajectory {entry.name} no longer begins with the {entry.frames:,} frames in {store}. "
        "Only later frames can be appended; prepare a new data.store.",
    )
