"""The manifest: a store holds exactly what it lists, and it is always written last."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from data_prep.assemble.splits import Cuts
from data_prep.io.errors import UserError, require
from data_prep.io.formats import from_tree, require_known_format, to_tree
from data_prep.io.roles import Role, upgrade_section
from data_prep.records import DEFAULT_NODES, NodeChoice, Schema, Statistics
from data_prep.settings import DataSettings, upgrade_schema
from data_prep.sources.finding import SourceFile
from data_prep.store import keys

FORMAT = 2
GROUPS = ("sites", "source", "levels")
MANIFEST = "manifest.json"
UNFINISHED = "unfinished"
"""A folder of receipts, from which an interrupted conversion continues."""


@dataclass(frozen=True)
class TrajectoryEntry:
    """A trajectory. Its number is its place in the manifest's list."""

    name: str
    nodes_key: str = field(metadata={"alias": "site"})
    """Names its source nodes. Trajectories with the same ones share their meshes."""
    cuts: Cuts
    usable: int
    """Source nodes that can be in a mesh."""
    bundles: tuple[tuple[int, int], ...] = ()
    """The number of each bundle that holds some of its frames, and how many it holds. Without any,
    it has groups of its own."""

    @property
    def frames(self) -> int:
        return self.cuts[2]

    def splits(self, frames: range) -> np.ndarray:
        """Return each frame's split: 0 for training, 1 for validation and 2 for test."""
        return np.searchsorted(self.cuts[:2], frames, "right")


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
    """The `data.*` settings that the store cannot change."""
    source: list[str]
    files: list[SourceFile]
    grouping: str
    """What made a trajectory: one, files or folders."""
    trajectories: list[TrajectoryEntry]
    levels: dict[str, NodeChoice] = field(default_factory=dict)

    def write(self, store: str) -> None:
        public = replace(self, files=[file.without_secrets() for file in self.files])
        saved = {"format": FORMAT, **to_tree(public)}
        keys.write(store, MANIFEST, json.dumps(saved).encode())


def find_manifest(store: str) -> Manifest | None:
    """Return the manifest, or None if there is no finished store."""
    content = keys.read(store, MANIFEST)
    if content is None:
        return None
    try:
        return from_tree(Manifest, _upgrade(json.loads(content), store))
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


def _upgrade(saved: dict[str, Any], store: str) -> dict[str, Any]:
    """Return the manifest of any earlier release in today's format. No array has changed."""
    require_known_format(saved["format"], FORMAT, store)
    settings = upgrade_section(DataSettings, saved["settings"], Role.STORE_IDENTITY)
    return {**saved, "settings": settings, "schema": upgrade_schema(saved["schema"])}


def choose_level(data: DataSettings, manifest: Manifest) -> NodeChoice:
    """Return the level that `data` asks for; by default, the store's first."""
    choice, names = _choose_nodes(data, manifest), data.hold_out or ()
    if not names:
        return replace(choice, hold_out=())
    hold_out = names if isinstance(names, float) else tuple(sorted({str(x).lower() for x in names}))
    return replace(choice, seed=choice.seed or data.seed, hold_out=hold_out)


def _choose_nodes(data: DataSettings, manifest: Manifest) -> NodeChoice:
    nodes = data.nodes
    if nodes is None:
        first = next(iter(manifest.levels.values()), None)
        if first and (data.sampler, data.seed) == (DataSettings.sampler, DataSettings.seed):
            return first
        nodes = first.nodes if first else DEFAULT_NODES[manifest.kind]["store"]
    choice = NodeChoice(nodes, data.sampler, data.seed)
    if all(choice.count(entry.usable) == entry.usable for entry in manifest.trajectories):
        return NodeChoice(1.0)
    return choice


def check_vacant(store: str) -> None:
    found = {name for name in keys.contents(store) if not re.search(r"\.(lock|partial)$", name)}
    ours = found <= {UNFINISHED, MANIFEST, "zarr.json", *GROUPS} and found & {UNFINISHED, MANIFEST}
    require(
        not found or ours,
        f"data.store={store} exists, but is not a store. Choose another path, or delete it.",
    )
