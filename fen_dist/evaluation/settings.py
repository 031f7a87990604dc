"""The `evaluate.*` keys."""

from dataclasses import dataclass, field
from typing import Literal

from data_prep.errors import require_positive
from data_prep.settings import check_nodes


@dataclass(frozen=True)
class EvaluateSettings:
    """The experiments. The run's own mesh and horizon are always scored."""

    nodes: list[int | float] = field(default_factory=list)
    """Other meshes to score on, without retraining: node counts, or shares such as 1.0."""
    horizon: int | None = None
    """Another number of steps to score, on the run's own mesh."""
    split: Literal["test", "val", "train"] = "test"
    """The windows to score."""
    windows: int | None = None
    """Score only this many evenly spread windows. Default: all."""
    runs: list[str] = field(default_factory=list)
    """Run folders or globs to compare in one table, with the mean and spread over seeds. The
    table goes to `run.dir`, by default the folder that holds the first run."""

    def __post_init__(self) -> None:
        require_positive(self, "evaluate", "horizon", "windows")
        for nodes in self.nodes:
            check_nodes("evaluate.nodes", nodes)
