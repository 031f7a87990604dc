"""The `forecast.*` keys."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ForecastSettings:
    """What to forecast, and where to write it."""
