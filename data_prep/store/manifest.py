"""The manifest: a store holds exactly what it lists, and it is always written last."""

import json
from dataclasses import dataclass, field
from typing import Any

from data_prep.errors import UserError, require
from data_prep.records import Schema, Statistics
from data_prep.sources import SourceFile
from data_prep.splits import Cuts
from data_prep.store import keys

FORMAT = 1
GROUPS = ("sites", "source", "levels")
MANIFEST = "manifest.json"
UNFINISHED = "unfinished"
"""A folder of receipts, from which an interrupted conversion continues."""


@dataclass(frozen=True)
class Entry:
    """A trajectory. Its groups are named by its place in the manifest's list."""

    name: str
    site: str
    """The group of its source nodes. Trajectories with the same site share their meshes."""
    cuts: Cuts
    chunk: int
    """Frames in a chunk of its source values."""
    usable: int
    """Source nodes that can be in a mesh."""

    @property
    def frames(self) -> int:
        return self.cuts[2]


@dataclass(frozen=True)
class Recipe:
    """How a level's nodes are chosen."""

    nodes: int | float
    sampler: str
    seed: int

    @property
    def name(self) -> str:
        if isinstance(self.nodes, float) and self.nodes == 1:
            return "all"
        plain = (self.sampler, self.seed) == ("farthest", 0)
        return str(self.nodes) if plain else f"{self.nodes}-{self.sampler}-{self.seed}"

    def count(self, usable: int) -> int:
        wanted = max(round(self.nodes * usable), 1) if isinstance(self.nodes, float) else self.nodes
        return min(wanted, usable)


@dataclass(frozen=True)
class Manifest:
    identity: str
    """A digest of the data and splits with which the store began."""
    schema: Schema
    statistics: Statistics
    dtype: str
    kind: str
    """grid, stations or mesh."""
    settings: dict[str, Any]
    source: list[str]
    files: list[SourceFile]
    grouping: str
    trajectories: list[Entry]
    levels: dict[str, Recipe] = field(default_factory=dict)

    def write(self, store: str) -> None:
        saved = {
            "format": FORMAT,
            **vars(self),
            "schema": self.schema.to_json(),
            "statistics": self.statistics.to_json(),
            "files": [file.to_json() for file in self.files],
            "trajectories": [vars(entry) for entry in self.trajectories],
            "levels": {name: vars(recipe) for name, recipe in self.levels.items()},
        }
        keys.write(store, MANIFEST, json.dumps(saved).encode())


def find_manifest(store: str) -> Manifest | None:
    """Return the manifest, or None if there is no finished store."""
    content = keys.read(store, MANIFEST)
    if content is None:
        return None
    try:
        saved = json.loads(content)
        version = saved.pop("format")
        require(
            version <= FORMAT,
            f"{store} has format {version}, but this release reads up to {FORMAT}. Upgrade it.",
        )
        saved["schema"] = Schema.from_json(saved["schema"])
        saved["statistics"] = Statistics.from_json(saved["statistics"])
        saved["files"] = [SourceFile.from_json(file) for file in saved["files"]]
        saved["trajectories"] = [
            Entry(**{**entry, "cuts": tuple(entry["cuts"])}) for entry in saved["trajectories"]
        ]
        saved["levels"] = {name: Recipe(**recipe) for name, recipe in saved["levels"].items()}
        return Manifest(**saved)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{store}/{MANIFEST} is damaged, or is not a store's. Prepare a new data.store."
        ) from error


def read_manifest(store: str) -> Manifest:
    manifest = find_manifest(store)
    if manifest is not None:
        return manifest
    if UNFINISHED in keys.contents(store):
        raise UserError(f"The store {store} is unfinished. Run the same prepare command again.")
    raise UserError(f"There is no store at {store}. Check data.store, or set data.source.")
