"""Errors for mistakes that the user can put right."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Bad settings or input. The message names the cause and the fix; commands exit with 2."""


def require(condition: object, message: str) -> None:
    """Raise a `UserError` unless `condition` holds."""
    if not condition:
        raise UserError(message)


class UnreadableError(UserError):
    """A file is damaged, or is not what its name says."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the file in whatever a parser raises: each library has errors of its own."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise UnreadableError(
            f"{name} cannot be read: {cause.rstrip('.')}. If it is truncated or damaged, "
            "replace it or leave it out of data.source."
        ) from error


def suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a sentence with the choice that `name` may be a typing error of, if there is one."""
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Return names for a message: the first few and the last, if there are many."""
    texts = [str(name) for name in names]
    if len(texts) > most:
        texts[most - 2 : -1] = [f"... ({len(texts):,} in all)"]
    return ", ".join(texts)
