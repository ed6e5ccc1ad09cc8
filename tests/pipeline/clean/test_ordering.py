from datetime import UTC, datetime

import pyarrow as pa
import pytest

from gsla4rec.pipeline import buckets
from gsla4rec.pipeline.clean import ordered_sessions
from gsla4rec.pipeline.ingest import read_events
from gsla4rec.pipeline.runner.store import open_store
from gsla4rec.settings.source import Source


def test_clicks_a_second_apart_are_put_in_time_order(clean):
    result = clean([("s", "c", 2), ("s", "a", 0), ("s", "b", 1)])
    assert result.sessions == [("s", "train", "a b c")]
    assert result.rows[0]["times"][0] == datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)


def test_clicks_a_nanosecond_apart_are_put_in_time_order(clean, tmp_path):
    log = tmp_path / "clicks.csv"
    log.write_text("session,item,time\ns,b,1700000000000000002\ns,a,1700000000000000001\n")
    assert clean(log).sessions == [("s", "train", "a b")]


def test_clicks_with_equal_times_keep_their_order_in_the_files(clean):
    items = [f"i{n * 7919 % 5000}" for n in range(5000)]
    result = clean([(f"s{n % 2}", item, 0) for n, item in enumerate(items)])
    assert [session[2] for session in result.sessions] == [
        " ".join(items[0::2]),
        " ".join(items[1::2]),
    ]


def test_order_comes_ahead_of_time_and_counts_as_a_number(clean):
    rows = [("s", "d", 0, 10), ("s", "c", 2, 9), ("s", "b", 1, 9), ("s", "a", 3, 1)]
    assert clean(rows, {"source.order": "step"}).sessions == [("s", "train", "a b c d")]


def test_a_session_that_spans_files_stays_one(clean, write_log, tmp_path):
    write_log([("s", "a", 5), ("t", "x", 6), ("t", "y", 7)], "day1.csv", tmp_path)
    write_log([("s", "c", 9), ("s", "b", 5)], "day2.csv", tmp_path)
    assert clean(tmp_path).sessions == [("t", "train", "x y"), ("s", "train", "a b c")]


def test_ids_that_look_alike_stay_apart(clean):
    result = clean([(session, item, 0) for session in ("007", "7") for item in ("0", "00", "NA")])
    assert result.sessions == [("007", "train", "0 00 NA"), ("7", "train", "0 00 NA")]


def test_sessions_are_numbered_by_last_click_and_then_first_position(clean):
    rows = [("z", "a", 0), ("late", "a", 1), ("y", "a", 2), ("y", "a", 5), ("z", "a", 5)]
    result = clean([*rows, ("late", "a", 9), ("early", "a", 3), ("early", "a", 4)])
    assert [session[0] for session in result.sessions] == ["early", "z", "y", "late"]


def test_a_log_with_no_time_is_ordered_by_first_position_and_never_cut_inside_a_session(clean):
    rows = [("z", "a"), ("y", "b"), ("y", "a"), ("z", "b")]
    result = clean(rows, {"split.test": 0.5})
    assert result.sessions == [("z", "train", "a b"), ("y", "test", "b a")]
    assert [row["times"] for row in result.rows] == [None, None]


@pytest.mark.parametrize("bucket_size", [1, 99])  # with 1, some buckets are empty
def test_ordered_sessions_gives_every_session_uncleaned(
    write_log, tmp_path, monkeypatch, bucket_size
):
    monkeypatch.setattr(buckets, "EVENTS_PER_BUCKET", bucket_size)
    log = write_log([("s", "b", 1), ("single", "x", 0), ("s", "a", 0), ("s", "b", 2)])
    with open_store(tmp_path) as store:
        events = read_events(store, Source(path=(str(log),)))
        table = pa.Table.from_batches(ordered_sessions(events))
    assert table.sort_by("session").select(["session", "items"]).to_pydict() == {
        "session": ["s", "single"],
        "items": [["a", "b", "b"], ["x"]],
    }
    assert table["times"].type == pa.list_(pa.timestamp("us", "UTC"))
