import os
import signal
import threading
import time

import pytest
from distributed import LocalCluster

import gsla4rec
from gsla4rec import InputError


def checksums(artifacts):
    return {name: [part.checksum for part in artifacts.parts(name)] for name in artifacts.tables}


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


def test_a_fault_found_on_a_local_cluster_reaches_the_user(shop_log, tmp_path):
    with pytest.raises(InputError, match="sku"):
        gsla4rec.prepare(shop_log, out=tmp_path, item="sku", executor="dask", threads=1)


def test_an_address_that_dask_cannot_use_is_named(shop_log, tmp_path):
    with pytest.raises(InputError, match="No Dask scheduler answers at nonsense://"):
        gsla4rec.prepare(shop_log, out=tmp_path, executor="nonsense://scheduler")
