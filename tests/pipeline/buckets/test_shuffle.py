import os
import subprocess
import sys

import polars as pl

from gsla4rec.pipeline import buckets
from gsla4rec.pipeline.buckets.shuffle import ROWS_PER_FILE, read_partition
from gsla4rec.pipeline.ingest import read_events
from gsla4rec.pipeline.runner.store import open_store
from gsla4rec.settings.source import Source

CLEAN = """
import sys
from gsla4rec.pipeline.clean import clean_sessions
from gsla4rec.pipeline.ingest import read_events
from gsla4rec.pipeline.runner.store import open_store
from gsla4rec.settings import Settings

settings = Settings().override({"source": {"path": sys.argv[1], "keep": ["colour"]}})
with open_store(sys.argv[2], threads=int(sys.argv[3])) as store:
    clean_sessions(store, read_events(store, settings.source), settings.clean, settings.split)
print(sys.modules["polars"].thread_pool_size())
print([part.checksum for output in store.used.values() for part in output.parts])
"""


def test_each_session_lies_whole_in_one_bucket_with_its_positions(tmp_path, monkeypatch):
    monkeypatch.setattr(buckets, "EVENTS_PER_BUCKET", 4)
    (log := tmp_path / "log").mkdir()
    sizes = [3, 0, 9, 2, 20]
    for file, size in enumerate(sizes):
        lines = [f"s{row % 7},{file * ROWS_PER_FILE + row}" for row in range(size)]
        (log / f"{file}.csv").write_text("\n".join(["session,item", *lines]))

    with open_store(tmp_path / "out") as store:
        found = [*map(read_partition, read_events(store, Source(path=(str(log),))).buckets[None])]

    assert len(found) == 9
    assert sum(bucket["session"].n_unique() for bucket in found) == 7
    events = pl.concat(found)
    assert len(events) == sum(sizes)
    assert events["item"].cast(pl.Int64).to_list() == events["row"].to_list()


def test_threads_size_the_pool_of_polars_and_change_no_byte(tmp_path):
    row = pl.int_range(300_000)  # enough for Polars to divide the work
    pl.select(
        session=row.hash(1) % 50_000,
        item=row.hash(2) % 20_000,
        time=1_700_000_000 + (row.hash(1) % 50_000).cast(pl.Int64) + row % 9,
        colour=pl.when(row % 3 > 0).then(row % 11),
    ).write_parquet(log := tmp_path / "log.parquet")
    env = {name: value for name, value in os.environ.items() if name != "POLARS_MAX_THREADS"}

    def clean(threads):
        command = [sys.executable, "-c", CLEAN, log, tmp_path / threads, threads]
        return subprocess.check_output(command, env=env, text=True).splitlines()

    (one, files), (five, same_files) = clean("1"), clean("5")
    assert (one, five) == ("1", "5")
    assert files == same_files
