"""Streams work through threads, holding only a few steps in memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain, islice


def map_in_order[T, R](function: Callable[[T], R], jobs: Iterable[T], threads: int) -> Iterator[R]:
    """As `Executor.map`, but holding only as many jobs in memory as there are threads."""
    jobs = iter(jobs)
    ahead = deque(islice(jobs, 2))
    if len(ahead) == 1:  # one job needs no threads of its own
        yield function(ahead.pop())
        return
    running = deque[Future[R]]()
    with ThreadPoolExecutor(threads) as pool:
        for job in chain((ahead.popleft() for _ in range(len(ahead))), jobs):
            if len(running) > threads:
                yield running.popleft().result()
            running.append(pool.submit(copy_context().run, function, job))
        while running:
            yield running.popleft().result()


def prefetch[T](source: Iterator[T], ahead: int = 4) -> Iterator[T]:
    """Run `source` on a background thread, `ahead` steps in front of its reader."""
    with ThreadPoolExecutor(1) as worker:
        pending = [worker.submit(next, source, None) for _ in range(ahead)]
        while (step := pending.pop(0).result()) is not None:
            pending.append(worker.submit(next, source, None))
            yield step
