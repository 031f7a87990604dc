"""The `forecast.*` keys."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from data_prep.io.errors import require
from data_prep.io.roles import Role, setting
from data_prep.settings import check_nodes

FORMATS = (".nc", ".zarr", ".csv", ".pvd")
QUANTILES = (0.05, 0.95)
MOST_MEMBERS = 10_000


@dataclass(frozen=True)
class ForecastSettings:
    """What to forecast, and where to write it."""

    ROLE = Role.OUTPUT

    model: str | None = None
    """A model file, in place of `run.dir`."""
    source: str | list[str] | None = None
    """Raw files to start from, in place of the run's store. They are read as in training."""
    trajectory: int | str | None = None
    """Which trajectory, by name or number. Default: the last."""
    start: int | float | str | None = None
    """The start frame: its number (negative counts from the end), its date or, for undated data,
    its time written with a decimal point. Default: the last frame with values."""
    starts: list[int | float | str] | Literal["val", "test"] | None = None
    """In place of one start: a list of them, or every window of a split. The output then has the
    dimensions `forecast_reference_time` and `forecast_period`."""
    steps: int | None = None
    """How many frames to forecast. Default: the model's training horizon."""
    times: list[float | str] | None = None
    """In place of steps: dates, or times since the start frame (in days for dated data)."""
    nodes: int | float | None = None
    """Solve on a new mesh of this many (or this share) of the data's nodes. Default: the model's
    own mesh if the data holds its nodes, otherwise the data's nodes."""
    at: str | list[list[float]] = "mesh"
    """Where values are given: `mesh` (the nodes), `source` (the data's grid, stations or mesh),
    a CSV file with the coordinates as columns, or points such as [[20.5,-36],[21,-37]]."""
    quantiles: list[float] = setting(list(QUANTILES))
    """Adds `NAME_q05`, `NAME_q95` and so on for each variable."""
    above: dict[str, list[float]] = setting({}, by_name=True)
    """Thresholds, such as `forecast.above.pm10=[50]`. Adds the probability `pm10_above_50`; `train`
    and `evaluate` score them."""
    members: int = 0
    """Adds `NAME_members`: so many scenarios, which hang together in space and time."""
    output: str | None = None
    """Path or URL ending in .nc, .zarr, .csv or .pvd (for ParaView). Default: `forecast.nc`, in
    `run.dir` or else here."""

    def __post_init__(self) -> None:
        for key in ("model", "source"):
            require(getattr(self, key) not in ("", []), f"forecast.{key} is empty.")
        require(
            self.output is None or self.output.rstrip("/").lower().endswith(FORMATS),
            f"forecast.output={self.output} must end in one of {', '.join(FORMATS)}.",
        )
        check_span(self.steps, self.times, self.start, self.starts)
        check_products(self.quantiles, self.members)
        check_nodes("forecast.nodes", self.nodes)


def check_span(steps: int | None, times: object, start: object, starts: object) -> None:
    require(start is None or starts is None, "Set forecast.start or forecast.starts, not both.")
    require(not isinstance(starts, list) or starts, "forecast.starts is empty. Name a start.")
    require(steps is None or times is None, "Set forecast.steps or forecast.times, not both.")
    require(steps is None or steps > 0, f"forecast.steps must be above 0, not {steps}.")


def check_products(quantiles: Sequence[float], members: int) -> None:
    require(
        all(0 < level < 1 for level in quantiles),
        f"forecast.quantiles={list(quantiles)} must lie between 0 and 1, such as [0.05,0.95].",
    )
    require(
        0 <= members <= MOST_MEMBERS,
        f"forecast.members must be from 0 to {MOST_MEMBERS:,}, not {members}.",
    )


def check_above(above: Mapping[str, Sequence[float]], variables: Sequence[str]) -> None:
    for name, thresholds in above.items():
        require(
            name in variables,
            f"forecast.above names {name}, but the variables are {', '.join(variables)}.",
        )
        require(
            isinstance(thresholds, list | tuple)
            and thresholds
            and all(map(math.isfinite, thresholds)),
            f"forecast.above.{name}={thresholds} must list numbers, such as [50].",
        )
