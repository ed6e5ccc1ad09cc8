import threading
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gsla4rec.common.threads import prefetch
from gsla4rec.tables.artifacts import Part
from gsla4rec.training import loader
from gsla4rec.training.loader import ShardLoader


@pytest.fixture(scope="module", autouse=True)
def small_groups():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loader, "GROUP_SAMPLES", 7)
        patch.setattr(loader, "WINDOW_SAMPLES", 200)
        patch.setattr(loader, "MIXED_FILES", 4)
        yield


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Ten files of 100 numbers each."""
    folder, parts = tmp_path_factory.mktemp("shards"), []
    for n in range(10):
        parts.append(Part(folder / f"{n}.parquet", "", rows=100, table="shards"))
        pq.write_table(pa.table({"n": np.arange(100) + 100 * n}), parts[-1].path, row_group_size=7)
    return parts


def epoch(*arguments, seed=0, start=0):
    return [
        batch["n"].to_pylist() for batch in ShardLoader(*arguments).batches(["n"], [seed], start)
    ]


def test_an_epoch_has_every_sample_once_in_full_batches_mixed_across_files(shards):
    batches = epoch(shards, 64)

    assert sorted(n for batch in batches for n in batch) == list(range(1000))
    assert [len(batch) for batch in batches] == [64] * 15 + [40]
    assert all(len({n // 100 for n in batch}) > 1 for batch in batches)
    assert batches == epoch(shards, 64) != epoch(shards, 64, seed=1)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(files=st.integers(1, 5), batch_size=st.integers(5, 600), size=st.integers(1, 7))
def test_the_ranks_share_the_samples_and_take_as_many_steps(shards, files, batch_size, size):
    by_rank = [epoch(shards[:files], batch_size, rank, size) for rank in range(size)]

    batches = [batch for own in by_rank for batch in own]
    assert sorted(n for batch in batches for n in batch) == list(range(100 * files))
    assert len(set(map(len, by_rank))) == 1
    assert all(batches)


@pytest.mark.parametrize("start", [1, 4, 5, 15, 16])
def test_a_pass_can_start_at_any_step(shards, start):
    assert epoch(shards, 64, start=start) == epoch(shards, 64)[start:]


def test_a_rank_reads_little_beyond_its_own_rows(shards, monkeypatch):
    read, rows = pq.ParquetFile.read_row_group, []

    def counting(*arguments, **options):
        rows.append(len(table := read(*arguments, **options)))
        return table

    monkeypatch.setattr(pq.ParquetFile, "read_row_group", counting)

    assert sum(map(len, epoch(shards, 64, 1, 4))) == 250
    assert 250 <= sum(rows) <= 250 + 3 * 7


def test_row_groups_are_fetched_at_the_same_time(shards, monkeypatch):
    parquet, four = Part.parquet, threading.Barrier(4)

    def wait_for_the_others(shard, footer=None):
        if footer:
            four.wait(timeout=30)
        return parquet(shard, footer)

    monkeypatch.setattr(Part, "parquet", wait_for_the_others)

    assert len(epoch([replace(shards[0], rows=28)], 64)[0]) == 28


def test_prefetch_keeps_the_order_and_passes_an_error_on():
    steps = prefetch(12 // n for n in (1, 2, 3, 0))

    assert [next(steps) for _ in range(3)] == [12, 6, 4]
    with pytest.raises(ZeroDivisionError):
        next(steps)
