"""Where the data, the store and the run are: defaults, and paths that every worker can follow."""

import os
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import fsspec

from data_prep import locations
from data_prep.digest import digest
from data_prep.errors import UserError, require
from data_prep.settings import DEMO
from fen_dist.config.checking import check
from fen_dist.config.keys import flatten
from fen_dist.config.merge import merge, overlay
from fen_dist.config.presets import presets
from fen_dist.config.settings import RunSettings, Settings
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.resuming import MACHINE, identity

MESH_KEYS = ("data.nodes", "data.sampler", "data.seed")


def in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def located_settings(arguments: Sequence[str]) -> Settings:
    """The settings of a command that reads data, with absolute locations.

    If the arguments name no data, they go on top of the run in `run.dir`, or else of the demo.
    """
    tree = merge(arguments)
    settings = check(tree)
    if all(f"data.{key}" in MESH_KEYS for key in tree.get("data", {})):
        settings = check(
            overlay(_recorded(settings.run.dir) or merge([str(presets()["demo"])]), tree)
        )
    return locate(settings)


def _recorded(folder: str | None) -> dict[str, Any] | None:
    """The settings of a run on the user's data, without what its machine decided."""
    if not folder:
        return None
    with locations.reaching(url := absolute("run.dir", folder)):
        recorded = RunFolder(url).settings()
    if not recorded or recorded.data.source == DEMO:
        return None
    tree = asdict(recorded)
    for section, _, name in (key.partition(".") for key in MACHINE):
        del tree[section][name]
    return tree


def locate(settings: Settings) -> Settings:
    data, values = settings.data, flatten(settings)
    require(
        data.source or data.store,
        "No data was named. Set data.source to your files, or data.store to a prepared store.",
    )
    home = Path.home() / "fen_dist" / "runs" if in_ray_job() else Path.cwd() / "runs"
    origin = data.store or (data.source if isinstance(data.source, str) else (data.source or "")[0])
    name = re.sub(r"[^\w-]+", "", Path(origin).stem)[:40] or "data"
    reading = {k: v for k, v in values.items() if k.startswith("data.") and k not in MESH_KEYS}

    folder = settings.run.dir and absolute("run.dir", settings.run.dir)
    if data.store:
        store = absolute("data.store", data.store)
    else:
        store = (
            f"{folder}/data.zarr" if folder else f"{home}/stores/{name}-{digest(reading)[:6]}.zarr"
        )
    require(store != folder, f"data.store and run.dir are both {store}. Give each its own folder.")
    if not folder:
        own = digest(reading, [values[key] for key in MESH_KEYS], identity(settings))
        folder = f"{home}/{name}-{settings.model.name}-{own[:6]}"
    parent = settings.train.init_from and absolute(
        "train.init_from", settings.train.init_from, output=False
    )
    return replace(
        settings,
        data=replace(
            data,
            store=store,
            source=_anywhere(data.source),
            station_table=_anywhere(data.station_table),
        ),
        train=replace(settings.train, init_from=parent),
        run=RunSettings(folder),
    )


def _anywhere(source: Any) -> Any:
    """Make raw files' names absolute, so that `config.yaml` works from any directory."""
    if isinstance(source, list):
        return [_anywhere(entry) for entry in source]
    return source if source in (None, DEMO) else locations.absolute(source)


def absolute(key: str, location: str, *, output: bool = True) -> str:
    """Return a URL as it is, and a path made absolute, since Ray's workers change directory."""
    if "://" in location and not location.startswith("file://"):
        try:
            fsspec.get_filesystem_class(location.partition("://")[0])
        except (ValueError, ImportError) as error:
            raise UserError(f"{key}={location} cannot be reached: {error}") from None
        return location.rstrip("/")
    path = Path(locations.absolute(location)).resolve()
    require(
        not (output and _in_uploaded_copy(path)),
        f"{key}={location} lies in the job's temporary copy of --working-dir, and would be lost "
        "when the job ends. Give an absolute path on a shared disk, or a URL.",
    )
    return str(path)


def _in_uploaded_copy(path: Path) -> bool:
    return in_ray_job() and "working_dir_files" in path.parts
