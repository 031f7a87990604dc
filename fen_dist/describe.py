"""Summarise `data.store`, and verify every chunk of it.

Example:
  python -m fen_dist.describe data.store=currents.zarr describe.plot=mesh.png
"""

import sys
from collections.abc import Sequence

from fen_dist.cli.command import run_command
from fen_dist.cli.locations import located_settings


def describe(arguments: Sequence[str]) -> None:
    settings = located_settings(arguments)

    from data_prep import store

    print(store.describe(str(settings.data.store)))
    if settings.describe.plot:
        from data_prep.store import drawing

        drawing.draw_meshes(str(settings.data.store), settings.describe.plot)
        print(f"The meshes are drawn in {settings.describe.plot}.")


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("describe", __doc__, ["data", "describe"], describe, arguments)


if __name__ == "__main__":
    sys.exit(main())
