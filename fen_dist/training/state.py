"""Where a training run stands. With the seed, it decides all that follows."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class StepSums:
    """One step's sums over all ranks."""

    error: float
    observed: float
    evaluations: float
    rejected_steps: float
    failures: float


@dataclass
class EpochSums:
    """What has been counted so far in the current epoch."""

    steps: int = 0
    windows: int = 0
    """Those of skipped steps do not count."""
    error: float = 0.0
    observed: float = 0.0
    evaluations: float = 0.0
    rejected_steps: int = 0
    skipped_steps: int = 0
    seconds: float = 0.0
    waiting_seconds: float = 0.0

    @property
    def loss(self) -> float | None:
        return self.error / self.observed if self.observed else None

    def summary(self) -> dict[str, Any]:
        return {
            "windows": self.windows,
            "seconds": self.seconds,
            "waiting_seconds": self.waiting_seconds,
            "nfe": self.evaluations / max(self.windows, 1),
            "rejected_steps": self.rejected_steps,
            "skipped_steps": self.skipped_steps,
            "train_loss": self.loss,
        }


@dataclass
class Progress:
    epoch: int = 0
    """Finished epochs."""
    step: int = 0
    """Batches so far, over all epochs."""
    seconds: float = 0.0
    """Time spent training, validation aside."""
    skipped_in_a_row: int = 0
    best_epoch: int = 0
    sums: EpochSums = field(default_factory=EpochSums)
    history: list[dict[str, Any]] = field(default_factory=list)

    def count(self, counts: StepSums, windows: int, seconds: float, waited: float) -> None:
        """Record one global batch."""
        sums = self.sums
        self.step += 1
        self.seconds += seconds
        sums.steps += 1
        sums.seconds += seconds
        sums.waiting_seconds += waited
        if counts.failures:
            self.skipped_in_a_row += 1
            sums.skipped_steps += 1
            return
        self.skipped_in_a_row = 0
        sums.windows += windows
        sums.error += counts.error
        sums.observed += counts.observed
        sums.evaluations += counts.evaluations
        sums.rejected_steps += int(counts.rejected_steps)
