"""The `forecast.*` keys."""

from dataclasses import dataclass

from data_prep.io.errors import require
from data_prep.io.roles import Role
from data_prep.settings import check_nodes

FORMATS = (".nc", ".zarr", ".csv", ".pvd")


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
        check_span(self.steps, self.times)
        check_nodes("forecast.nodes", self.nodes)


def check_span(steps: int | None, times: object) -> None:
    require(steps is None or times is None, "Set forecast.steps or forecast.times, not both.")
    require(steps is None or steps > 0, f"forecast.steps must be above 0, not {steps}.")
