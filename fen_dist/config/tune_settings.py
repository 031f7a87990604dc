"""The `tune.*` keys."""

from dataclasses import dataclass
from typing import Any, Literal

from data_prep.io.roles import Role, setting

DEFAULT_TRIALS, MOST_TRIALS = 12, 10_000


@dataclass(frozen=True)
class TuneSettings:
    """The sweep. Each trial trains with the other sections' settings, but for those searched."""

    ROLE = Role.OUTPUT

    space: dict[str, Any] = setting({})
    """The keys to search, each with a list of values or a range: `tune.space.model.width=[32,64]`,
    `tune.space.train.lr={low: 1e-4, high: 1e-2, log: true}`. Default: the solver's tolerance,
    the model's size and the mesh, and for `latent_fen` its dropout, memory and epochs too."""
    search: Literal["optuna", "random", "grid"] = "optuna"
    """How trials are chosen. `optuna` learns from earlier trials: by screening, then by TPE."""
    trials: int | None = setting(None, gt=0, le=MOST_TRIALS)
    """Number of trials. Default: 12, or the whole grid, or as many as `tune.max_time` allows."""
    max_time: float | None = setting(None, gt=0)
    """No trial starts after this many seconds, counted over all resumes. Running trials finish;
    `train.max_time` bounds each."""
    scheduler: Literal["asha", "none"] = "asha"
    """`asha` stops trials that lag behind the others; `none` lets all finish. The settings as they
    stand always finish."""
    grace: int | None = setting(None, gt=0, format_1=1)
    """Epochs before ASHA first compares a trial, out of `train.epochs` or else of 8. Default: a
    third of each trial's training."""
    reduction: int = setting(3, ge=2)
    """ASHA lets about one trial in this many go on, each time for this many times as long."""
    concurrent: int | None = setting(None, Role.MACHINE, gt=0)
    """The most trials at a time. Default: as many as the cluster has room for."""
    gpus: float = setting(1.0, Role.MACHINE, gt=0, le=1)
    """The share of a GPU that a one-worker trial takes, where trials train on GPUs."""
    seed: int = setting(0, ge=0, lt=2**32)
    """Seed of the search. All trials train with `train.seed`."""

    @property
    def budget(self) -> int:
        """The most trials."""
        open_ended = self.search == "grid" or self.max_time
        return self.trials or (MOST_TRIALS if open_ended else DEFAULT_TRIALS)
