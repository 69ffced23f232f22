"""Work on several threads or machines, behind the one `concurrent.futures` interface."""

import contextlib
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import TypeVar

from groundglass.errors import SetupError

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Done = TypeVar("Done")


def in_order(
    pool: Executor, work: Callable[[Item], Done], items: Iterable[Item], ahead: int
) -> Iterator[tuple[Item, "Future[Done]"]]:
    """Each item with its future. Only `ahead` are begun early, so memory is bounded and leaving stops the work."""
    begun: deque[tuple[Item, Future[Done]]] = deque()
    try:
        for item in items:
            begun.append((item, pool.submit(work, item)))
            if len(begun) > ahead:
                yield begun.popleft()
        while begun:
            yield begun.popleft()
    finally:
        for _, future in begun:
            future.cancel()


@contextlib.contextmanager
def cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """A Dask scheduler's workers, and how many threads they have now. A dead worker's tasks go to the others."""
    try:
        from distributed import Client
    except ImportError:
        raise SetupError('--cluster needs Dask. Install the cluster extra: pip install ".[cluster]".') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SetupError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        if not (threads := sum(client.nthreads().values())):
            log.warning("The cluster has no worker yet. Waiting for one.")
        yield client.get_executor(pure=False), threads
