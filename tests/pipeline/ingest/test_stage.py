import os
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest

from gsla4rec.pipeline.ingest import convert
from gsla4rec.pipeline.ingest.formats import text
from gsla4rec.pipeline.ingest.schemas import EVENTS, REJECTS
from gsla4rec.pipeline.ingest.sources import resolve_sources
from gsla4rec.settings.catalog import table_specs

SHARED = Path(__file__).parents[4] / "shared" / "data"


def test_files_may_differ_in_format_and_column_order(read, write):
    write("logs/1.csv", "session,item\ns,a\n")
    write("logs/2.csv", "session,item\n")
    write("logs/3.tsv", "Item\tother\tSession\nb\tx\ts\n")
    write("logs/4.jsonl", '{"item": "c", "session": "s"}')
    write("logs/5.parquet", {"item": [4], "session": ["s"]})
    result = read(path="logs")
    assert result.clicks == [("s", "a"), ("s", "b"), ("s", "c"), ("s", "4")]
    assert [file["rows"] for file in result.events.inputs] == [1, 0, 1, 1, 1]


def test_rows_keep_their_order_whatever_their_time(read):
    result = read("session,item,time\n1,c,5\n1,,5\n1,a,5\n1,b,2\n", max_rejected=0.25)
    assert (result.items, result.column("row").to_pylist()) == (["c", "a", "b"], [0, 1, 2])


def test_a_new_file_is_the_only_one_read(read, write, monkeypatch):
    write("logs/day2.csv", "session,item\n1,a\n")
    read(path="logs")
    opened, open_log = set(), convert.open_log
    monkeypatch.setattr(convert, "open_log", lambda *a: opened.add(a[0].name) or open_log(*a))
    write("logs/day1.csv", "session,item\n1,b\n")
    assert read(path="logs/*.csv", max_rejected=0).items == ["b", "a"]
    assert opened == {"day1.csv"}


def test_changed_content_is_noticed_under_the_same_name_size_and_date(read, write):
    read("session,item\n1,a\n")
    before = Path("log").stat()
    write("log", "session,item\n1,b\n")
    os.utime("log", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read(path="log").items == ["b"]


def test_a_file_that_grows_while_it_is_read_is_refused(refusal, write, monkeypatch):
    open_log = convert.open_log

    def grow_then_open(path, source):
        write("log", "session,item\n1,a\n1,b\n")
        return open_log(path, source)

    monkeypatch.setattr(convert, "open_log", grow_then_open)
    assert "changed while it was read" in refusal("session,item\n1,a\n")


@pytest.mark.parametrize("owner", ["session", "user"])
def test_the_bytes_do_not_depend_on_the_threads(read, monkeypatch, owner):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2000)
    log = f"{owner},item,time\n" + "".join(f"{n % 7},{n},{n // 9 * 2000}\n" for n in range(1000))
    one, four = (read(log, threads=n, out=f"out{n}").events.parts for n in (1, 4))
    assert [part.checksum for part in one] == [part.checksum for part in four]


def test_a_cached_read_loads_no_engine(read):
    read("user,item,time\n1,a,1\n")
    script = """
import sys
from gsla4rec.pipeline.ingest import read_events
from gsla4rec.pipeline.runner.store import open_store
from gsla4rec.settings.source import Source
with open_store("out") as store:
    print(read_events(store, Source(path="log")).counts["kept"])
print(*{"duckdb", "polars", "numba", "torch", "pyarrow", "numpy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"1"]


def test_other_tools_read_the_time_to_the_nanosecond(read):
    nanoseconds = 1710428966123456789
    path = str(read(f"session,item,time\n1,a,{nanoseconds}\n").events.parts[0].path)
    assert duckdb.read_parquet(path).select("epoch_ns(time)").fetchall() == [(nanoseconds,)]
    assert pl.read_parquet(path)["time"].dt.epoch("ns").item() == nanoseconds
    assert pd.read_parquet(path)["time"].item() == pd.Timestamp(nanoseconds, tz="UTC")


def test_the_catalog_describes_the_tables():
    assert list(table_specs()["events"].columns) == EVENTS.names
    assert list(table_specs()["rejects"].columns) == REJECTS.names


def test_a_truncated_parquet_file_is_refused(refusal, write):
    whole = Path(write("whole", {"session": [1], "item": [1]})).read_bytes()
    assert "cut short" in refusal(whole[:-10])


needs_real_logs = pytest.mark.skipif(not SHARED.exists(), reason="the real logs are absent")


@needs_real_logs
@pytest.mark.parametrize(
    ("name", "rows", "kept"),
    [
        ("globo", 2_988_181, 2_988_181),
        ("diginetica-sample", 12_391, 12_391),
        ("yoochoose-sample", 83_846, 83_846),
        ("otto-sample", 862, 800),
        ("rees46-sample", 5_019, 4_915),
    ],
)
def test_real_logs_give_their_known_counts(read, name, rows, kept):
    overrides = resolve_sources(name, SHARED / "data_catalog.yaml").overrides
    source = {key[7:]: value for key, value in overrides.items() if key.startswith("source.")}
    counts = read(**source).events.counts
    assert (counts["read"], counts["kept"]) == (rows, kept)


@needs_real_logs
@pytest.mark.parametrize(
    ("name", "sessions", "samples"),
    [("all_train_seq.txt", 65_286, 351_268), ("test.txt", 1_027, 25_898)],
)
def test_the_tmall_pickles_give_their_known_counts(read, name, sessions, samples):
    found = read(path=SHARED / "samples" / "tmall-pickles" / name).column("session")
    assert (len(found.unique()), len(found) - sessions) == (sessions, samples)


def test_kept_columns_are_stored_as_text_with_their_clicks(read, write):
    write("logs/1.csv", "user,item,time,Device,price\nu,a,1,phone,007\nu,,2,tv,1\nu,b,3,,2\n")
    write("logs/2.pq", {"user": ["u"], "item": ["c"], "time": [4], "price": [5], "device": ["pc"]})
    result = read(path="logs", keep=["device", "price"], max_rejected=0.5)
    assert result.events.kept == ("device", "price")
    assert result.column("device").to_pylist() == ["phone", None, "pc"]
    assert result.column("price").to_pylist() == ["007", "2", "5"]


def test_a_kept_list_is_expanded_with_the_items(read):
    result = read({"items": [["a", "b"]], "kinds": [[1, 2]], "shop": ["x"]}, keep=["kinds", "shop"])
    assert result.column("kinds").to_pylist() == ["1", "2"]
    assert result.column("shop").to_pylist() == ["x", "x"]


@pytest.mark.parametrize(
    ("keep", "expected"),
    [
        ("devise", "no column 'devise' for source.keep.*Did you mean 'device'"),
        ("upper(device)", "no column 'upper.device.' for source.keep"),
        ("Target", "'Target', but the table shards already has"),
        (["device", "Device"], "'Device', but source.keep already has"),
    ],
)
def test_a_column_that_cannot_be_kept_is_explained(refusal, keep, expected):
    assert re.search(expected, refusal("session,item,device,target\n1,a,pc,x\n", keep=keep))
