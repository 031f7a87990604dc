"""From settings to a level: build the store if it is missing, or check it and add what it lacks.

The conversion's libraries are imported only when there is something to convert.
"""

import logging
from dataclasses import asdict

from data_prep.assemble import splits
from data_prep.convert.tasks import TaskRunner
from data_prep.io import urls
from data_prep.io.errors import UserError, listing, require
from data_prep.io.roles import Role, values_with
from data_prep.records import Level
from data_prep.settings import DaskSettings, DataSettings
from data_prep.sources import finding
from data_prep.sources.changes import compare
from data_prep.store import keys
from data_prep.store.manifest import (
    Manifest,
    check_vacant,
    choose_level,
    find_manifest,
    read_manifest,
)
from data_prep.store.reading import open_level

log = logging.getLogger(__name__)


def prepare(
    data: DataSettings,
    dask: DaskSettings | None = None,
    *,
    append: bool = False,
    min_frames: int = 2,
) -> Level:
    """Return the level that `data` describes, building the store or the level if it is missing.

    Args:
        data: The `data.*` settings. `data.store` must be set.
        dask: Where the conversion runs. By default, a large one starts a local cluster.
        append: Whether to take in source files that the store lacks. Otherwise they are refused.
        min_frames: Every split must have this many frames in a row, or nothing is written.

    Example:
        level = data_prep.prepare(data_prep.DataSettings(source="currents/", store="a.zarr"))
    """
    require(data.store, "Set data.store to the path of the store.")
    store = urls.absolute(str(data.store)).rstrip("/")
    with TaskRunner(dask or DaskSettings()) as runner:
        if find_manifest(store) is None and data.source is not None:
            found = finding.find(data)
            check_vacant(store)
            from data_prep.convert import creating, scanning

            creating.create(store, *scanning.scan(*found, data, runner), data, min_frames, runner)
        manifest = read_manifest(store)
        _check_settings(store, manifest, data)
        if _needs_append(store, manifest, data, append):
            from data_prep.convert import appending

            with keys.locked(store):
                appending.append(store, data, runner)
            manifest = read_manifest(store)
        if problem := splits.shortage([e.cuts for e in manifest.trajectories], min_frames):
            raise UserError(problem)
        choice = choose_level(data, manifest)
        if choice.name not in manifest.levels:
            from data_prep.convert import creating

            with keys.locked(store):
                # Another process may have added it meanwhile.
                if choice.name not in (manifest := read_manifest(store)).levels:
                    log.info("Adding the level %s to %s", choice.name, store)
                    creating.add_level(store, manifest, choice, runner)
        log.debug("Opening the store")
        return open_level(store, choice.name)


def lists_other_sources(data: DataSettings) -> bool:
    """Return whether `data.store` exists and names other sources, as it may after an append."""
    manifest = find_manifest(urls.absolute(str(data.store)).rstrip("/"))
    return manifest is not None and manifest.source != finding.public_entries(data)


def _check_settings(store: str, manifest: Manifest, data: DataSettings) -> None:
    given, defaults = values_with(data, Role.STORE_IDENTITY), asdict(DataSettings())
    if data.variables == list(manifest.schema.variables):
        given["variables"] = manifest.settings["variables"]
    differing = [
        f"data.{key} is {given[key]} here, but {manifest.settings[key]} in the store"
        for key in given
        if given[key] != manifest.settings[key]
        and (data.source is not None or given[key] != defaults[key])
    ]
    require(
        not differing,
        f"The store {store} was made with other settings: {'; '.join(differing)}. Choose another "
        "data.store, or leave out these settings and data.source to use it as it is.",
    )


def _needs_append(store: str, manifest: Manifest, data: DataSettings, append: bool) -> bool:
    """Return whether there is something to append; refuse all other changes of the sources."""
    if data.source is None:
        return False
    try:
        changes = compare(manifest.files, finding.find(data)[0])
    except urls.NoSourceError:
        if finding.public_entries(data) != manifest.source:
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
