"""The `evaluate.*` keys."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EvaluateSettings:
    """The experiments."""
