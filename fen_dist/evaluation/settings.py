"""The `evaluate.*` keys."""

from dataclasses import dataclass
from typing import Literal

from data_prep.io.roles import Role, setting
from data_prep.settings import check_nodes


@dataclass(frozen=True)
class EvaluateSettings:
    """The experiments. The run's own mesh and horizon are always scored."""

    ROLE = Role.OUTPUT

    nodes: list[int | float] = setting([])
    """Other meshes to score on, without retraining: node counts, or shares such as 1.0."""
    horizon: int | None = setting(None, gt=0)
    """Another number of steps to score, on the run's own mesh."""
    split: Literal["test", "val", "train"] = "test"
    """The windows to score."""
    windows: int | None = setting(None, gt=0)
    """Score only this many evenly spread windows. Default: all."""
    runs: list[str] = setting([])
    """Run folders or globs to compare in one table, with the mean and spread over seeds. The
    table goes to `run.dir`, by default the folder that holds the first run."""

    def __post_init__(self) -> None:
        for nodes in self.nodes:
            check_nodes("evaluate.nodes", nodes)
