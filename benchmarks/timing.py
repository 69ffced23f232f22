"""A stopwatch."""

import statistics
import time
from collections.abc import Callable


def seconds(
    work: Callable[[], object], repeats: int = 5, warm_up: bool = True, before: Callable[[], object] = int
) -> float:
    """The median. `before` is called ahead of each run, and is not timed."""
    if warm_up:
        work()
    times = []
    for _ in range(repeats):
        before()
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)
