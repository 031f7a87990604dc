"""From settings to a level: build the store if it is missing, or check it and add what it lacks.

The conversion's libraries are imported only when there is something to convert.
"""

import logging
import re
from dataclasses import asdict
from functools import partial

from data_prep import locations, sources, splits
from data_prep.changes import compare, listing
from data_prep.errors import UserError, require
from data_prep.records import Level
from data_prep.settings import STORE_KEYS, DaskSettings, DataSettings
from data_prep.store import keys
from data_prep.store.manifest import (
    GROUPS,
    MANIFEST,
    UNFINISHED,
    Manifest,
    Recipe,
    find_manifest,
    read_manifest,
)
from data_prep.store.reading import open_level
from data_prep.workers import Workers

log = logging.getLogger(__name__)

DEFAULT_NODES = {"grid": 2_000, "stations": 2_000, "mesh": 50_000}


def prepare(
    data: DataSettings,
    dask: DaskSettings | None = None,
    *,
    append: bool = False,
    min_frames: int = 2,
) -> Level:
    """Return the level that `data` describes. `append` takes in new source files.

    Every split must have `min_frames` frames in a row, or nothing is written.
    """
    require(data.store, "Set data.store to the path of the store.")
    store = locations.absolute(str(data.store)).rstrip("/")
    with Workers(dask or DaskSettings()) as workers:
        if find_manifest(store) is None and data.source is not None:
            _create(store, data, min_frames, workers)
        manifest = read_manifest(store)
        _check_settings(store, manifest, data)
        if _changes(store, manifest, data, append):
            with keys.locked(store):
                _append(store, data, workers)
            manifest = read_manifest(store)
        if problem := splits.shortage([e.cuts for e in manifest.trajectories], min_frames):
            raise UserError(problem)
        recipe = choose_level(data, manifest)
        if recipe.name not in manifest.levels:
            with keys.locked(store):
                _add_level(store, recipe, workers)
        log.debug("Opening the store")
        return open_level(store, recipe.name)


def choose_level(data: DataSettings, manifest: Manifest) -> Recipe:
    nodes = data.nodes
    if nodes is None:
        first = next(iter(manifest.levels.values()), None)
        if first and (data.sampler, data.seed) == (DataSettings.sampler, DataSettings.seed):
            return first
        nodes = first.nodes if first else DEFAULT_NODES[manifest.kind]
    recipe = Recipe(nodes, data.sampler, data.seed)
    if all(recipe.count(entry.usable) == entry.usable for entry in manifest.trajectories):
        return Recipe(1.0, DataSettings.sampler, DataSettings.seed)
    return recipe


def check_vacant(store: str) -> None:
    found = {name for name in keys.contents(store) if not re.search(r"\.(lock|partial)$", name)}
    ours = found <= {UNFINISHED, MANIFEST, "zarr.json", *GROUPS} and found & {UNFINISHED, MANIFEST}
    require(
        not found or ours,
        f"data.store={store} exists, but is not a store. Choose another path, or delete it.",
    )


def _create(store: str, data: DataSettings, min_frames: int, workers: Workers) -> None:
    found = sources.find(data)
    check_vacant(store)
    from data_prep import conversion, scanning

    scan = scanning.scan(found, data, workers)
    conversion.create(store, scan, data, partial(choose_level, data), min_frames, workers)


def _append(store: str, data: DataSettings, workers: Workers) -> None:
    from data_prep import appending, scanning

    manifest, found = read_manifest(store), sources.find(data)
    if changes := compare(manifest.files, found):
        scan = scanning.scan(found, data, workers)
        appending.append(store, manifest, scan, changes, data, workers)


def _add_level(store: str, recipe: Recipe, workers: Workers) -> None:
    from data_prep import conversion

    manifest = read_manifest(store)
    if recipe.name not in manifest.levels:
        log.info("Adding the level %s to %s", recipe.name, store)
        conversion.add_level(store, manifest, recipe, workers)


def _check_settings(store: str, manifest: Manifest, data: DataSettings) -> None:
    given, defaults = asdict(data), asdict(DataSettings())
    if data.variables == list(manifest.schema.variables):
        given["variables"] = manifest.settings["variables"]
    differing = [
        f"data.{key} is {given[key]} here, but {manifest.settings[key]} in the store"
        for key in STORE_KEYS
        if given[key] != manifest.settings[key]
        and (data.source is not None or given[key] != defaults[key])
    ]
    require(
        not differing,
        f"The store {store} was made with other settings: {'; '.join(differing)}. Choose another "
        "data.store, or leave out these settings and data.source to use it as it is.",
    )


def _changes(store: str, manifest: Manifest, data: DataSettings, append: bool) -> bool:
    """Return whether there is something to append; refuse all other changes of the sources."""
    if data.source is None:
        return False
    try:
        changes = compare(manifest.files, sources.find(data))
    except locations.NoSourceError:
        if sources.public_entries(data) != manifest.source:
            raise
        log.warning("The source files are gone; using %s as it is", store)
        return False
    require(
        not changes.gone,
        f"The store {store} was made from other sources ({', '.join(manifest.source[:3])}): "
        f"data.source lacks {listing(changes.gone)}. Choose another data.store, or leave "
        "out data.source to use it as it is.",
    )
    found = {"new": changes.new, "changed": changes.changed}
    what = "; ".join(f"{kind}: {listing(own)}" for kind, own in found.items() if own)
    require(
        append or not changes,
        f"The sources differ from those of {store} ({what}). Run `python -m fen_dist.prepare` "
        "with the same data settings to append new frames, or choose another data.store.",
    )
    return bool(changes)
