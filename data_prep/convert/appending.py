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
from data_prep.convert.entries import EntryWriter, planned_entries
from data_prep.convert.levels import LevelWriter
from data_prep.convert.source_values import WriteJob
from data_prep.convert.tasks import TaskRunner
from data_prep.io.errors import UserError, listing
from data_prep.settings import DataSettings
from data_prep.sources import finding
from data_prep.sources.changes import Changes, compare
from data_prep.store import arrays, keys, layout
from data_prep.store.arrays import Array
from data_prep.store.manifest import UNFINISHED, read_manifest
from data_prep.store.reading import read_source_nodes, source_values_path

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
    stored = layout.source_groups(before)
    times = {name: arrays.read(store, f"source/{name}/time") for name in stored}
    for index, segments in layout.by_trajectory(list(stored.values())).items():
        kept = np.concatenate([times[group][segment.rows] for group, _, segment in segments])
        _check_continues(store, before[index].name, kept, trajectories, changes)
    cuts = splits.extend(
        data.split,
        {name: own.times for name, own in trajectories.items()},
        schema,
        {entry.name: entry.cuts for entry in before},
    )
    listed = [trajectories[name] for name in (*domains, *(x for x in cuts if x not in domains))]
    writer, jobs = EntryWriter(store, planned_entries(before, listed, cuts), nodes), []
    for name, group in layout.source_groups(writer.entries).items():
        members = [listed[segment.trajectory] for segment in group.segments]
        if name in stored:
            chunk = Array.open(store, source_values_path(name)).chunk_shape[0]
            jobs.append(WriteJob(group, members, chunk, stored[name].length, data.revise))
        else:
            jobs.append(WriteJob.new(group, members))
    suspects = {file.url for file in (*changes.new, *changes.changed)}
    entries, grown = writer.entries, {}
    try:
        for written in source_values.write_values(store, jobs, suspects, runner):
            if not written.job.kept:
                writer.begin(written)
            grown[written.job.group.name] = written
    except UserError:
        keys.remove(store, UNFINISHED)
        raise
    after = replace(
        manifest, trajectories=entries, files=files, source=finding.public_entries(data)
    )
    origins = {name: written.job.array(store) for name, written in grown.items()}
    writers = [LevelWriter(store, after, choice, before) for choice in manifest.levels.values()]
    firsts = {name: written.first for name, written in grown.items()}
    pending = [task for own in writers for task in own.write_chunks(origins, runner, firsts)]
    for written in grown.values():
        written.publish(store)
    list(runner.map(operator.call, pending, "Writing meshes"))
    after.write(store)
    keys.remove(store, UNFINISHED)
    frames = sum(entry.frames for entry in entries) - sum(entry.frames for entry in before)
    log.info("Appended %d frames; %d trajectories are new", frames, len(entries) - len(before))


def _check_continues(
    store: str, name: str, stored: np.ndarray, found: dict[str, SourceTrajectory], changes: Changes
) -> None:
    if name in found and np.array_equal(found[name].times[: len(stored)], stored):
        return
    raise UserError(
        f"The sources have changed: with {listing([*changes.new, *changes.changed])}, the "
        f"trajectory {name} no longer begins with the {len(stored):,} frames in {store}. "
        "Only later frames can be appended; prepare a new data.store."
    )
