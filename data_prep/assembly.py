"""Put the readers' pieces together into trajectories whose values are still unread."""

import logging
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from data_prep import alignment, calendars, fixed, grouping, limits, regions
from data_prep.alignment import Placement
from data_prep.blocks import Block, Part
from data_prep.domain import Domain
from data_prep.errors import require
from data_prep.features import Catalogue, check_readable
from data_prep.readers.piece import Piece
from data_prep.records import Schema
from data_prep.schemas import derive_schema
from data_prep.settings import DataSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Series:
    """A trajectory at all source nodes."""

    name: str
    domain: Domain
    frames: Block
    """The variables, then the forcing."""
    static: Block
    """One frame: the static inputs, then the node fields that `data.fixed` reads."""
    rule_fields: list[str]
    in_memory: bool

    @property
    def times(self) -> np.ndarray:
        return self.frames.times

    @property
    def has_rule_fields(self) -> bool:
        return set(self.rule_fields) <= {name for p in self.static.parts for name in p.columns}

    def read_static(self, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
        """Return the static inputs (node, static) and the fixed nodes (node, feature)."""
        rows, count = self.static.read()[0], len(schema.static)
        fields = dict(zip(self.rule_fields, rows[count:], strict=True))
        if not self.has_rule_fields:
            return rows[:count].T, np.zeros((self.domain.size, len(schema.variables)), dtype=bool)
        return rows[:count].T, fixed.by_rules(schema, self.domain, fields)


@dataclass(frozen=True)
class Assembly:
    schema: Schema
    series: list[Series]
    mode: str


def assemble(
    pieces: list[Piece],
    data: DataSettings,
    schema: Schema | None = None,
    *,
    mode: str | None = None,
    domains: dict[str, Domain] | None = None,
    lenient: bool = False,
) -> Assembly:
    """Return the trajectories. A store passes its `schema`, `mode` and trajectories' `domains`.

    A forecast is `lenient`: inputs may be absent, and frames may hold nothing but forcing.
    """
    if schema is None:
        _report_selection(pieces, data)
    if any(piece.times is not None for piece in pieces):
        pieces = [_without_time(p) if p.times is None and p.frames == 1 else p for p in pieces]
    catalogue = Catalogue.of(pieces)
    rule_fields = fixed.fields_needed(data.fixed, pieces[0].domain)
    if schema is None:
        catalogue.expand(rule_fields, "data.fixed")
        inputs = catalogue.expand(data.inputs, "data.inputs")
        variables = catalogue.variables(data, inputs + rule_fields)
    else:
        inputs = [*schema.static, *schema.forcing]
        variables = catalogue.expand(list(schema.variables), "data.variables")
    wanted = [*variables, *inputs, *rule_fields]
    check_readable(pieces, wanted, schema)
    pieces = [piece for piece in pieces if piece.fields.keys() & set(wanted)]
    timed = [p for p in pieces if any(p.fields[n].timed for n in wanted if n in p.fields)]
    _check_calendars(timed, schema)

    if mode is None:
        given = data.trajectories in grouping.MODES
        mode = data.trajectories if given else grouping.decide(timed, variables[0])
    still = list(set(pieces) - set(timed))
    still.sort(key=lambda piece: piece.path)
    groups = grouping.trajectories(timed, still, mode, data.dt or 1.0)
    if len(groups) > 1 and mode != "one":
        log.info("Taking the %s as %d trajectories; see data.trajectories", mode, len(groups))
    require(
        data.trajectories in ("auto", *grouping.MODES) or schema or any(p.member for p in timed),
        f"data.trajectories={data.trajectories} is not auto, one, files, folders, or a dimension "
        "or column of the source.",
    )

    clean = cache(lambda domain: alignment.clean(domain, data.region))
    nodes = {name: alignment.unite({p.domain: p.path for p in own}) for name, own in groups.items()}
    final = {name: (domains or {}).get(name) or clean(nodes[name]) for name in groups}
    for name in groups.keys() & (domains or {}).keys():
        if (
            final[name].kind == "stations"
            and (more := clean(nodes[name]).size - final[name].size) > 0
        ):
            log.warning("Left out %d stations that the store does not have", more)
    if schema is None:
        schema = derive_schema(catalogue, variables, inputs, groups, list(final.values()), data)
    precise = any(p.fields[n].precise for p in pieces for n in variables if n in p.fields)
    place = cache(alignment.place)
    series = []
    columns, static_columns = [*schema.variables, *schema.forcing], [*schema.static, *rule_fields]
    for name, own in groups.items():
        for field in schema.variables if lenient else wanted:
            held = any(field in piece.fields for piece in own)
            require(held, f"No file of the trajectory {name} has {field}.")
        times = _times(name, own, columns if lenient else variables, data.frame_stride)
        empty = Block(
            parts=[],
            times=times,
            calendar=schema.calendar,
            width=0,
            gathered=nodes[name].size,
            placement=_final_placement(name, nodes[name], final[name], schema, data),
            dtype="float64" if precise else "float32",
            missing=tuple(data.missing),
        )
        placed = {piece: place(piece.domain, nodes[name]) for piece in own}
        frames, static = _frames(empty, placed, columns), _static(empty, placed, static_columns)
        if not lenient:
            _check_coverage(name, frames, columns, schema)
        in_memory = any(piece.in_memory for piece in own)
        series.append(Series(name, final[name], frames, static, rule_fields, in_memory))
    return Assembly(schema, series, mode)


def _report_selection(pieces: list[Piece], data: DataSettings) -> None:
    picked = {pair for piece in pieces for pair in piece.selected}
    for key in data.select:
        values = sorted(value for own, value in picked if own == key)
        require(values, f"data.select.{key}: the source has no dimension '{key}'.")
        log.info("Reading %s=%s", key, " or ".join(values))


def _without_time(piece: Piece) -> Piece:
    """Beside files with time, a file without holds static fields."""
    return replace(piece, fields={n: replace(f, timed=False) for n, f in piece.fields.items()})


def _check_calendars(pieces: list[Piece], schema: Schema | None) -> None:
    require(pieces, "The source has no frames of the variables.")
    found = {piece.calendar: piece.path for piece in pieces}
    found |= {} if schema is None else {schema.calendar: "the store or model"}
    kinds = {"standard" if kind in calendars.GREGORIAN else kind for kind in found}
    listing = ", ".join(f"{kind or 'no dates'} in {path}" for kind, path in found.items())
    require(len(kinds) == 1, f"The calendars differ: {listing}. Use files of one calendar.")


def _final_placement(
    name: str, gathered: Domain, domain: Domain, schema: Schema, data: DataSettings
) -> Placement:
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
    return placement if inside.all() else Placement(domain.size, np.where(inside, targets, -1))


def _times(name: str, pieces: list[Piece], fields: list[str], stride: int) -> np.ndarray:
    holders = [p for p in pieces if p.fields.keys() & set(fields)]
    times = np.unique(np.concatenate([[], *(p.times for p in holders if p.times is not None)]))
    if holders and all(piece.station_step for piece in holders):
        apart = min(piece.station_step or 0 for piece in holders) / np.median(np.diff(times))
        require(
            apart <= limits.MAX_FRAMES_BETWEEN_REPORTS,
            f"The stations of {holders[0].path} report at different moments: each has a value only "
            f"every {apart:,.0f} frames, so no frame shows the field. Round the times to a step "
            "that they share, such as the hour or the day.",
        )
    times = times[::stride]
    limits.check(len(times), limits.MAX_FRAMES, f"frames in {name}", "Raise data.frame_stride.")
    return times


def _frames(empty: Block, placed: dict[Piece, Placement], columns: list[str]) -> Block:
    parts = []
    for piece, placement in placed.items():
        own = {field: index for index, field in enumerate(columns) if field in piece.fields}
        if not own or piece.times is None:
            continue
        frames = np.minimum(np.searchsorted(empty.times, piece.times), len(empty.times) - 1)
        kept = np.flatnonzero(empty.times[frames] == piece.times)
        if len(kept):
            parts.append(Part(piece.path, piece.load, own, kept, frames[kept], placement))
    return replace(empty, parts=parts, width=len(columns))


def _check_coverage(name: str, block: Block, columns: list[str], schema: Schema) -> None:
    covered = np.zeros((len(block.times), len(columns)), dtype=bool)
    for part in block.parts:
        covered[part.frames[:, None], list(part.columns.values())] = True
    for field, present in zip(columns, covered.T, strict=True):
        require(present.any(), f"No file has {field} at the times of the trajectory {name}.")
        if not present.all():
            first = schema.format_time(block.times[present.argmin()])
            message = "No file has %s at %d frames of %s, the first at %s; it counts as missing"
            log.warning(message, field, (~present).sum(), name, first)


def _static(empty: Block, placed: dict[Piece, Placement], columns: list[str]) -> Block:
    parts = []
    for index, field in enumerate(columns):
        holders = [piece for piece in placed if field in piece.fields]
        # In tables, each file and frame may know the field for other stations.
        stations = all(piece.domain.kind == "stations" for piece in holders)
        for piece in holders if stations else holders[:1]:
            frames = np.arange(piece.frames if stations and piece.repeats_static else 1)
            parts.append(
                Part(piece.path, piece.load, {field: index}, frames, 0 * frames, placed[piece])
            )
    return replace(empty, parts=parts, times=empty.times[:1], width=len(columns), dtype="float64")
