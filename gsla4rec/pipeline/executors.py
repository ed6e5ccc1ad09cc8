"""What runs the tasks: this process's threads, or Dask's workers."""

import logging
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager

from gsla4rec.errors import InputError
from gsla4rec.pipeline.resources import Resources


def open_executor(name: str, resources: Resources) -> AbstractContextManager[Executor]:
    if name == "threads":
        return _threads(resources)
    if name == "dask" or ":" in name:
        return _dask(name, resources)
    raise InputError(
        f"There is no executor '{name}'. Use threads, dask, or a Dask scheduler's address such as "
        "tcp://host:8786."
    )


@contextmanager
def _threads(resources: Resources) -> Iterator[Executor]:
    pool = ThreadPoolExecutor(resources.workers)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _dask(name: str, resources: Resources) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker, LocalCluster
    except ImportError:
        raise InputError(f"--executor {name} needs Dask: pip install distributed.") from None

    with ExitStack() as stack:
        address = name
        if name == "dask":
            cluster = LocalCluster(
                n_workers=resources.workers,
                threads_per_worker=1,
                memory_limit=0,  # or Dask restarts a worker whose task outgrows an equal share
                local_directory=resources.scratch,
                dashboard_address=None,
                silence_logs=logging.ERROR,
            )
            address = stack.enter_context(cluster).scheduler_address
        try:
            client = stack.enter_context(Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {name}: {error}") from None
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise OSError(
                f"A task's worker died {error.allowed_failures + 1} times, perhaps out of memory. "
                "Run the same command again to resume."
            ) from None
