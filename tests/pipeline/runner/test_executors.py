import os
import signal
import threading
import time

import polars as pl
import pytest
from distributed import LocalCluster

import gsla4rec
from gsla4rec import InputError
from gsla4rec.pipeline.runner.executors import PROCESS_MEMORY, for_processes, worker_share
from gsla4rec.pipeline.runner.store import open_store
from gsla4rec.settings.resources import Resources
from tests.helpers import checksums


def test_dask_gives_the_bytes_of_threads_even_if_a_worker_is_killed(shop_log, tmp_path):
    out, killed = tmp_path / "dask", []

    def kill_a_worker_once_events_are_stored():
        while not (out / "tables" / "ordered").exists():
            time.sleep(0.002)
        killed.append(cluster.workers[0].pid)
        os.kill(killed[0], signal.SIGKILL)

    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        threading.Thread(target=kill_a_worker_once_events_are_stored, daemon=True).start()
        on_dask = gsla4rec.prepare(shop_log, out=out, executor=cluster.scheduler_address)

    assert killed
    assert checksums(on_dask) == checksums(gsla4rec.prepare(shop_log, out=tmp_path / "threads"))


def test_a_fault_found_on_a_local_cluster_reaches_the_user(shop_log, tmp_path, capfd):
    with pytest.raises(InputError, match="sku"):
        gsla4rec.prepare(shop_log, out=tmp_path, item="sku", executor="dask", threads=1)
    assert "Traceback" not in capfd.readouterr().err


def test_polars_has_one_thread_in_a_local_clusters_process(tmp_path, monkeypatch):
    monkeypatch.delenv("POLARS_MAX_THREADS", raising=False)
    with open_store(tmp_path, threads=1, executor="dask") as store:
        assert store.pool.map(lambda *_: pl.thread_pool_size(), [None]) == [1]


@pytest.mark.parametrize("address", ["nonsense://scheduler", "127.0.0.1:abc"])
def test_an_address_that_dask_cannot_use_is_named(shop_log, tmp_path, address):
    with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"):
        gsla4rec.prepare(shop_log, out=tmp_path, executor=address)


@pytest.mark.parametrize("limit", ["1GB", "2GB", "4GB", "100GB"])
def test_a_local_clusters_processes_and_tasks_together_fit_the_memory_limit(limit):
    whole = Resources.of(8, limit)
    left = for_processes(whole)
    each = left.shared_by(100).memory_limit + PROCESS_MEMORY
    assert 0.99 * whole.memory_limit < left.workers * each <= whole.memory_limit


def test_a_task_gets_its_share_of_a_worker_and_not_of_the_client():
    workers = [{"nthreads": 8, "memory_limit": 8000}, {"nthreads": 16, "memory_limit": 0}]
    assert worker_share(Resources(64), workers, tasks=2) == Resources(8, 8000)
    assert worker_share(Resources(64), workers, tasks=100) == Resources(1, 1000)
    assert worker_share(Resources(1, 4000), workers, tasks=4) == Resources(4, 2000)
