"""Open a store's levels, meshes and source nodes."""

from functools import partial

import numpy as np

from data_prep.assemble import splits
from data_prep.io.errors import require
from data_prep.io.formats import digest
from data_prep.io.urls import absolute
from data_prep.records import Axis, Domain, Level, Mesh, Schema, SourceNodes, Trajectory
from data_prep.store import arrays, keys, layout
from data_prep.store.arrays import Array
from data_prep.store.frames import ChunkCache, StoredFrames
from data_prep.store.manifest import read_manifest


def open_level(store: str, name: str) -> Level:
    store = absolute(store).rstrip("/")
    manifest = read_manifest(store)
    require(
        name in manifest.levels,
        f"The store {store} has no level {name}, only {', '.join(manifest.levels)}.",
    )
    entries, schema, cache = manifest.trajectories, manifest.schema, ChunkCache()
    groups = layout.level_groups(entries)
    holders = {group.nodes_key: level_group(name, group.name) for group in reversed(groups)}
    found = keys.in_parallel(store, partial(read_mesh, store, schema), list(holders.values()))
    meshes = dict(zip(holders, found, strict=True))

    def read_group(group: layout.Group) -> tuple[dict[str, np.ndarray], dict[str, Array]]:
        path = level_group(name, group.name)
        small = {key: arrays.read(store, f"{path}/{key}") for key in ("time", "observed")}
        if schema.static:
            small["static"] = read_static(store, path)
        large = ("state", "forcing") if schema.forcing else ("state",)
        return small, {key: Array.open(store, f"{path}/{key}") for key in large}

    names = [group.name for group in groups]
    contents = dict(zip(names, keys.in_parallel(store, read_group, groups), strict=True))
    segments, trajectories = layout.by_trajectory(groups), []
    for index, entry in enumerate(entries):
        mesh, (first, member, _) = meshes[entry.nodes_key], segments[index][0]
        parts = [(*contents[group], own.rows) for group, _, own in segments[index]]
        times, observed = (
            np.concatenate([small[key][rows] for small, _, rows in parts])
            for key in ("time", "observed")
        )
        frames = {
            key: StoredFrames([(large[key], rows) for _, large, rows in parts], cache)
            for key in contents[first][1]
        }
        nothing = np.empty((entry.frames, len(mesh.points), 0), manifest.dtype)
        trajectories.append(
            Trajectory(
                name=entry.name,
                mesh=mesh,
                times=times,
                splits=splits.ranges(entry.cuts),
                static=contents[first][0]["static"][member] if schema.static else nothing[0],
                values=frames["state"],
                forcing=frames.get("forcing", nothing),
                observed=observed,
            )
        )
    mesh = trajectories[0].mesh
    fingerprint = digest(manifest.identity, name, mesh.points, mesh.cells, mesh.fixed)
    return Level(store, name, fingerprint, manifest.schema, manifest.statistics, trajectories)


def level_group(level: str, group: str = "0") -> str:
    return f"levels/{level}/{group}"


def source_values_path(group: str) -> str:
    return f"source/{group}/values"


def read_static(store: str, group: str) -> np.ndarray:
    """Return (member, node, static field). Only a bundle has more than one member."""
    return np.array(arrays.read(store, f"{group}/static"), ndmin=3, copy=None)


def read_mesh(store: str, schema: Schema, group: str) -> Mesh:
    names = ("points", "cells", "fixed", "node_mean", "node_std", "source_node")
    return schema.mesh(*(arrays.read(store, f"{group}/{key}") for key in names))


def read_source_nodes(store: str, key: str) -> SourceNodes:
    path = f"sites/{key}"
    saved = arrays.read_json(store, path)["attributes"]
    axes = tuple(
        Axis(a["name"], tuple(a["dims"]), arrays.read(store, f"{path}/axis_{i}"), a["units"])
        for i, a in enumerate(saved["axes"])
    )
    cells = arrays.read(store, f"{path}/cells") if saved["kind"] == "mesh" else None
    labels = saved["labels"] and tuple(saved["labels"])
    dims, mapping = tuple(saved["dims"]), saved.get("grid_mapping")
    domain = Domain(saved["kind"], dims, axes, saved["geographic"], cells, labels, mapping)
    return SourceNodes(domain, *(arrays.read(store, f"{path}/{x}") for x in ("usable", "fixed")))
