"""Summarise `data.store`, and verify every chunk of it.

Example:
  python -m fen_dist.describe data.store=currents.zarr
"""

import sys
from collections.abc import Sequence

from fen_dist.command import run_command
from fen_dist.runs.locations import located_settings


def describe(arguments: Sequence[str]) -> None:
    settings = located_settings(arguments)

    from data_prep import summary

    print(summary.describe(str(settings.data.store)))


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("describe", __doc__, ["data"], describe, arguments)


if __name__ == "__main__":
    sys.exit(main())
