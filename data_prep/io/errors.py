"""Errors for mistakes that the user can put right."""

import difflib
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tarfile import ReadError
from zipfile import BadZipFile

_LONGEST = 1200


class UserError(Exception):
    """Bad settings or input. The message names the cause and the fix; commands exit with 2."""

    def __str__(self) -> str:
        """A message may quote a file, so cut what would fill the screen. The advice comes last."""
        text = re.sub(r"(\S{200})\S{4,}", r"\1...", super().__str__())
        return (
            text
            if len(text) <= _LONGEST
            else f"{text[: _LONGEST // 2]} ... {text[-_LONGEST // 2 :]}"
        )


def require(condition: object, message: str) -> None:
    """Raise a `UserError` unless `condition` holds."""
    if not condition:
        raise UserError(message)


class UnreadableError(UserError):
    """A library cannot read a file."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the file in whatever a parser raises: each library has errors of its own."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        advice = "Save it in another form, or leave it out of data.source."
        if isinstance(error, EOFError | BadZipFile | ReadError | zlib.error):
            advice = "It is truncated or damaged: replace it, or leave it out of data.source."
        raise UnreadableError(
            f"{name} cannot be read: {cause[:300].rstrip('.')}. {advice}"
        ) from error


def suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a sentence with the choice that `name` may be a typing error of, if there is one."""
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Return names for a message: the first few and the last, if there are many."""
    texts = [text if len(text) <= 80 else f"{text[:30]}...{text[-45:]}" for text in map(str, names)]
    if len(texts) > most:
        texts[most - 2 : -1] = [f"... ({len(texts):,} in all)"]
    return ", ".join(texts)
