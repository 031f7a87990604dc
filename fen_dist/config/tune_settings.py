"""The `tune.*` keys."""

from dataclasses import dataclass, field
from typing import Any, Literal

from data_prep.errors import require, require_positive

MOST_TRIALS = 10_000


@dataclass(frozen=True)
class TuneSettings:
    """The sweep. Each trial trains with the other sections' settings, but for those searched."""

    space: dict[str, Any] = field(default_factory=dict)
    """The keys to search, each with a list of values or a range: `tune.space.model.width=[32,64]`,
    `tune.space.train.lr={low: 1e-4, high: 1e-2, log: true}`. Default: the solver's tolerance,
    the width, the depth and the mesh, around their settings."""
    search: Literal["optuna", "random", "grid"] = "optuna"
    """How trials are chosen. `optuna` learns from earlier trials (TPE)."""
    trials: int | None = None
    """Number of trials. Default: 12, or the whole grid, or as many as `tune.max_time` allows."""
    max_time: float | None = None
    """No trial starts after this many seconds, counted over all resumes. Running trials finish;
    `train.max_time` bounds each."""
    scheduler: Literal["asha", "none"] = "asha"
    """`asha` stops trials that lag behind the others; `none` lets all finish."""
    grace: int = 1
    """Epochs before ASHA first compares a trial."""
    reduction: int = 3
    """ASHA lets about one trial in this many go on, each time for this many times as long."""
    concurrent: int | None = None
    """The most trials at a time. Default: as many as the cluster has room for."""
    gpus: float = 1.0
    """The share of a GPU that a one-worker trial takes, where trials train on GPUs."""
    seed: int = 0
    """Seed of the search. All trials train with `train.seed`."""

    def __post_init__(self) -> None:
        require_positive(self, "tune", "trials", "max_time", "grace", "concurrent")
        require(
            (self.trials or 0) <= MOST_TRIALS,
            f"tune.trials={self.trials} is more than the limit of {MOST_TRIALS:,}.",
        )
        require(self.reduction >= 2, f"tune.reduction must be 2 or more, not {self.reduction}.")
        require(0 < self.gpus <= 1, f"tune.gpus={self.gpus} must be a share in (0, 1].")
        require(0 <= self.seed < 2**32, f"tune.seed must be from 0 to 2^32 - 1, not {self.seed}.")
