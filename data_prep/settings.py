"""Settings for reading raw files (`data.*`) and for the Dask job (`dask.*`)."""

import codecs
import math
from dataclasses import dataclass
from typing import Any, Literal

from data_prep.io.errors import UserError, listing, require
from data_prep.io.file_kinds import READERS
from data_prep.io.roles import SAME_SCORING, Role, setting, upgrade_section

Box = list[float] | list[list[float]] | dict[str, list[float]]
Marks = list[int | float | str]
Sampler = Literal["farthest", "kmedoids", "random"]

DEMO = "demo"
"""The source that is simulated."""


@dataclass
class DataSettings:
    """What to read, how to split it, and which mesh to use."""

    ROLE = Role.READING

    source: str | list[str] | None = setting(None, Role.LOCATION)
    """File, folder, glob, archive or URL, or a list of them; `demo` simulates the demo."""
    store: str | None = setting(None, Role.LOCATION)
    """Path or fsspec URL of the Zarr store."""
    variables: list[str] | None = None
    """Fields to forecast. Default: every field that varies in space and time."""
    inputs: list[str] = setting([])
    """Known but not forecast: static fields, forcing, a number for each trajectory."""
    select: dict[str, int | float | str] = setting({})
    """Picks along other dimensions, such as `data.select.depth=12.5` (the nearest level), or
    the rows of a table by a column's value. `merge` joins versions that fill each other's gaps."""
    nodes: int | float | None = setting(None, Role.MESH)
    """The mesh: a node count (int) or a share of the nodes (float). Default: the store's first
    mesh; in a new store up to 2,000 nodes, or up to 50,000 where the source has cells."""
    sampler: Sampler = setting("farthest", Role.MESH)
    """How nodes are chosen when `data.nodes` is fewer than all."""
    seed: int = setting(0, Role.MESH)
    """Seed of the sampler."""
    hold_out: float | list[int | str] | None = setting(
        None, Role.MESH, added=True, unsearchable=SAME_SCORING
    )
    """Stations that the mesh leaves out, and that are scored apart: their names, or a share."""
    split: list[int | float | str | list[int | str]] = setting([0.7, 0.15, 0.15], Role.SPLITTING)
    """Three shares: of time for one or two trajectories, of whole trajectories for more. Or the
    two dates where validation and test begin. Or three lists of trajectories."""
    region: Box | None = None
    """Crop, as `[x0,x1,y0,y1]` (west, east, south, north) or `data.region.lon=[20,30]`."""
    frame_stride: int = 1
    """Use every n-th frame."""
    dt: float | None = None
    """The time between frames in files that carry no time. Default: 1."""
    fixed: str | dict[str, Any] | None = None
    """Nodes with prescribed values, for each variable: `boundary`, a node field's values
    (`data.fixed.velocity.node_type=[4,6]`) or a box (`data.fixed.u.box=[0,0.1,0,1]`)."""
    daily: list[str] = setting([], Role.SPLITTING)
    """Variables to standardise by calendar day, which removes their seasonal cycle."""
    land: bool = True
    """Treat grid points that never have a value, or that an ocean model's mask marks, as land,
    which no cell may cross."""
    periodic: list[float] | None = setting(None, added=True)
    """The period of each axis, such as `[1,1]`; 0 for an axis that has none."""
    vectors: list[list[str]] | None = setting(None, added=True)
    """On the sphere, the eastward and northward components of each vector: `[[u,v]]`. Default: by
    CF attributes and usual names."""
    reader: str = setting("auto", choices=("auto", *READERS))
    """The kind of file. Default: by suffix."""
    coordinates: list[str] | None = None
    """Names of the coordinates, x or longitude first. Default: by CF attributes and usual names."""
    geographic: bool | None = None
    """Whether the coordinates are longitude and latitude, to be projected. Default: by name."""
    time: str | list[str] | None = None
    """Name of the time coordinate or column, or columns that together give the time, from the year
    or the date down. Default: by CF attributes and usual names."""
    round_time: float | str | None = setting(None, added=True)
    """Moves times to the nearest multiple of this step, such as `1h` or `10min`, for stations that
    report at their own minute. Readings that then coincide are averaged."""
    units: dict[str, str] = setting({}, Role.SPELLING, added=True, by_name=True)
    """The unit of a variable, input, coordinate or undated time whose file states none, or none
    that can be read: `data.units.temp=degC`. Other files are converted to it."""
    bounds: dict[str, list[float | None]] = setting({}, Role.RESULT, added=True, by_name=True)
    """What no forecast of a variable leaves: `data.bounds.humidity=[0,100]`; null is no bound.
    Default: a floor of zero for concentrations and the like."""
    keep: dict[str, list[int | float | str]] = setting({}, added=True, by_name=True)
    """Keeps only values whose flag or mask is listed: `data.keep.temp_qc=[0,1]`. A flag that is
    named after a field applies to that field, and any other to all."""
    trajectories: str = "auto"
    """What makes a trajectory: `auto`, `one`, `files`, `folders`, or a dimension or column."""
    station_column: str | None = None
    """Tables: the column that names the station. Default: by usual names."""
    station_table: str | None = setting(None, Role.LOCATION)
    """Tables: a file with the stations' coordinates, if it is not among the sources."""
    parameter_columns: list[str] | None = setting(None, added=True)
    """Tables with a row for each parameter: the column that names it, and the one with its value.
    Default: by usual names."""
    missing: Marks | dict[str, Marks] = setting([], Role.SPELLING)
    """Further marks of a missing value: `[-999]` or, in tables, `[mq]`; for one field alone,
    `data.missing.NAME=[99]`, beside `data.missing.all`. A number far outside its field is refused,
    unless it is listed or the list holds `none`."""
    date_format: str | None = setting(None, Role.SPELLING)
    """How dates are written, such as `%d/%m/%Y` or `%Y%j`. Needed only where that is ambiguous."""
    decimal: Literal[".", ","] | None = setting(None, Role.SPELLING)
    """Tables: the decimal mark. Needed only where that is ambiguous."""
    encoding: str = setting("utf-8-sig", Role.SPELLING)
    """Tables: the text encoding."""
    revise: bool = setting(False, Role.MACHINE, added=True)
    """Lets `prepare` replace or remove stored values that the files have since corrected. Late
    values, which fill gaps, are always taken in."""
    cache: str | None = setting(None, Role.LOCATION)
    """Folder for downloads and unpacked archives; Dask workers must see it. Default: the user's
    cache folder for downloads, a temporary one for archives."""

    def __post_init__(self) -> None:
        require(self.source not in ("", []), "data.source is empty. Name a file, folder or URL.")
        require(self.variables != [], "data.variables is empty. Name at least one field.")
        names = [*(self.variables or []), *self.inputs]
        twice = sorted({name for name in names if names.count(name) > 1})
        require(not twice, f"data.variables and data.inputs name {listing(twice, 30)} twice.")
        check_nodes("data.nodes", self.nodes)
        require(
            self.reader in ("auto", *READERS),
            f"data.reader={self.reader} must be auto or one of {', '.join(READERS)}.",
        )
        require(
            not isinstance(self.hold_out, int | float) or 0 <= self.hold_out < 1,
            f"data.hold_out={self.hold_out} must be a share below 1, or a list of stations' names.",
        )
        require(self.seed >= 0, f"data.seed={self.seed} must not be negative.")
        require(self.frame_stride >= 1, f"data.frame_stride={self.frame_stride} must be 1 or more.")
        require(self.dt is None or 0 < self.dt < math.inf, f"data.dt={self.dt} must be positive.")
        require(
            self.coordinates is None or 1 <= len(self.coordinates) <= 3,
            f"data.coordinates={self.coordinates} must name one, two or three coordinates.",
        )
        require(
            not isinstance(self.fixed, str) or self.fixed == "boundary",
            f"data.fixed={self.fixed} must be `boundary`, or give a rule for each variable, "
            "such as data.fixed.velocity.node_type=[4,6].",
        )
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise UserError(
                f"data.encoding={self.encoding} is unknown. Try utf-8, utf-16 or cp1252."
            ) from None
        require(
            self.parameter_columns is None or len(self.parameter_columns) == 2,
            "data.parameter_columns must name two columns: the parameter's and the value's.",
        )
        require(
            not isinstance(self.round_time, int | float) or self.round_time > 0,
            f"data.round_time={self.round_time} must be positive.",
        )
        require(
            all(0 <= length < math.inf for length in self.periodic or ()),
            f"data.periodic={self.periodic} must give each axis a length, or 0.",
        )
        require(
            all(len(set(pair)) == len(pair) == 2 for pair in self.vectors or ()),
            f"data.vectors={self.vectors} must list pairs of an eastward and a northward field, "
            "such as [[u,v]].",
        )
        for name, ends in self.bounds.items():
            given = [end for end in ends if end is not None]
            require(
                len(ends) == 2 and given == sorted(set(given)) and all(map(math.isfinite, given)),
                f"data.bounds.{name}={ends} must be [low,high] with low below high; either may be "
                "null.",
            )
        self._check_split()

    def marks(self, name: str) -> Marks:
        """Return the marks of a missing value in the field or column `name`."""
        if not isinstance(self.missing, dict):
            return list(self.missing)
        own = (
            marks
            for key, marks in self.missing.items()
            if key.casefold() in ("all", name.casefold())
        )
        return [mark for marks in own for mark in marks]

    @property
    def time_names(self) -> list[str]:
        return [self.time] if isinstance(self.time, str) else list(self.time or ())

    def _check_split(self) -> None:
        lists = [part for part in self.split if isinstance(part, list)]
        shares = [part for part in self.split if isinstance(part, int | float)]
        if len(shares) == len(self.split) == 3:
            require(
                min(shares) >= 0 and shares[0] > 0 and abs(sum(shares) - 1) < 1e-6,
                f"The shares in data.split={self.split} must sum to 1, with some for training.",
            )
            return
        require(
            (len(self.split), len(lists)) in ((2, 0), (3, 3)),
            f"data.split={self.split} must be three shares, the two dates where validation and "
            "test begin, or three lists of trajectories.",
        )


@dataclass
class DaskSettings:
    """Where the conversion runs."""

    ROLE = Role.MACHINE

    address: str | None = None
    """Scheduler of an existing cluster, such as `tcp://host:8786`."""
    workers: int | None = setting(None, ge=0)
    """Processes of the local cluster; 0 works in this process. Default: 0 for small inputs,
    otherwise one for each core, up to 4."""


@dataclass
class DescribeSettings:
    """What `describe` does besides its summary."""

    ROLE = Role.OUTPUT

    plot: str | None = None
    """A PNG, SVG or PDF file in which to draw the store's meshes."""

    def __post_init__(self) -> None:
        require(
            self.plot is None or self.plot.lower().endswith((".png", ".svg", ".pdf")),
            f"describe.plot={self.plot} must end in .png, .svg or .pdf.",
        )


def check_nodes(key: str, nodes: float | None) -> None:
    require(
        nodes is None or (0 < nodes <= 1 if isinstance(nodes, float) else nodes >= 2),
        f"{key}={nodes} must be a count from 2, or a share in (0, 1]; 1.0 means all nodes.",
    )


def upgrade_schema(saved: dict[str, Any]) -> dict[str, Any]:
    """Return a saved schema with today's settings for reading files."""
    return {
        **saved,
        "reading": upgrade_section(DataSettings, saved["reading"], Role.KEPT_WITH_MODEL),
    }
