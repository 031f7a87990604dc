"""What the loop tells the world."""

from dataclasses import dataclass
from typing import Any

from fen_dist.training.state import Progress


@dataclass(frozen=True)
class StepEvent:
    epoch: int
    """From 1."""
    epochs: int | None
    """None if training lasts for a time."""
    step: int
    """From 1, within the epoch."""
    steps: int
    loss: float | None
    """The epoch's mean so far."""

    @property
    def label(self) -> str:
        return f"{self.epoch}/{self.epochs}" if self.epochs else str(self.epoch)


class Callback:
    """Override what you need. A callback runs on the ranks that it is given to."""

    def on_start(self, progress: Progress) -> None:
        """Training starts, or resumes from `progress`."""

    def on_step(self, event: StepEvent) -> None:
        """A batch is done."""

    def on_epoch(self, record: dict[str, Any], progress: Progress) -> None:
        """An epoch is validated and its checkpoint is safe; `record` is its line of history."""

    def on_end(self) -> None:
        """The loop is over, for whatever reason."""
