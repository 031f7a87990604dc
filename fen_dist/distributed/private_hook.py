"""Our only use of Ray's private interfaces."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ray._private import ray_constants
from ray._raylet import Config  # type: ignore[attr-defined]

from fen_dist.runs.environment import environment


@contextmanager
def as_if_imported_with(**variables: str) -> Iterator[None]:
    """Whether to keep to loopback and to ask for a token, Ray reads when it is imported.

    A notebook may have done that long ago, and `ray.init` has no option for either.
    """
    with ExitStack() as stack:
        stack.callback(Config.initialize, "")
        stack.callback(
            setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER
        )
        stack.enter_context(environment(**variables))
        ray_constants.ENABLE_RAY_CLUSTER = variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] != "0"
        Config.initialize("")
        yield
