"""Raw frames as the origin of a forecast: on the model's own mesh, or on a new one."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from data_prep.alignment import place
from data_prep.errors import require
from data_prep.raw import RawTrajectory
from data_prep.records import Frames, Mesh, Trajectory
from data_prep.store.sites import Site
from fen_dist.forecasting.datasets import mesh_domain
from fen_dist.forecasting.interpolation import Interpolation
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.forecasting.origin import Origin, start_frame
from fen_dist.windows.fill import LOOKBACK

log = logging.getLogger(__name__)

MOST_NODES = {"grid": 5_000, "stations": 50_000, "mesh": 500_000}
"""Unless told otherwise, new data is thinned to this many nodes, or to as many as the model's."""


@dataclass(frozen=True, eq=False)
class Subset:
    """Some frames at some nodes, read when they are sliced. The node -1 is always missing."""

    source: Frames
    frames: range
    nodes: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.frames), len(self.nodes), self.source.shape[2]

    def __getitem__(self, index: slice) -> np.ndarray:
        frames = self.frames[index]
        if not frames:
            return np.empty((0, *self.shape[1:]))
        return _at(self.source[frames[0] : frames[-1] + 1 : frames.step], self.nodes)


def origin_in(saved: SavedModel, raw: RawTrajectory, when: Any, count: float | None) -> Origin:
    schema = saved.schema
    nodes = _own_nodes(saved, raw) if count is None else None
    nowhere = np.zeros(raw.values.shape[1:], bool)
    fixed = nowhere if raw.fixed is None else raw.fixed.copy()
    if nodes is not None:
        start = start_frame(
            when,
            raw.times,
            Subset(raw.values, range(len(raw.times)), nodes),
            saved.mesh.fixed,
            schema,
        )
    else:
        start = start_frame(when, raw.times, raw.values, fixed, schema)
    stride = _stride(saved, raw)

    @cache
    def site() -> Site:
        recent = raw.values[max(0, start - LOOKBACK) : start + 1]
        seen = ~np.isnan(recent).all(axis=(0, 2))
        if nodes is not None:
            seen[nodes[nodes >= 0]] = True
        return Site.of(raw.domain, seen, fixed, schema)

    if nodes is not None:
        mesh, static = replace(saved.mesh, source_nodes=nodes), saved.static
    else:
        require(
            raw.fixed is not None,
            "A new mesh needs the fields that tell its fixed nodes, but the data lacks them "
            f"({schema.reading.get('fixed')}). Add them to forecast.source.",
        )
        mesh, static = _new_mesh(saved, site(), count)
    chosen = np.asarray(mesh.source_nodes)
    own = _at(raw.static, chosen)
    for name in np.array(schema.static)[np.isnan(own).all(axis=0)]:
        log.warning("The data lacks %s, so its values on the training mesh stand in.", name)

    frames = range(start % stride, len(raw.times), stride)
    trajectory = Trajectory(
        name=raw.name,
        mesh=mesh,
        times=raw.times[frames],
        splits={},
        static=np.where(np.isnan(own), static, own),
        values=Subset(raw.values, frames, chosen),
        forcing=Subset(raw.forcing, frames, chosen),
        observed=np.empty(0, np.int64),
    )
    return Origin(trajectory, start // stride, raw.domain, lambda: site().usable)


def _own_nodes(saved: SavedModel, raw: RawTrajectory) -> np.ndarray | None:
    """Each of the model's nodes among the data's, if they are there. Stations may come and go."""
    targets = place(mesh_domain(saved.mesh, saved.schema), raw.domain).targets
    nodes = np.arange(len(saved.mesh.points)) if targets is None else targets
    needed = min(len(nodes), raw.domain.size) / 2 if raw.domain.kind == "stations" else len(nodes)
    return nodes if np.count_nonzero(nodes >= 0) >= needed else None


def _new_mesh(saved: SavedModel, site: Site, count: float | None) -> tuple[Mesh, np.ndarray]:
    """A mesh of the data's nodes, with the model's statistics and static fields interpolated."""
    from data_prep.meshing.site import mesh_site

    old, usable = saved.mesh, int(site.usable.sum())
    if isinstance(count, float):
        count = round(count * usable)
    elif count is None:
        count = max(MOST_NODES[site.domain.kind], len(old.points))
    mesh = mesh_site(site.domain, site.usable, site.fixed, saved.schema, count)
    log.info("Solving on a new mesh, of %d of the data's %d nodes.", len(mesh.points), usable)
    margin = np.ptp(old.points, axis=0).max() / 10
    beyond = (mesh.points < old.points.min(0) - margin) | (mesh.points > old.points.max(0) + margin)
    if saved.model.settings.position and beyond.any():
        log.warning(
            "%d nodes lie far outside the training mesh, where the model has learned nothing. "
            "Check the coordinates and their units.",
            beyond.any(axis=1).sum(),
        )
    carry = Interpolation.to(old, mesh.points, extend=True)
    mesh = replace(mesh, node_mean=carry(old.node_mean), node_std=carry(old.node_std))
    return mesh, carry(saved.static)


def _stride(saved: SavedModel, raw: RawTrajectory) -> int:
    """The training's `data.frame_stride`, unless these frames have been thinned already."""
    if len(raw.times) == 1:
        return 1
    finer = round(saved.scaling.time_step / np.median(np.diff(raw.times)))
    return int(np.clip(finer, 1, saved.schema.reading.get("frame_stride", 1)))


def _at(values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    return np.where(nodes[:, None] >= 0, values[..., nodes, :], np.nan)
