"""Waiting for storage that has stopped answering."""

import logging
import time
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from data_prep.io.urls import OutageError, public

log = logging.getLogger(__name__)

PATIENCE, PAUSE = 600.0, 2.0
"""In seconds. Workers wait three times as long for one another."""
_LOST_CONNECTION = {
    "ConnectionError", "TimeoutError", "HTTPClientError", "IncompleteReadError",
    "ClientConnectionError", "ClientPayloadError",
}  # fmt: skip
"""By name, since botocore's and aiohttp's classes do not derive from Python's."""
_BUSY = (429, 500, 502, 503, 504)
_answering: set[str] = set()

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def is_outage(error: BaseException | None) -> bool:
    """Whether this error, or its cause, says that a server is away or overloaded."""
    if error is None:
        return False
    if isinstance(response := getattr(error, "response", None), dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode") in _BUSY
    names = {kind.__name__ for kind in type(error).__mro__}
    return bool(names & _LOST_CONNECTION) or is_outage(error.__cause__)


def outlasting_outages(
    request: Callable[Concatenate[str, Arguments], Result],
) -> Callable[Concatenate[str, Arguments], Result]:
    """Repeat a request to a URL during an outage.

    A server that has never answered is not waited for: its address is more likely to be wrong.
    """

    @wraps(request)
    def repeated(url: str, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if "://" not in url:
            return request(url, *args, **kwargs)
        bucket, began, warned = "/".join(public(url).split("/")[:3]), time.monotonic(), False
        while True:
            try:
                result = request(url, *args, **kwargs)
            except Exception as error:
                if not is_outage(error) or not (warned or bucket in _answering):
                    raise
                if time.monotonic() - began > PATIENCE:
                    _answering.discard(bucket)
                    raise OutageError(
                        f"{bucket} has not answered for {PATIENCE:g} seconds: {error}\n"
                        "Once it is back, the same command goes on from what was saved."
                    ) from None
                if not warned:
                    log.warning("%s does not answer; trying for %g seconds.", bucket, PATIENCE)
                warned = True
                time.sleep(PAUSE)
            else:
                _answering.add(bucket)
                return result

    return repeated
