import threading
import weakref

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gsla4rec.common.threads import prefetch
from gsla4rec.tables.artifacts import Part
from gsla4rec.training import stream
from gsla4rec.training.stream import shuffled_batches


def numbered_shards(folder, files, rows):
    shards = [Part(folder / f"{n}.parquet", "", rows=rows, table="shards") for n in range(files)]
    for n, shard in enumerate(shards):
        pq.write_table(pa.table({"n": np.arange(rows) + rows * n}), shard.path, row_group_size=7)
    return shards


def test_an_epoch_has_every_sample_once_in_full_batches_mixed_across_files(tmp_path):
    shards = numbered_shards(tmp_path, 2, 500)

    def epoch(seed):
        batches = shuffled_batches(shards, ["n"], 64, np.random.default_rng(seed))
        return [batch["n"].to_pylist() for batch in batches]

    assert sorted(n for batch in epoch(0) for n in batch) == list(range(1000))
    assert [len(batch) for batch in epoch(0)] == [64] * 15 + [40]
    assert all(min(batch) < 500 <= max(batch) for batch in epoch(0))
    assert epoch(0) == epoch(0) != epoch(1)


def test_the_footers_held_do_not_grow_with_the_files(tmp_path, monkeypatch):
    shards, held, counts = numbered_shards(tmp_path, 41, 20), weakref.WeakSet(), []

    class Footer:
        num_row_groups = 3

    def footer(shard):
        held.add(found := Footer())
        counts.append(len(held))
        return found

    monkeypatch.setattr(stream, "MIXED_FILES", 4)
    monkeypatch.setattr(stream, "_footer", footer)
    monkeypatch.setattr(Part, "parquet", lambda shard, footer: pq.ParquetFile(shard.path))
    epoch = pa.concat_tables(shuffled_batches(shards, ["n"], 64, np.random.default_rng(0)))

    assert sorted(epoch["n"].to_pylist()) == list(range(820))
    assert max(counts) <= 8


def test_row_groups_are_fetched_at_the_same_time(tmp_path, monkeypatch):
    shards, parquet, four = numbered_shards(tmp_path, 1, 28), Part.parquet, threading.Barrier(4)

    def wait_for_the_others(shard, footer=None):
        if footer:
            four.wait(timeout=30)
        return parquet(shard, footer)

    monkeypatch.setattr(Part, "parquet", wait_for_the_others)

    assert len(next(shuffled_batches(shards, ["n"], 64, np.random.default_rng(0)))) == 28


def test_prefetch_keeps_the_order_and_passes_an_error_on():
    steps = prefetch(12 // n for n in (1, 2, 3, 0))

    assert [next(steps) for _ in range(3)] == [12, 6, 4]
    with pytest.raises(ZeroDivisionError):
        next(steps)
