"""Paths that every worker can follow, and that outlive a Ray job."""

import os
from pathlib import Path

import fsspec

from data_prep.io import urls
from data_prep.io.errors import UserError, require


def in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def absolute(key: str, location: str, *, output: bool = True) -> str:
    """Return a URL as it is, and a path made absolute, since Ray's workers change directory."""
    if "://" in location and not location.startswith("file://"):
        try:
            fsspec.get_filesystem_class(location.partition("://")[0])
        except (ValueError, ImportError) as error:
            raise UserError(f"{key}={location} cannot be reached: {error}") from None
        return location.rstrip("/")
    path = Path(urls.absolute(location)).resolve()
    require(
        not (output and in_ray_job() and "working_dir_files" in path.parts),
        f"{key}={location} lies in the job's temporary copy of --working-dir, and would be lost "
        "when the job ends. Give an absolute path on a shared disk, or a URL.",
    )
    return str(path)
