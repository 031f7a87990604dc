"""Raw frames as the start of a forecast: on the model's own mesh, or on a new one."""

import logging
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from data_prep.convert.raw import SourceTrajectory, find_nodes
from data_prep.io.errors import require
from data_prep.meshing import Interpolation, mesh_source, source_nodes
from data_prep.records import DEFAULT_NODES, Frames, Mesh, NodeChoice, SourceNodes, Trajectory
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.forecasting.new_stations import with_new_stations
from fen_dist.forecasting.source import Source
from fen_dist.forecasting.start import ForecastStart, start_frame
from fen_dist.forecasting.times import find_frame
from fen_dist.models.history import TRAILING_STEPS
from fen_dist.windows.fill import LOOKBACK

log = logging.getLogger(__name__)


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


def starts_in_raw(
    saved: SavedModel, raw: SourceTrajectory, starts: list[Any], count: float | None
) -> list[ForecastStart]:
    """Return the starts, all on the mesh that the latest of them gets."""
    if len(starts) == 1:
        return [start_in_raw(saved, raw, starts[0], count)]
    frames = [find_frame(when, raw.times, saved.schema) for when in starts]
    last, stride = start_in_raw(saved, raw, max(frames), count), _stride(saved, raw)
    require(
        len({frame % stride for frame in frames}) == 1,
        f"The model reads one frame in {stride}, so forecast.starts must keep that rhythm.",
    )
    return [last.moved(frame // stride, saved.schema) for frame in frames]


def start_in_raw(
    saved: SavedModel, raw: SourceTrajectory, when: Any, count: float | None
) -> ForecastStart:
    schema = saved.schema
    nodes = _own_nodes(saved, raw) if count is None else None
    given_static, fixed = raw.read_static()
    if nodes is None:
        start = start_frame(when, raw.times, raw.values, fixed, schema)
    else:
        own_values = Subset(raw.values, range(len(raw.times)), nodes)
        start = start_frame(when, raw.times, own_values, saved.mesh.fixed, schema)
    stride = _stride(saved, raw)

    @cache
    def source() -> SourceNodes:
        recent = raw.values[max(0, start - LOOKBACK) : start + 1]
        seen = ~np.isnan(recent).all(axis=(0, 2))
        if nodes is not None:
            seen[nodes[nodes >= 0]] = True
        return source_nodes(raw.domain, seen, fixed, schema)

    if nodes is not None:
        mesh, static = replace(saved.mesh, source_nodes=nodes), saved.static
        if raw.domain.kind == "stations" and raw.domain.size > np.count_nonzero(nodes >= 0):
            recent = raw.values[max(0, start + 1 - TRAILING_STEPS) : start + 1]
            mesh, static = with_new_stations(mesh, static, source(), recent, schema)
    else:
        require(
            raw.has_rule_fields,
            "A new mesh needs the fields that tell its fixed nodes, but the data lacks them "
            f"({schema.reading.get('fixed')}). Add them to forecast.source.",
        )
        mesh, static = _new_mesh(saved, source(), count)
    chosen = np.asarray(mesh.source_nodes)
    own = _at(given_static, chosen)
    _check_lacking_static(saved, np.isnan(own).all(axis=0))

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
    whole = Subset(raw.values, frames, np.arange(raw.domain.size))
    everywhere = Source(raw.domain, lambda: source().usable, whole.__getitem__)
    return ForecastStart(trajectory, start // stride, everywhere)


def _check_lacking_static(saved: SavedModel, lacking: np.ndarray) -> None:
    """The model file holds one trajectory's static inputs, which need not be another's."""
    several = len({span.name for span in saved.trained_on}) > 1
    for column in np.flatnonzero(lacking):
        name, is_number = saved.schema.static[column], np.ptp(saved.static[:, column]) == 0
        require(
            not (several or is_number),
            f"The data lacks the input {name}, which can differ between trajectories. Add it.",
        )
        log.warning("The data lacks %s, so its values on the training mesh stand in.", name)


def _own_nodes(saved: SavedModel, raw: SourceTrajectory) -> np.ndarray | None:
    """Each of the model's nodes among the data's, if they are there. Stations may come and go."""
    nodes = find_nodes(saved.schema.domain(saved.schema.unproject(saved.mesh.points)), raw.domain)
    needed = min(len(nodes), raw.domain.size) / 2 if raw.domain.kind == "stations" else len(nodes)
    return nodes if np.count_nonzero(nodes >= 0) >= needed else None


def _new_mesh(
    saved: SavedModel, source: SourceNodes, count: float | None
) -> tuple[Mesh, np.ndarray]:
    """A mesh of the data's nodes, with the model's statistics and static fields interpolated."""
    old, usable = saved.mesh, int(source.usable.sum())
    count = count or max(DEFAULT_NODES[source.domain.kind]["forecast"], len(old.points))
    mesh = mesh_source(source, saved.schema, NodeChoice(count))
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
    schema = saved.schema
    mean = carry(old.node_mean, schema.vector_columns(schema.variables))
    static = carry(saved.static, schema.vector_columns(schema.static))
    return replace(mesh, node_mean=mean, node_std=carry(old.node_std)), static


def _stride(saved: SavedModel, raw: SourceTrajectory) -> int:
    """The training's `data.frame_stride`, unless these frames have been thinned already."""
    if len(raw.times) == 1:
        return 1
    finer = round(saved.scaling.time_step / np.median(np.diff(raw.times)))
    return int(np.clip(finer, 1, saved.schema.reading.get("frame_stride", 1)))


def _at(values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    return np.where(nodes[:, None] >= 0, values[..., nodes, :], np.nan)
