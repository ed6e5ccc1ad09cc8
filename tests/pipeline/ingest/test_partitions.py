import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gsla4rec.pipeline.ingest import stage
from gsla4rec.pipeline.ingest.formats import parquet, text

ROWS = [{"session": str(n // 3), "item": None if n % 50 == 49 else f"i\n{n}"} for n in range(200)]
CSV = "\ufeffClicks\nsession,item\n" + "".join(
    f'{row["session"]},"{row["item"] or ""}"\n' for row in ROWS
)


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 200)
    monkeypatch.setattr(text, "PARTITION_BLOCKS", 3)
    monkeypatch.setattr(parquet, "PARTITION_VALUES", 50)


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet"])
def test_a_large_file_is_divided_among_tasks_and_reads_the_same(read, write, monkeypatch, name):
    write("log.csv", CSV)
    write("log.jsonl", "\n".join(map(json.dumps, ROWS)))
    pq.write_table(pa.Table.from_pylist(ROWS), "log.parquet", row_group_size=30)
    whole = read(path=name)
    monkeypatch.setattr(stage, "LARGE_BYTES", 0)
    divided = read(path=name, out="divided")
    assert len({part.path.parent for part in divided.events.parts}) >= 4
    assert divided.clicks == [tuple(row.values()) for row in ROWS if row["item"]]
    assert divided.rejects("line", "reason") == whole.rejects("line", "reason")
    assert divided.events.counts == {"read": 200, "kept": 196, "dropped": {"no_item": 4}}


def test_a_divided_file_is_still_recognised_as_a_copy_of_its_archive(refusal, write, monkeypatch):
    monkeypatch.setattr(stage, "LARGE_BYTES", 0)
    paths = [write("1.csv", CSV), write("1.csv.gz", gzip.compress(CSV.encode()))]
    assert "hold the same clicks" in refusal(path=paths)


def test_a_large_file_in_another_encoding_is_read_whole(read, write, monkeypatch):
    monkeypatch.setattr(stage, "LARGE_BYTES", 0)
    log = "session,item\n" + "s,é\n" * 500
    assert read(log.encode("cp1252"), encoding="cp1252").items == ["é"] * 500


def test_long_lists_make_short_batches(read, write, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_VALUES", 100)
    result = read(path=write("log", {"items": [list(range(50))] * 6}))
    assert [part.rows for part in result.events.parts] == [100, 100, 100]
