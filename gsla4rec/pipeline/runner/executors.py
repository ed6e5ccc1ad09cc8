"""What runs the tasks: this process's threads, or Dask's workers."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

lazy from distributed import Client, KilledWorker, LocalCluster
lazy from distributed.client import ClosedClientError
lazy from distributed.comm import CommClosedError, normalize_address, parse_address, parse_host_port

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import track
from gsla4rec.pipeline.runner import worker_cache
from gsla4rec.settings.resources import TASK_MEMORY, Resources
from gsla4rec.storage.scratch import clear_scratch, joined_scratch

PROCESS_MEMORY = 250_000_000  # what Python, Dask and the engines take in each worker process

type Job = Callable[[Any, Resources], Any]


@dataclass(frozen=True)
class Pool:
    executor: Executor
    share: Callable[[int], Resources]  # of each task, when so many are waiting
    scratch_name: str  # of the job's folder, which each machine has one of
    is_elsewhere: bool = False  # tasks may run on machines that cannot see this one's files
    is_alive: Callable[[], bool] = lambda: True

    def map(self, function: Job, jobs: Sequence[Any], title: str = "") -> list[Any]:
        """`function(job, its resources)` for each job. A `title` shows a progress bar."""
        share = self.share(len(jobs))
        # Bound beforehand, since Dask would take the arguments apart to look for futures.
        calls = (partial(_call, function, job, share, self.scratch_name) for job in jobs)
        futures = [self.executor.submit(call) for call in calls]
        try:  # in order, for the same fault each time
            for future in track(futures, title, len(futures)) if title else futures:
                if isinstance(fault := self._result(future), InputError):
                    raise fault
        finally:
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]

    def _result(self, future: Future) -> Any:
        """Dask never settles a future that was submitted as its scheduler died."""
        while not future.done():
            if not self.is_alive():
                raise CancelledError
            wait([future], timeout=1)
        return future.result()


def _call(function: Job, job: Any, resources: Resources, scratch_name: str) -> Any:
    try:
        with joined_scratch(resources.scratch, scratch_name) as scratch:
            return function(job, replace(resources, scratch=scratch))
    except InputError as error:  # if it were raised, Dask would print a traceback
        return error


def open_pool(name: str, resources: Resources, job: Path) -> AbstractContextManager[Pool]:
    """`resources` are as the user gave them, and `job` is the job's scratch folder here."""
    if name == "threads":
        return _threads(resources, job)
    if name == "dask" or ":" in name:
        return _dask(name, resources, job)
    raise InputError(
        f"There is no executor '{name}'. Use threads, dask, or a Dask scheduler's address such as "
        "tcp://host:8786."
    )


def for_processes(resources: Resources) -> Resources:
    """What is left for the tasks, once each has a process of its own."""
    if (limit := resources.memory_limit) is None:
        return resources
    workers = max(1, min(resources.threads, limit // (TASK_MEMORY + PROCESS_MEMORY)))
    # A limit too small for one process must still leave its task something.
    left = replace(resources, memory_limit=max(limit - workers * PROCESS_MEMORY, limit // 2))
    return left if left.workers == workers else replace(left, threads=workers)


def worker_share(resources: Resources, workers: list[dict[str, Any]], tasks: int) -> Resources:
    """A task's share of the smallest worker, whose threads are divided among those it runs."""
    threads = min((worker["nthreads"] for worker in workers), default=1)
    limits = [worker["memory_limit"] for worker in workers] + [resources.memory_limit]
    memory = min(filter(None, limits), default=None)
    running = min(threads, math.ceil(max(tasks, 1) / max(len(workers), 1)))
    return replace(resources, threads=threads // running, memory_limit=memory and memory // running)


@contextmanager
def _threads(resources: Resources, job: Path) -> Iterator[Pool]:
    executor = ThreadPoolExecutor(resources.workers)
    try:
        yield Pool(executor, resources.shared_by, job.name)
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def _dask(name: str, resources: Resources, job: Path) -> Iterator[Pool]:
    if "@" in name or "?" in name:
        raise InputError("--executor takes no password or query. Put TLS keys in Dask's settings.")
    if not find_spec("distributed"):
        raise InputError(f"--executor {name} needs Dask: pip install 'gsla4rec[dask]'.")

    def share_of_a_worker(tasks: int) -> Resources:
        workers = client.scheduler_info(n_workers=-1).get("workers", {})
        return worker_share(resources, list(workers.values()), tasks)

    with ExitStack() as stack:
        address, share = name, share_of_a_worker
        if name == "dask":
            local = for_processes(resources)
            cluster = LocalCluster(
                n_workers=local.workers,
                threads_per_worker=1,
                memory_limit=0,  # or Dask restarts a worker whose task outgrows an equal share
                env={"POLARS_MAX_THREADS": "1"},
                local_directory=job,
                dashboard_address=None,
                silence_logs=logging.ERROR,
            )
            address, share = stack.enter_context(cluster).scheduler_address, local.shared_by
        try:
            parse_host_port(parse_address(normalize_address(address))[1], 0)  # or Client hangs
            client = stack.enter_context(Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {name}: {error}") from None
        try:
            executor = client.get_executor(pure=False)
            yield Pool(executor, share, job.name, name != "dask", lambda: client.status != "closed")
        except KilledWorker as error:
            raise OSError(
                f"A task's worker died {error.allowed_failures + 1} times, perhaps out of memory. "
                "Run the same command again to resume."
            ) from None
        except CancelledError, ClosedClientError, CommClosedError:
            raise ConnectionError(
                f"The Dask scheduler at {address} is gone, or cancelled the job. Run the same "
                "command again to resume."
            ) from None
        finally:
            if client.status == "running":  # or else the next job on each worker clears up
                with suppress(OSError):
                    client.run(partial(_leave, resources.scratch, job.name), on_error="ignore")


def _leave(scratch: Path | None, job: str) -> None:
    """Runs on each worker, which outlives the job."""
    worker_cache.clear()
    clear_scratch(scratch, job)
