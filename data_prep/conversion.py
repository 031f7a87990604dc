"""The Dask job: write a new store, or add a level to one. The manifest commits each."""

import logging
from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from data_prep import sources, splits, statistics
from data_prep.assembly import Assembly, assemble
from data_prep.digest import digest
from data_prep.errors import UserError, require
from data_prep.meshing.triangulate import check_spread
from data_prep.moments import Moments
from data_prep.readers.piece import UnreadableError
from data_prep.records import Schema
from data_prep.scanning import Scan
from data_prep.settings import STORE_KEYS, DataSettings
from data_prep.splits import Cuts
from data_prep.store import arrays, keys, levels, source
from data_prep.store.arrays import Array
from data_prep.store.manifest import GROUPS, UNFINISHED, Entry, Manifest, Recipe, find_manifest
from data_prep.store.sites import Site
from data_prep.store.source import Job
from data_prep.workers import Workers

log = logging.getLogger(__name__)


def create(
    store: str,
    scan: Scan,
    data: DataSettings,
    choose_level: Callable[[Manifest], Recipe],
    min_frames: int,
    workers: Workers,
) -> None:
    """Write a store with one level, unless another process has done so meanwhile."""
    log.debug("Putting the files in order")
    assembly = assemble(scan.pieces, data)
    times = {series.name: series.times for series in assembly.series}
    cuts = splits.divide(data.split, times, assembly.schema)
    _check_frames(cuts, times, assembly.schema, data, min_frames)
    used = [series for series in assembly.series if series.name in cuts]
    for domain in {series.domain.key: series.domain for series in used}.values():
        points = domain.coordinates
        check_spread(points[np.isfinite(points).all(axis=1)])
    used[0].read_static(assembly.schema)  # a mistake in data.fixed shows before the long work
    jobs = [Job(index, series, source.chunk_length(series)) for index, series in enumerate(used)]
    size = sum(s.domain.size * s.frames.width * len(s.times) * 4 for s in used)
    workers.expect(size)
    log.info(
        "Converting %s frames of %s on %s nodes into %s",
        f"{sum(len(series.times) for series in used):,}",
        ", ".join(assembly.schema.variables), f"{used[0].domain.size:,}", store,
    )  # fmt: skip

    with keys.locked(store):
        if find_manifest(store) is not None:
            return
        _begin(store, digest(assembly.schema.to_json(), [job.chunk for job in jobs]))
        try:
            manifest = _write_source(store, jobs, cuts, assembly, scan, data, workers)
            add_level(store, manifest, choose_level(manifest), workers)
        except UserError as error:
            # Hours of conversion are worth keeping while one damaged file is replaced.
            if not (workers.large and isinstance(error, UnreadableError)):
                keys.remove(store)
            raise
        keys.remove(store, UNFINISHED)


def add_level(store: str, manifest: Manifest, recipe: Recipe, workers: Workers) -> None:
    indices = range(len(manifest.trajectories))
    origins = {index: Array.open(store, source.values_path(index)) for index in indices}
    workers.expect(sum(int(np.prod(origin.shape)) for origin in origins.values()))
    keys.remove(store, f"levels/{recipe.name}")  # what an interrupted attempt left
    pending = levels.write_chunks(store, manifest, recipe, origins, [], workers)
    list(workers.map(levels.publish, pending, "Writing meshes"))
    for group in (f"levels/{recipe.name}", *GROUPS, ""):
        arrays.write_group(store, group)
    replace(manifest, levels={**manifest.levels, recipe.name: recipe}).write(store)


def _check_frames(
    cuts: dict[str, Cuts],
    times: dict[str, np.ndarray],
    schema: Schema,
    data: DataSettings,
    needed: int,
) -> None:
    every = np.concatenate(list(times.values()))
    period = " to ".join(schema.format_time(time) for time in (every.min(), every.max()))
    context = f" (The data runs from {period}; data.split={data.split}.)"
    require(any(own[0] for own in cuts.values()), "No frame is left for training." + context)
    if problem := splits.shortage(list(cuts.values()), needed):
        raise UserError(problem + context)
    if problem := splits.shortage(list(cuts.values()), 2):
        log.warning("This store cannot be trained on. %s", problem)
    if len(cuts) < len(times):
        log.info("Left out %d trajectories that data.split does not list", len(times) - len(cuts))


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


def write_site(
    store: str, job: Job, cuts: Cuts, seen: np.ndarray, schema: Schema, sites: dict[str, Site]
) -> tuple[Entry, Moments]:
    """Write a new trajectory's static inputs and, if it is new too, its site."""
    static, fixed = job.series.read_static(schema)
    site = Site.of(job.series.domain, seen, fixed, schema)
    if sites.setdefault(site.key, site) is site:
        site.write(store)
    if schema.static:
        arrays.write(store, f"source/{job.index}/static", static, ("node", "static_field"))
    entry = Entry(job.series.name, site.key, cuts, job.chunk, int(site.usable.sum()))
    return entry, Moments.of(static[site.usable].T[None])


def _write_source(
    store: str,
    jobs: list[Job],
    cuts: dict[str, Cuts],
    assembly: Assembly,
    scan: Scan,
    data: DataSettings,
    workers: Workers,
) -> Manifest:
    schema = assembly.schema
    sites: dict[str, Site] = {}
    entries, samples, contents = [], [], []
    results = source.write_values(store, jobs, schema, scan.stamps, set(), workers)
    for job, written in zip(jobs, results, strict=True):
        assert written is not None
        times = job.series.times
        entry, static = write_site(store, job, cuts[job.series.name], written.seen, schema, sites)
        source.publish(store, job, schema, written)
        entries.append(entry)
        contents.append(
            digest(entry.site, entry.cuts, times, written.moments.packed, static.packed)
        )
        if train := entry.cuts[0]:
            samples.append(statistics.Sample(times[:train], written.moments[:train], static))

    trained = [sites[key] for key in dict.fromkeys(e.site for e in entries if e.cuts[0])]
    points = np.concatenate([site.domain.coordinates[site.usable] for site in trained])
    return Manifest(
        identity=digest(schema.variables, schema.static, schema.forcing, data.daily, contents),
        schema=schema,
        statistics=statistics.fit(samples, schema.project(points), schema, data.daily),
        dtype=jobs[0].series.frames.dtype,
        kind=jobs[0].series.domain.kind,
        settings={key: value for key, value in asdict(data).items() if key in STORE_KEYS},
        source=sources.public_entries(data),
        files=scan.files,
        grouping=assembly.mode,
        trajectories=entries,
    )
