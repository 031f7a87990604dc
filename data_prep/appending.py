"""Add later frames and new trajectories to a store. A new manifest commits them."""

import logging
from dataclasses import replace

import numpy as np

from data_prep import sources, splits
from data_prep.assembly import Series, assemble
from data_prep.changes import Changes, listing
from data_prep.conversion import write_site
from data_prep.errors import UserError, require
from data_prep.scanning import Scan
from data_prep.settings import DataSettings
from data_prep.store import arrays, keys, levels, source
from data_prep.store.manifest import UNFINISHED, Entry, Manifest
from data_prep.store.sites import Site
from data_prep.store.source import Job
from data_prep.workers import Workers

log = logging.getLogger(__name__)


def append(
    store: str,
    manifest: Manifest,
    scan: Scan,
    changes: Changes,
    data: DataSettings,
    workers: Workers,
) -> None:
    """Meshes, statistics and split boundaries stay."""
    schema, before = manifest.schema, manifest.trajectories
    sites = {key: Site.read(store, key) for key in {entry.site for entry in before}}
    domains = {entry.name: sites[entry.site].domain for entry in before}
    found = assemble(scan.pieces, data, schema, mode=manifest.grouping, domains=domains).series
    series = {
        own.name: replace(own, frames=replace(own.frames, dtype=manifest.dtype)) for own in found
    }
    for index, entry in enumerate(before):
        _check_continues(store, index, entry, series.get(entry.name), changes)
    cuts = splits.extend(
        data.split,
        {name: own.times for name, own in series.items()},
        schema,
        {entry.name: entry.cuts for entry in before},
    )
    jobs = [Job(i, series[e.name], e.chunk, e.frames) for i, e in enumerate(before)]
    for name in (name for name in cuts if name not in domains):
        jobs.append(Job(len(jobs), series[name], source.chunk_length(series[name])))

    suspect = {file.url for file in (*changes.new, *changes.changed)}
    suspects = {path for path, file in scan.origins.items() if file.url in suspect}
    entries, grown = list(before), []
    results = source.write_values(store, jobs, schema, scan.stamps, suspects, workers)
    try:
        for job, written in zip(jobs, results, strict=True):
            own_cuts = cuts[job.series.name]
            if written is not None and job.kept:
                entries[job.index] = replace(before[job.index], cuts=own_cuts)
            elif written is not None:
                entries.append(write_site(store, job, own_cuts, written.seen, schema, sites)[0])
            grown += [] if written is None else [(job, written)]
    except UserError:
        keys.remove(store, UNFINISHED)
        raise
    after = replace(
        manifest, trajectories=entries, files=scan.files, source=sources.public_entries(data)
    )
    origins = {job.index: source.values_array(store, job) for job, _ in grown}
    pending = [
        part
        for recipe in manifest.levels.values()
        for part in levels.write_chunks(store, after, recipe, origins, before, workers)
    ]
    for job, written in grown:
        source.publish(store, job, schema, written)
    list(workers.map(levels.publish, pending, "Writing meshes"))
    after.write(store)
    keys.remove(store, UNFINISHED)
    frames = sum(entry.frames for entry in entries) - sum(entry.frames for entry in before)
    log.info("Appended %d frames; %d trajectories are new", frames, len(entries) - len(before))


def _check_continues(
    store: str, index: int, entry: Entry, series: Series | None, changes: Changes
) -> None:
    stored = arrays.read(store, f"source/{index}/time")[: entry.frames]
    require(
        series is not None and np.array_equal(series.times[: entry.frames], stored),
        f"The sources have changed: with {listing([*changes.new, *changes.changed])}, the "
        f"trajectory {entry.name} no longer begins with the {entry.frames:,} frames in {store}. "
        "Only later frames can be appended; prepare a new data.store.",
    )
