"""Tell the forecasts that fen_dist wrote from other files."""

import json
import re

from data_prep.io import files
from data_prep.io.urls import located

SOURCE = "fen_dist"
"""The `source` attribute of a forecast."""
NO_OBSERVATIONS = "is a forecast that fen_dist wrote, and holds no observations. Leave it out."
REFERENCE_TIME, PERIOD = "forecast_reference_time", "forecast_period"
FRAME_NAME = r"[0-9a-f]{8}_\d{6}\.vtu"
"""Of the files of a ParaView series."""


def is_forecast(url: str) -> bool:
    suffix = url.rpartition(".")[2].lower()
    if suffix == "zarr":
        root = f"{url}/zarr.json"
        attributes = (
            json.loads(files.read(root)).get("attributes", {}) if files.exists(root) else {}
        )
        return bool(attributes.get("source") == SOURCE and attributes.get("Conventions"))
    if suffix not in ("nc", "csv", "pvd"):
        return re.search(f"_frames/{FRAME_NAME}$", url) is not None
    filesystem, path = located(url)
    with filesystem.open(path) as file:
        head = file.read(2**16)
        if suffix != "nc":
            marks = f"{REFERENCE_TIME},{PERIOD}", f'version="0.1" {REFERENCE_TIME}='
            return any(mark.encode() in head for mark in marks)
        if not head.startswith(b"\x89HDF"):
            return False
        import h5py

        try:
            with h5py.File(file) as netcdf:
                source = netcdf.attrs.get("source")
                return isinstance(source, bytes) and source == SOURCE.encode()
        except OSError:
            return False
