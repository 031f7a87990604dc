"""Makes sure that the workers see the same store and run folder as the driver."""

import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from data_prep.io import files
from data_prep.io.errors import UserError, require
from data_prep.store import open_level
from fen_dist.ranks import Ranks
from fen_dist.runs.plan import Plan


@contextmanager
def marked(plan: Plan) -> Iterator[str]:
    """Put a fresh mark in the run's folder: a node may have its own folder at the same path."""
    mark = uuid.uuid4().hex
    files.write(plan.folder / ".mark", mark)
    try:
        yield mark
    finally:
        files.remove(plan.folder / ".mark")


def require_visible(plan: Plan, mark: str, ranks: Ranks) -> None:
    """Refuse the run on all ranks if one cannot see its files. Every rank must call it."""
    problem = ranks.first(_problem(plan, mark))
    require(
        problem is None,
        f"{problem}. Every node must see the store and the run: put them on a shared disk, or "
        "give URLs such as s3://bucket/run, with credentials on every node.",
    )


def _problem(plan: Plan, mark: str) -> str | None:
    node, store = f"The node {socket.gethostname()}", str(plan.settings.data.store)
    try:
        if files.read(plan.folder / ".mark").decode() != mark:
            return f"{node} has another folder at run.dir={plan.folder.url}"
    except (FileNotFoundError, PermissionError):
        return f"{node} cannot see run.dir={plan.folder.url}"
    try:
        if open_level(store, plan.level).fingerprint != plan.fingerprint:
            return f"{node} has other data at data.store={store}"
    except (UserError, FileNotFoundError, PermissionError):
        return f"{node} cannot see data.store={store}"
    return None
