"""A run that goes on from an earlier one: with its settings, on all that its data has become."""

from typing import Any

from data_prep.io import urls
from data_prep.io.errors import require
from data_prep.io.roles import Role
from data_prep.settings import DEMO
from fen_dist.config.keys import flatten
from fen_dist.config.settings import Given
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.paths import absolute

_NOT_PASSED_ON = ("data.store", "run.dir", "wandb.name", "train.precision")


def parent_settings(given: Given) -> dict[str, Any]:
    """Return the settings of the run `train.init_from`, if the command names no data."""
    data, url = given.settings.data, given.settings.train.init_from
    if not url or data.store or data.source:
        return {}
    parent = RunFolder(absolute("train.init_from", url, output=False))
    with urls.reaching(parent.url):
        if not parent.has_run():
            return {}
        recorded = parent.settings()
    from data_prep.store import find_manifest

    manifest = find_manifest(str(recorded.data.store))
    source = manifest.source if manifest else recorded.data.source  # An append may have added some.
    require(source, f"The run {parent.url} names no raw files. Set data.source to them.")
    require(
        not parent.has("sweep.json"),
        f"{parent.url} holds a sweep. To train on from it, pass its best.yaml and a data.store.",
    )
    values = flatten(recorded, ~Role.MACHINE)
    values["data.source"] = DEMO if source == [DEMO] else source
    if manifest:
        values |= {f"data.{key}": value for key, value in manifest.settings.items()}
        values["data.nodes"] = values["data.nodes"] or _nodes(parent, manifest.levels)
    if len(values["data.split"]) == 2 and (shares := parent.read_json("data.json").get("shares")):
        values["data.split"] = shares  # Dates would stay where they are.
    if given.values.get("model.name", recorded.model.name) != recorded.model.name:
        values = {key: x for key, x in values.items() if not key.startswith("model.")}
    if any("." in term for term in recorded.model.term_names):
        values.pop("model.terms", None)  # Only the arguments can name code to import.
    return {key: value for key, value in values.items() if key not in _NOT_PASSED_ON}


def _nodes(parent: RunFolder, levels: dict[str, Any]) -> Any:
    """Return the parent's node count, which it may have left to its store."""
    choice = levels.get(parent.read_json("data.json")["level"])
    return choice and choice.nodes
