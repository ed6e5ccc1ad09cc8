import gzip
from datetime import datetime

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gsla4rec.pipeline.ingest import warehouses


def test_folders_give_columns_to_filters_roles_and_kept_columns(read, write):
    write("t/shop=a%2Fb/n=9/part-0.csv", "session,item\n1,a\n")
    write("t/shop=a%2Fb/n=10/part-0.csv", "session,item\n1,b\n")
    write("t/shop=__HIVE_DEFAULT_PARTITION__/n=11/part-0.csv", "session,item\n1,c\n")
    assert read(path="t", where="n > 9 AND shop = 'a/b'").items == ["b"]
    assert read(path="t/*/n=9/*", session="shop || session").clicks == [("a/b1", "a")]
    assert read(path="t", keep="shop").column("shop").to_pylist() == [None, "a/b", "a/b"]


def test_the_columns_of_a_file_win_over_those_of_its_folder(read, write):
    write("t/date=2024-01-01/session=9/sku=x/0.csv", "item,ts\na,5\n")
    result = read(path="t")
    assert (result.clicks, result.events.columns["time"]) == ([("9", "a")], "ts")


def test_empty_parts_are_passed_over_but_an_empty_day_is_not(read, refusal, write):
    for name in ("part-00000.csv", "000001_0", "part-2.jsonl", "day_$folder$"):
        write(f"t/{name}", "")
    assert "Every file of the log is empty" in refusal(path="t")
    write("t/part-00002.csv.gz", gzip.compress(b""))
    write("t/part-00001.csv", "session,item\n1,a\n")
    assert read(path="t").items == ["a"]
    write("t/20240101.csv", "")
    assert "20240101.csv: It is empty" in refusal(path="t")


def test_int96_times_in_the_year_9999_are_rejects(read):
    times = pa.array([datetime(2024, 3, 14), datetime(9999, 12, 31)], pa.timestamp("us"))
    table = pa.table({"session": [1, 1], "item": [1, 2], "time": times})
    pq.write_table(table, "log", use_deprecated_int96_timestamps=True, store_schema=False)
    result = read(path="log", max_rejected=0.5)
    assert result.times == ["2024-03-14 00:00:00"]


@pytest.fixture
def delta(write):
    rows = pa.table({"session": [1, 1, 2], "item": ["a", "gone", "b"], "shop": ["x y", "x y", "z"]})
    deltalake.write_deltalake("lake/t", rows, partition_by="shop")
    deltalake.DeltaTable("lake/t").delete("item = 'gone'")


@pytest.mark.parametrize("path", ["lake", "lake/t", "lake/t/*/*.parquet", "lake/t/shop=x%20y"])
def test_a_delta_table_is_read_through_its_log(read, delta, path):
    assert read(path=path, where="shop = 'x y'").items == ["a"]


def test_a_delta_table_without_the_library_names_the_extra(refusal, delta, monkeypatch):
    monkeypatch.setattr(warehouses, "find_spec", lambda name: None)
    assert "gsla4rec[delta]" in refusal(path="lake")


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        (".hoodie/hoodie.properties", "a Hudi table"),
        ("metadata/v1.metadata.json", "an Iceberg table"),
        ("_delta_log/00000000000000000000.json", "log of the Delta table"),
    ],
)
def test_a_table_that_cannot_be_read_is_named(refusal, write, marker, expected):
    write("t/data/0.parquet", {"session": [1], "item": [1]})
    write(f"t/{marker}", "{")
    assert expected in refusal(path="t")
