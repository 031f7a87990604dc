"""Run the tasks of a job in this process or on a Dask cluster, and say how far they are."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from data_prep.io.errors import UserError
from data_prep.settings import DaskSettings

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")

LARGE_BYTES = 500_000_000
"""Below this, the job ends sooner in one process than a cluster takes to pay off."""
_MAX_LOCAL_WORKERS = 4
_WORKER_MEMORY = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}
"""Dask has glibc return freed memory at once, and each task would fault all its pages in anew."""


class TaskRunner(ExitStack):
    """A context in which `map` runs tasks. A cluster starts only once the job proves large."""

    def __init__(self, settings: DaskSettings) -> None:
        super().__init__()
        self.settings = settings
        self.large = False
        self._client: Any = None

    def expect(self, size: int) -> None:
        """Note that the job handles at least this many bytes."""
        self.large = self.large or size > LARGE_BYTES

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        what: str,
        *,
        here: bool = False,
    ) -> Iterator[Result]:
        """Yield the results in order. Few tasks are in flight at once, which bounds the memory."""
        log.debug("%s", what)
        client = None if here or not items else self._connect()
        results = map(task, items) if client is None else _submit(client, task, items)
        for done, result in enumerate(results, start=1):
            log.debug("%s: %d of %d", what, done, len(items))
            yield result

    def _connect(self) -> Any:
        address, count = self.settings.address, self.settings.workers
        if count is None and self.large:
            from dask.system import CPU_COUNT

            count = min(CPU_COUNT, _MAX_LOCAL_WORKERS) if CPU_COUNT > 1 else 0
        if self._client is not None or not (address or count):
            return self._client
        import dask
        from distributed import Client, LocalCluster

        self.enter_context(dask.config.set(_WORKER_MEMORY))

        cluster = address or self.enter_context(
            LocalCluster(
                n_workers=count,
                threads_per_worker=1,  # the NetCDF library reads on one thread at a time
                host="127.0.0.1",
                protocol="tcp",
                dashboard_address="127.0.0.1:0",
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            self._client = self.enter_context(Client(cluster, timeout=10, set_as_default=False))
        except (OSError, ValueError) as error:
            raise UserError(f"No Dask scheduler answers at dask.address={address}.") from error
        log.info("Working on the Dask cluster at %s", self._client.scheduler.address)
        return self._client


def _submit(client: Any, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    in_flight = 4 * max(sum(client.nthreads().values()), 2)
    futures: deque[Any] = deque()
    try:
        for item in items:
            futures.append(client.submit(_Call(task, item), pure=False))
            if len(futures) >= in_flight:
                yield _result(futures.popleft())
        while futures:
            yield _result(futures.popleft())
    except UserError:
        # Running tasks cannot be cancelled, and would write on after the caller has cleaned up.
        for future in futures:
            future.exception()
        raise


def _result(future: Any) -> Any:
    result = future.result()
    if isinstance(result, UserError):
        raise result
    return result


class _Call:
    """Hides the item from Dask's search for futures, and a user's mistake from its error log."""

    def __init__(self, task: Callable[[Any], Any], item: Any) -> None:
        self.task, self.item = task, item

    def __call__(self) -> Any:
        try:
            return self.task(self.item)
        except UserError as error:
            return error
