"""One module a format. Each has `scan(paths, settings) -> list[Piece]`, which reads no values."""

import importlib
import re
from dataclasses import dataclass
from types import ModuleType


@dataclass(frozen=True)
class Reader:
    module: str
    patterns: tuple[str, ...]
    """Ends of file names. In a folder, the first pattern that matches anything decides."""
    together: bool = False
    """Whether `scan` must see all files at once."""

    def load(self) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.module}")


READERS = {
    "scalar_flow": Reader("scalar_flow", (r"sim_\d+\.tar",)),
    "tfrecord": Reader("tfrecord", (r"\.tfrecords?",)),
    "xarray": Reader("datasets", (r"\.(nc[34]?|cdf|netcdf|zarr|gri?b[12]?)",)),
    "mesh": Reader("mesh_files", (r"\.(pvd|xdmf|xmf)", r"\.pvtu", r"\.(vtu|vtk)")),
    "table": Reader("tables", (r"\.((csv|tsv|txt|dat)(\.gz|\.bz2|\.xz)?|parquet|pq)",), True),
}


def reader_of(name: str) -> str | None:
    return choose([name], "auto")[0]


def choose(names: list[str], wanted: str) -> tuple[str | None, list[str]]:
    """Return the reader for these files, and the files that it takes."""
    for key, reader in READERS.items():
        for pattern in reader.patterns if wanted in ("auto", key) else ():
            matching = [name for name in names if re.search(f"(?i)(?:{pattern})$", name)]
            if matching:
                return key, matching
    return None, []
