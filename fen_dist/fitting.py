"""`fen_dist.fit`: the `train` command, for settings and data that are in Python."""

import json
import logging
import tempfile
from dataclasses import replace
from datetime import datetime
from os import PathLike
from typing import Any

import numpy as np

from data_prep.convert import from_python, pipeline
from data_prep.io.errors import require
from data_prep.records import Level
from data_prep.settings import DataSettings
from data_prep.store import find_manifest, read_manifest
from fen_dist.cli.arguments import Argument, read_arguments
from fen_dist.cli.locations import located_settings
from fen_dist.config.settings import Settings
from fen_dist.reporting.console import printing_the_log
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.paths import absolute
from fen_dist.train import train_and_report

log = logging.getLogger(__name__)


def fit(data: Any, run_dir: str | PathLike[str] | None, sections: dict[str, Any]) -> Settings:
    """Train, and return the run's settings."""
    preset = sections.pop("preset", None)
    arguments: list[Argument] = [*([str(preset)] if preset else []), _plain(sections)]
    if run_dir is not None:
        arguments.append({"run": {"dir": str(run_dir)}})
    with printing_the_log():
        if from_python.is_in_memory(data):
            arguments.append(_stored(data, read_arguments(arguments).settings))
        elif data is not None:
            arguments.append({"data": _location(data)})
        settings = located_settings(arguments)
        train_and_report(settings)
    return settings


def _plain(sections: dict[str, Any]) -> dict[str, Any]:
    """Turn paths, dates, tuples and arrays into what a YAML file would hold."""

    def simple(value: Any) -> Any:
        numeric = isinstance(value, np.ndarray | np.number | np.bool_)
        return value.tolist() if numeric else str(value)

    return dict(json.loads(json.dumps(sections, default=simple)))


def _location(data: Any) -> dict[str, Any]:
    """Return the `data.*` key that names a store, or raw files."""
    if isinstance(data, Level):
        return {"store": data.store}
    paths = from_python.as_paths(data)
    is_zarr = isinstance(paths, str) and paths.rstrip("/").endswith(".zarr")
    return {"store" if is_zarr and find_manifest(str(paths)) else "source": paths}


def _stored(data: Any, given: Settings) -> dict[str, Any]:
    """Write the run's store, or make sure that it holds this data; return the keys that name it."""
    run = absolute("run.dir", given.run.dir or f"runs/fit-{datetime.now():%Y%m%d-%H%M%S-%f}")
    RunFolder(run).require_ours()
    store = f"{run}/data.zarr"
    if (found := find_manifest(store)) is None:
        _convert(data, replace(given.data, source=None, store=store))
    else:
        log.info("The run exists. A temporary copy of the data will show whether it is the same.")
        with tempfile.TemporaryDirectory() as folder:
            _convert(data, replace(given.data, source=None, store=f"{folder}/data.zarr"))
            require(
                read_manifest(f"{folder}/data.zarr").identity == found.identity,
                f"{store} holds other data, or was read with other data settings. Choose another "
                "run_dir; train={'init_from': ...} starts it from this run's weights.",
            )
    return {"run": {"dir": run}, "data": {"source": None, "store": store}}


def _convert(data: Any, settings: DataSettings) -> None:
    with from_python.tables_as_files(data) as source:
        if source is not data:
            pipeline.prepare(replace(settings, source=source), min_frames=0)
        else:
            from_python.from_xarray(source, **vars(settings))
