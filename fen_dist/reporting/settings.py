"""The `wandb.*` keys."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WandbSettings:
    """Logging to Weights & Biases."""
