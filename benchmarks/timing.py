"""Stopwatches that we and the peers share."""

import statistics
import time
import timeit
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

WARM_UP_CALLS = 20

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def mean_seconds(work: Callable[[], Any]) -> float:
    """Over as many calls as it takes to fill a fifth of a second."""
    calls, seconds = timeit.Timer(work).autorange()
    return seconds / calls


def p90_seconds(calls: Sequence[Callable[[], Any]]) -> float:
    for call in calls[:WARM_UP_CALLS]:
        call()
    return statistics.quantiles([timed(call)[0] for call in calls], n=10)[-1]
