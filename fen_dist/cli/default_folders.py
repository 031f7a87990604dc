"""The store and the run folder of a command that names none.

A name ends in a digest of the settings that the command itself gives. Defaults are no part of it,
so a later release finds the same folder.
"""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from data_prep.io import files
from data_prep.io.errors import require
from data_prep.io.formats import digest
from data_prep.io.roles import Role
from fen_dist.config.checking import updated
from fen_dist.config.keys import keys
from fen_dist.config.settings import Given, Settings
from fen_dist.runs.paths import in_ray_job
from fen_dist.runs.resuming import identity

NO_DATA = "No data was named. Set data.source to your files, or data.store to a prepared store."
_OF_A_STORE = Role.LOCATION | Role.STORE_IDENTITY


def store(given: Given) -> str:
    folder, name = _home() / "stores", _data_name(given)
    ends = [_digest(given, _OF_A_STORE), _format_1_digests(given).get("store")]
    found = _existing(folder, [f"{name}-{end}.zarr" for end in ends])
    return str(folder / (found or f"{name}-{ends[0]}.zarr"))


def run(given: Given, *, sweep: bool) -> str:
    name, end = _data_name(given), _digest(given, _OF_A_STORE | Role.MESH | Role.RUN_IDENTITY)
    if sweep:
        end += f"-sweep-{digest(given.settings.tune.space, _digest(given, Role.LENGTH))[:6]}"
    earlier = _format_1_digests(given).get("sweep" if sweep else "run")
    found = _existing(_home(), [f"{name}-*-{end}", f"{name}-*-{earlier}"])
    return str(_home() / (found or f"{name}-{given.settings.model.name}-{end}"))


def _home() -> Path:
    return Path.home() / "fen_dist" / "runs" if in_ray_job() else Path.cwd() / "runs"


def _data_name(given: Given) -> str:
    data = given.settings.data
    require(data.source or data.store, NO_DATA)
    origin = data.store or (data.source[0] if isinstance(data.source, list) else data.source)
    return re.sub(r"[^\w-]+", "", Path(str(origin)).stem)[:40] or "data"


def _digest(given: Given, roles: Role) -> str:
    return digest({k: value for k, value in given.values.items() if keys()[k].role in roles})[:6]


def _existing(folder: Path, patterns: list[str]) -> str | None:
    names = files.names(str(folder))
    return next((name for x in patterns for name in names if fnmatchcase(name, x)), None)


def _format_1_digests(given: Given) -> dict[str, str]:
    """Return how folders of format 1 end: their digests took in the defaults of the time."""
    known = {name: key for name, key in keys().items() if not key.about.get("added")}
    if given.values.keys() - known.keys():
        return {}
    defaults = {name: key.about.get("format_1", key.default) for name, key in known.items()}
    settings = updated(Settings(), defaults | given.values)

    def values(roles: Role) -> dict[str, Any]:
        return {key: value for key, value in identity(settings, roles).items() if key in known}

    data, train = values(_OF_A_STORE), settings.train
    run = digest(data, list(values(Role.MESH).values()), values(Role.RUN_IDENTITY))[:6]
    sweep = digest(settings.tune.space, train.epochs, train.max_time)[:6]
    return {"store": digest(data)[:6], "run": run, "sweep": f"{run}-sweep-{sweep}"}
