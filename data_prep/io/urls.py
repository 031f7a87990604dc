"""Paths and URLs: their full form, their form without secrets, and their errors."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fsspec

from data_prep.io.errors import UserError
from data_prep.io.formats import digest


class NoSourceError(UserError):
    """An entry of `data.source` names nothing."""


class OutageError(ConnectionError):
    """Storage stopped answering, and did not come back in time."""


def located(url: str) -> tuple[Any, str]:
    """Return the file system and the path. A cached listing would hide what others write."""
    filesystem, path = fsspec.url_to_fs(url, use_listings_cache=False)
    return filesystem, path


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def public(url: str) -> str:
    """Return a URL as a file may record it: with no credentials, and its query as a digest."""
    if "://" not in url:
        return url
    # Elsewhere than on the web, a name before "@" is part of the place, and "?" may be a glob's.
    user, query = (r"[^/]*@", r"\?(.+)") if is_web(url) else (r"[^/]*:[^/]*@", r"\?(.*=.*)")
    return re.sub(query, lambda found: f"#{digest(found[1])}", re.sub(f"://{user}", "://", url))


def without_secrets(value: Any) -> Any:
    """Return settings, or any part of them, with each URL in its `public` form."""
    if isinstance(value, dict):
        return {key: without_secrets(x) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [without_secrets(x) for x in value]
    return public(value) if isinstance(value, str) else value


def absolute(location: str | os.PathLike[str]) -> str:
    location = str(location).removeprefix("file://")
    if "://" in location:
        return location
    return os.path.normpath(Path(location).expanduser().absolute())


@contextmanager
def reaching(url: str) -> Iterator[Any]:
    """Yield the URL's file system, and name the URL in whatever that raises."""
    try:
        yield located(url)[0]
    except (UserError, OutageError):
        raise
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(error, FileNotFoundError) or status == 404:
            raise NoSourceError(f"{url} does not exist. Check data.source.") from error
        raise UserError(f"{url} cannot be reached: {error or type(error).__name__}") from error
