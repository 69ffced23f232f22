"""A stopwatch."""

import statistics
import time
from collections.abc import Callable


def seconds(work: Callable[[], object], repeats: int = 5, warm_up: bool = True) -> float:
    """The median."""
    if warm_up:
        work()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)
