"""The table of readers, and the files that each takes."""

import re
from pathlib import Path
from typing import NamedTuple


class Reader(NamedTuple):
    module: str
    """In `data_prep.readers`. It is imported only when it is used."""
    patterns: tuple[str, ...]
    """Ends of file names. In a folder, the first pattern that matches anything decides."""
    together: bool = False
    """Whether its `scan` must see all files at once."""
    shares_work: bool = False
    """Whether its `scan` also takes `Workers`."""


EXODUS = r"\.(e|exo|ex2|exodus)(-s\d+)?(\.\d+\.\d+)?"
WORKBOOK = r"\.(xls[xmb]?|ods)"
READERS = {
    "scalar_flow": Reader("scalar_flow", (r"sim_\d+\.tar",)),
    "tfrecord": Reader("tfrecord", (r"\.tfrecords?",), together=True, shares_work=True),
    "xarray": Reader("netcdf.datasets", (r"\.(nc[34]?|cdf|netcdf|zarr|gri?b[12]?)",)),
    "mesh": Reader(
        "meshes.series",
        (
            r"\.(pvd|xdmf|xmf)",
            r"\.series",
            r"\.(pvt[uirsp]|vtm)",
            r"\.(vt[ukirs])",
            r"\.vtp",
            EXODUS,
        ),
    ),
    "table": Reader(
        "tables.layouts",
        (r"\.((csv|tsv|txt|dat)(\.gz|\.bz2|\.xz)?|parquet|pq)", WORKBOOK),
        together=True,
        shares_work=True,
    ),
}


def reader_of(name: str) -> str | None:
    return choose_reader([name], "auto")[0]


def choose_reader(names: list[str], wanted: str) -> tuple[str | None, list[str]]:
    """Return the reader for these files, and the files that it takes."""
    for key, reader in READERS.items():
        for pattern in reader.patterns if wanted in ("auto", key) else ():
            if matching := [name for name in names if re.search(f"(?i)(?:{pattern})$", name)]:
                return key, matching
    return None, []


def is_dataset(head: bytes) -> bool:
    """Whether a file that begins with these bytes is NetCDF or GRIB, whatever its name."""
    return head[:4] in (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF", b"GRIB")


def first_bytes(path: str) -> bytes:
    """Return the beginning of a local file, and nothing for a folder or a URL."""
    if "://" in path or not Path(path).is_file():
        return b""
    with Path(path).open("rb") as file:
        return file.read(32)
