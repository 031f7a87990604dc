"""A trial's record. The sweep's folder holds these, so resuming needs none of Ray Tune's state."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from fen_dist.sweeps.space import Point
from fen_dist.training.selection import best_record

Status = Literal["unfinished", "finished", "stopped", "diverged", "failed"]
"""`stopped` by ASHA; `diverged` in training; `failed` for any other reason, such as a lost node."""
Loss = Callable[[dict[str, Any]], float]
"""What trials are ranked by, from a line of history."""


@dataclass(eq=False)
class Trial:
    number: int
    point: Point
    status: Status = "unfinished"
    cause: str = ""
    history: list[dict[str, Any]] = field(default_factory=list)

    @property
    def has_model(self) -> bool:
        return self.status in ("finished", "stopped") and bool(self.history)

    @property
    def best(self) -> dict[str, Any]:
        """The line of history of the epoch whose weights are in the model file."""
        return best_record(self.history)

    @property
    def seconds(self) -> float:
        return sum(record["seconds"] for record in self.history)
