"""The `tune.*` keys."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TuneSettings:
    """The sweep."""
