"""Complete a command's settings: from its run's record, and with absolute locations."""

from collections.abc import Sequence
from typing import Any

from data_prep.io import urls
from data_prep.io.errors import require
from data_prep.io.roles import Role
from data_prep.settings import DEMO
from fen_dist.cli import default_folders
from fen_dist.cli.arguments import Argument, read_arguments
from fen_dist.cli.training_on import parent_settings
from fen_dist.config.checking import updated
from fen_dist.config.keys import flatten, keys
from fen_dist.config.settings import Given, Settings
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.paths import absolute


def located_settings(arguments: Sequence[Argument], *, sweep: bool = False) -> Settings:
    """Return the settings of a command that reads data, with `data.store` and `run.dir` set.

    A key that the arguments leave unset has the value recorded in `run.dir`, or else its default.
    With neither data nor a run, the command is about the data of `train.init_from`, or the demo.
    """
    given = whole = read_arguments(arguments)
    named = given.settings.run.dir
    url = named and absolute("run.dir", named)
    followed = {} if url and _has_run(url) else parent_settings(given)
    roles = (keys()[f"data.{key}"].role for key in given.section("data"))
    if followed:
        values = followed | given.values
        whole = Given(values, updated(Settings(), values))
    elif all(role in Role.MESH | Role.RESULT for role in roles):
        whole = read_arguments(["demo", *arguments])
    url = url or default_folders.run(whole, sweep=sweep)
    recorded = RunFolder(url).settings() if _has_run(url) else None
    settings = whole.settings
    if recorded:
        settings = updated(Settings(), _inherited(recorded, given) | given.values)

    data = settings.data
    require(data.source or data.store, default_folders.NO_DATA)
    if data.store:
        store = absolute("data.store", data.store)
    else:
        store = f"{url}/data.zarr" if named or followed else default_folders.store(whole)
    require(store != url, f"data.store and run.dir are both {store}. Give each its own folder.")
    parent = settings.train.init_from
    locations = {
        "run.dir": url,
        "data.store": store,
        "data.source": _anywhere(data.source),
        "data.station_table": _anywhere(data.station_table),
        "train.init_from": parent and absolute("train.init_from", parent, output=False),
    }
    return updated(settings, locations)


def run_folder(arguments: Sequence[str]) -> RunFolder:
    """Return `run.dir`, or else the folder that `train` chooses for the same arguments."""
    named = read_arguments(arguments).settings.run.dir
    return RunFolder(absolute("run.dir", named or str(located_settings(arguments).run.dir)))


def _has_run(url: str) -> bool:
    with urls.reaching(url):
        return RunFolder(url).has_run()


def _inherited(recorded: Settings, given: Given) -> dict[str, Any]:
    values, left_out = flatten(recorded, ~Role.MACHINE), []
    if given.values.get("model.name", recorded.model.name) != recorded.model.name:
        left_out += [key for key in values if key.startswith("model.")]
    if "data.store" in given.values and "data.source" not in given.values:
        # A store that is named without a source is used as it is.
        left_out += flatten(recorded, Role.LOCATION | Role.STORE_IDENTITY)
    return {key: value for key, value in values.items() if key not in left_out}


def _anywhere(source: Any) -> Any:
    """Make raw files' names absolute, so that `config.yaml` works from any directory."""
    if isinstance(source, list):
        return [_anywhere(entry) for entry in source]
    return source if source in (None, DEMO) else urls.absolute(source)
