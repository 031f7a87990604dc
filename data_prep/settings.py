"""Settings for reading raw files (`data.*`) and for the Dask job (`dask.*`)."""

import codecs
import math
from dataclasses import dataclass, field
from typing import Any, Literal

from data_prep.errors import require

Box = list[float] | list[list[float]] | dict[str, list[float]]
Sampler = Literal["farthest", "kmedoids", "random"]

DEMO = "demo"
"""The source that is simulated."""
SPELLING_KEYS = ("missing", "date_format", "decimal", "encoding")
"""New files may be written in another way than those that a model was trained on."""
READING_KEYS = (
    "variables", "inputs", "select", "region", "frame_stride", "dt", "fixed", "land", "reader",
    "coordinates", "geographic", "time", "trajectories", "station_column", *SPELLING_KEYS,
)  # fmt: skip
"""The settings that turn raw files into values. They travel with a model."""
STORE_KEYS = (*READING_KEYS, "split", "daily")
"""The settings that a store cannot change."""


@dataclass
class DataSettings:
    """What to read, how to split it, and which mesh to use."""

    source: str | list[str] | None = None
    """File, folder, glob, archive or URL, or a list of them; `demo` simulates the demo."""
    store: str | None = None
    """Path or fsspec URL of the Zarr store."""
    variables: list[str] | None = None
    """Fields to forecast. Default: every field that varies in space and time."""
    inputs: list[str] = field(default_factory=list)
    """Known but not forecast: static fields, forcing, a number for each trajectory."""
    select: dict[str, int | float | str] = field(default_factory=dict)
    """Picks along other dimensions, such as `data.select.depth=12.5` (the nearest level)."""
    nodes: int | float | None = None
    """The mesh: a node count (int) or a share of the nodes (float). Default: the store's first
    mesh; in a new store up to 2,000 nodes, or up to 50,000 where the source has cells."""
    sampler: Sampler = "farthest"
    """How nodes are chosen when `data.nodes` is fewer than all."""
    seed: int = 0
    """Seed of the sampler."""
    split: list[int | float | str | list[int | str]] = field(
        default_factory=lambda: [0.7, 0.15, 0.15]
    )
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
    daily: list[str] = field(default_factory=list)
    """Variables to standardise by calendar day, which removes their seasonal cycle."""
    land: bool = True
    """Treat grid points that never have a value as land, which no cell may cross."""
    reader: Literal["auto", "xarray", "mesh", "table", "tfrecord", "scalar_flow"] = "auto"
    """The kind of file. Default: by suffix."""
    coordinates: list[str] | None = None
    """Names of the coordinates, x or longitude first. Default: by CF attributes and usual names."""
    geographic: bool | None = None
    """Whether the coordinates are longitude and latitude, to be projected. Default: by name."""
    time: str | None = None
    """Name of the time coordinate or column. Default: by CF attributes and usual names."""
    trajectories: str = "auto"
    """What makes a trajectory: `auto`, `one`, `files`, `folders`, or a dimension or column."""
    station_column: str | None = None
    """Tables: the column that names the station. Default: by usual names."""
    station_table: str | None = None
    """Tables: a file with the stations' coordinates, if it is not among the sources."""
    missing: list[int | float | str] = field(default_factory=list)
    """Further marks of a missing value, such as `[-999]` or, in tables, `[mq]`. A usual mark that
    is not listed is refused, unless the list holds `none`."""
    date_format: str | None = None
    """Tables: how dates are written, such as `%d/%m/%Y`. Needed only where that is ambiguous."""
    decimal: Literal[".", ","] | None = None
    """Tables: the decimal mark. Needed only where that is ambiguous."""
    encoding: str = "utf-8-sig"
    """Tables: the text encoding."""
    cache: str | None = None
    """Folder for downloads and unpacked archives; Dask workers must see it. Default: the user's
    cache folder for downloads, a temporary one for archives."""

    def __post_init__(self) -> None:
        require(self.source not in ("", []), "data.source is empty. Name a file, folder or URL.")
        require(self.variables != [], "data.variables is empty. Name at least one field.")
        names = [*(self.variables or []), *self.inputs]
        twice = sorted({name for name in names if names.count(name) > 1})
        require(not twice, f"data.variables and data.inputs name {', '.join(twice)} twice.")
        check_nodes("data.nodes", self.nodes)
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
        require(
            _is_codec(self.encoding),
            f"data.encoding={self.encoding} is unknown. Try utf-8, utf-16 or cp1252.",
        )
        self._check_split()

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

    address: str | None = None
    """Scheduler of an existing cluster, such as `tcp://host:8786`."""
    workers: int | None = None
    """Processes of the local cluster; 0 works in this process. Default: 0 for small inputs,
    otherwise one for each core, up to 4."""

    def __post_init__(self) -> None:
        require((self.workers or 0) >= 0, f"dask.workers={self.workers} must not be negative.")


@dataclass
class DescribeSettings:
    """What `describe` does besides its summary."""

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


def _is_codec(name: str) -> bool:
    try:
        codecs.lookup(name)
    except LookupError:
        return False
    return True
