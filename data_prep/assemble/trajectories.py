"""Arrange the readers' pieces, under a given schema, as trajectories whose values are unread."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from data_prep.assemble import alignment, fixed
from data_prep.assemble.alignment import NodeMap
from data_prep.assemble.frames import Columns, FileSlice, LazyFrames
from data_prep.assemble.grouping import Group
from data_prep.assemble.partitions import are_partitions, node_weights
from data_prep.assemble.units import unit_in
from data_prep.io import limits
from data_prep.io.errors import require
from data_prep.readers.piece import Piece
from data_prep.records import SAME, Domain, Frames, Schema, conversion, regions
from data_prep.settings import DataSettings

log = logging.getLogger(__name__)

_VALUES_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class SourceTrajectory:
    """A trajectory at all source nodes. Its values are read when they are asked for."""

    name: str
    schema: Schema
    domain: Domain
    frames: LazyFrames
    """The variables, then the forcing; NaN where the files lack them."""
    timeless: LazyFrames
    """One frame: the static inputs, then the node fields that `data.fixed` reads."""
    rule_fields: list[str]
    in_memory: bool

    @property
    def times(self) -> np.ndarray:
        return self.frames.times

    @property
    def values(self) -> Frames:
        return Columns(self.frames, slice(len(self.schema.variables)))

    @property
    def forcing(self) -> Frames:
        return Columns(self.frames, slice(len(self.schema.variables), None))

    @property
    def has_rule_fields(self) -> bool:
        return set(self.rule_fields) <= {name for p in self.timeless.parts for name in p.columns}

    def read_static(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the static inputs (node, static) and the fixed nodes (node, feature).

        If the files lack a node field that `data.fixed` reads, no node is fixed.
        """
        schema, rows = self.schema, self.timeless.read()[0]
        static, others = np.split(rows, [len(schema.static)])
        if not self.has_rule_fields:
            return static.T, np.zeros((self.domain.size, len(schema.variables)), dtype=bool)
        fields = dict(zip(self.rule_fields, others, strict=True))
        return static.T, fixed.by_rules(schema, self.domain, fields)


def assemble(
    group: Group, schema: Schema, data: DataSettings, dtype: str, framed: Sequence[str]
) -> SourceTrajectory:
    """Arrange a group's files by `schema`, with a frame at each time of a `framed` field."""
    name, pieces = group.name, group.pieces
    rule_fields = fixed.fields_needed(data.fixed, group.domain)
    _require_fields(group, schema.variables)
    empty = LazyFrames(
        parts=[],
        times=_times(name, pieces, framed, data),
        calendar=schema.calendar,
        width=0,
        gathered=group.gathered.size,
        placement=_final_placement(group, schema, data),
        dtype=dtype,
        missing={},
        measured=group.domain.kind != "mesh",
    )
    place = cache(lambda domain: alignment.place(domain, group.gathered))
    parted = are_partitions([piece.domain for piece in pieces])

    @cache
    def weight(domain: Domain) -> np.ndarray | float | None:
        if parted:
            return node_weights(domain, group.gathered, np.asarray(place(domain).targets))
        return 1.0 if data.round_time else None

    def slice_of(
        piece: Piece, columns: dict[str, int], own: np.ndarray, frames: np.ndarray
    ) -> FileSlice:
        units = {x: conversion(unit_in(piece, x, data), group.units[x]) or SAME for x in columns}
        where = place(piece.domain), units, weight(piece.domain)
        return FileSlice(piece.path, piece.file, piece.load, columns, own, frames, *where)

    frames, timeless = (
        replace(
            arrange(empty, pieces, slice_of, names),
            width=len(names),
            missing={x: data.marks(x) for x in names},
        )
        for arrange, names in (
            (_frames, [*schema.variables, *schema.forcing]),
            (_static, [*schema.static, *rule_fields]),
        )
    )
    in_memory = any(piece.in_memory for piece in pieces)
    return SourceTrajectory(name, schema, group.domain, frames, timeless, rule_fields, in_memory)


def assemble_for_store(
    group: Group, schema: Schema, data: DataSettings, dtype: str
) -> SourceTrajectory:
    """Like `assemble`, but no input may be absent, and only the variables make frames."""
    trajectory = assemble(group, schema, data, dtype, schema.variables)
    _require_fields(group, [*schema.forcing, *schema.static, *trajectory.rule_fields])
    _check_coverage(group.name, trajectory.frames, [*schema.variables, *schema.forcing], schema)
    return trajectory


def _require_fields(group: Group, names: Sequence[str]) -> None:
    for name in names:
        held = any(name in piece.fields for piece in group.pieces)
        require(held, f"No file of the trajectory {group.name} has {name}.")


def _final_placement(group: Group, schema: Schema, data: DataSettings) -> NodeMap:
    name, gathered, domain = group.name, group.gathered, group.domain
    require(
        len(gathered.axes) == len(schema.coordinates)
        and gathered.geographic == (schema.projection is not None),
        f"The trajectory {name} has the coordinates {list(gathered.names)}, which are not of the "
        f"same kind as {list(schema.coordinates)}.",
    )
    placement = alignment.place(gathered, domain)
    targets = np.arange(domain.size) if placement.targets is None else placement.targets
    require(
        domain.kind == "stations" or len(np.unique(targets[targets >= 0])) == domain.size,
        f"The files of the trajectory {name} are not on the store's nodes. Use a new data.store.",
    )
    inside = regions.wanted_nodes(gathered, data.region)
    inside = inside if group.sea is None else inside & group.sea
    return placement if inside.all() else NodeMap(domain.size, np.where(inside, targets, -1))


def _times(name: str, pieces: list[Piece], fields: Sequence[str], data: DataSettings) -> np.ndarray:
    holders = [p for p in pieces if p.fields.keys() & set(fields)]
    times = np.unique(np.concatenate([[], *(p.times for p in holders if p.times is not None)]))
    steps = [piece.station_steps for piece in holders if piece.station_steps is not None]
    if steps and len(times) > 2 and data.round_time is None:
        # On a common clock, some station reports in two frames running, however sparse the data.
        least, usual = np.min(steps, axis=0) / np.quantile(np.diff(times), [0.25, 0.5])
        require(
            least < 1.5 and usual <= limits.MAX_FRAMES_BETWEEN_REPORTS,
            f"The stations of {holders[0].path} report at different moments, so no frame shows the "
            "field. Put them on a common step, such as data.round_time=1h or data.round_time=1day.",
        )
    times = times[:: data.frame_stride]
    limits.check(len(times), limits.MAX_FRAMES, f"frames in {name}", "Raise data.frame_stride.")
    return times


def _frames(
    empty: LazyFrames, pieces: list[Piece], slice_of: Callable[..., FileSlice], columns: list[str]
) -> LazyFrames:
    parts = []
    for piece in pieces:
        own = {field: index for index, field in enumerate(columns) if field in piece.fields}
        if not own or piece.times is None:
            continue
        frames = np.minimum(np.searchsorted(empty.times, piece.times), len(empty.times) - 1)
        kept = np.flatnonzero(empty.times[frames] == piece.times)
        if len(kept):
            parts.append(slice_of(piece, own, kept, frames[kept]))
    return replace(empty, parts=parts)


def _check_coverage(name: str, block: LazyFrames, columns: list[str], schema: Schema) -> None:
    covered = np.zeros((len(block.times), len(columns)), dtype=bool)
    for part in block.parts:
        covered[part.frames[:, None], list(part.columns.values())] = True
    for field, present in zip(columns, covered.T, strict=True):
        require(present.any(), f"No file has {field} at the times of the trajectory {name}.")
        if not present.all():
            first = schema.format_time(block.times[present.argmin()])
            message = "No file has %s at %d frames of %s, the first at %s; it counts as missing"
            log.warning(message, field, (~present).sum(), name, first)


def _static(
    empty: LazyFrames, pieces: list[Piece], slice_of: Callable[..., FileSlice], columns: list[str]
) -> LazyFrames:
    parts = []
    for index, field in enumerate(columns):
        holders = [piece for piece in pieces if field in piece.fields]
        # In tables, each file and frame may know the field for other stations.
        stations = all(piece.domain.kind == "stations" for piece in holders)
        if not stations:  # One file of each partition is enough.
            holders = list({x.domain.key: x for x in holders[::-1]}.values())
        for piece in holders:
            frames = np.arange(piece.frames if stations and piece.repeats_static else 1)
            for some in np.array_split(
                frames, len(frames) * piece.domain.size // _VALUES_AT_ONCE + 1
            ):
                parts += [slice_of(piece, {field: index}, some, 0 * some)] if len(some) else []
    return replace(empty, parts=parts, times=empty.times[:1], dtype="float64")
