import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gsla4rec.artifacts import Part
from gsla4rec.model.stream import shuffled_batches
from gsla4rec.threads import prefetch


def test_an_epoch_has_every_sample_once_in_full_batches_mixed_across_files(tmp_path):
    shards = [Part("shards", "train", tmp_path / f"{n}.parquet", 500, "") for n in range(2)]
    for n, shard in enumerate(shards):
        pq.write_table(pa.table({"n": np.arange(500) + 500 * n}), shard.path, row_group_size=7)

    def epoch(seed):
        return [
            b["n"].to_pylist() for b in shuffled_batches(shards, 64, np.random.default_rng(seed))
        ]

    assert sorted(n for batch in epoch(0) for n in batch) == list(range(1000))
    assert [len(batch) for batch in epoch(0)] == [64] * 15 + [40]
    assert all(min(batch) < 500 <= max(batch) for batch in epoch(0))
    assert epoch(0) == epoch(0) != epoch(1)


def test_prefetch_keeps_the_order_and_passes_an_error_on():
    steps = prefetch(12 // n for n in (1, 2, 3, 0))

    assert [next(steps) for _ in range(3)] == [12, 6, 4]
    with pytest.raises(ZeroDivisionError):
        next(steps)
