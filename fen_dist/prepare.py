"""Build the Zarr store `data.store` from the raw files `data.source`.

On an existing store it appends new source files, and adds the mesh for `data.nodes`.

Examples:
  python -m fen_dist.prepare data.source=currents/ data.store=currents.zarr data.nodes=1000
  python -m fen_dist.prepare data.store=currents.zarr data.nodes=4000
"""

import sys
from collections.abc import Sequence

from fen_dist.cli.command import run_command
from fen_dist.cli.locations import located_settings


def prepare(arguments: Sequence[str]) -> None:
    settings = located_settings(arguments)

    from data_prep.convert import pipeline
    from data_prep.store import summarise

    level = pipeline.prepare(settings.data, settings.dask, append=True, min_frames=0)
    print(summarise(level.store), end="\n\n")
    print(f"{level.store} is ready, with the mesh {level.name}.")


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("prepare", __doc__, ["data", "dask"], prepare, arguments)


if __name__ == "__main__":
    sys.exit(main())
