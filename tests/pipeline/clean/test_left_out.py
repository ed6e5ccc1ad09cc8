import random
from collections import defaultdict
from datetime import UTC, datetime
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gsla4rec
from gsla4rec.pipeline import buckets
from gsla4rec.pipeline.clean import left_out

EPOCH = 1_700_000_000
TIME = pa.timestamp("us", "UTC")
LOG = [
    *[("first", item, time) for time, item in enumerate("abab")],
    ("first", "b", 3),  # a duplicate
    *[("spans", item, time) for item, time in [("a", 4), ("x", 5), ("b", 11), ("b", 21)]],
    *[("valid", item, 10 + time) for time, item in enumerate("yabz")],
    *[("test", item, 20 + time) for time, item in enumerate(["new", "a", "new"])],
]
SETTINGS = {"clean.min_item_clicks": 2, "split": {"test": 0.25, "valid": 0.33}}


def parts(result, table):
    return [part for part in result.cleaned.left_out if part.table == table]


def rows(result, table):
    """With times as seconds from EPOCH."""
    return [
        tuple(v.timestamp() - EPOCH if isinstance(v, datetime) else v for v in row.values())
        for part in parts(result, table)
        for row in pq.read_table(part.path).to_pylist()
    ]


@pytest.fixture(scope="module")
def small(clean):
    return clean(LOG, SETTINGS)


@pytest.fixture(scope="module")
def mixed():
    """Sessions that overlap no cut, in which one click in three is on an item of its own."""
    draw = random.Random(0)
    return [
        (f"s{n}", draw.choice([*"abcd", f"x{n}", f"y{n}"]), 10 * n + click)
        for n in range(200)
        for click in range(draw.randint(1, 6))
    ]


def test_dropped_holds_the_clicks_before_the_test_cut_in_click_order(small):
    assert rows(small, "dropped") == [
        ("spans", "a", 4, "train", "short_session"),
        ("spans", "x", 5, "train", "rare_item"),
        ("spans", "b", 11, "train", "past_cut"),
        ("valid", "y", 10, "valid", "rare_item"),
        ("valid", "z", 13, "valid", "rare_item"),
    ]
    [part] = parts(small, "dropped")
    assert part.split is None
    assert pq.read_schema(part.path).types == [pa.string(), pa.string(), TIME, *[pa.string()] * 2]


def test_cold_samples_are_the_held_out_clicks_that_are_no_targets(small):
    assert rows(small, "cold_samples") == [
        ("valid", 1, "valid", "a", 11),
        ("valid", 3, "valid", "z", 13),
        ("test", 1, "test", "a", 21),
        ("test", 2, "test", "new", 22),
    ]
    valid, test = parts(small, "cold_samples")
    assert (valid.split, valid.rows, test.split, test.rows) == ("valid", 2, "test", 2)
    assert pq.read_schema(test.path).types == [pa.string(), pa.int32(), *[pa.string()] * 2, TIME]


@pytest.mark.parametrize(
    ("least", "most", "collapse"), [(2, None, False), (3, 5, False), (2, None, True), (3, 5, True)]
)
def test_cold_samples_match_brute_force(clean, mixed, least, most, collapse):
    settings = {"min_session_length": least, "max_session_length": most, "min_item_clicks": 7}
    settings |= {"collapse_repeats": collapse}
    result = clean(mixed, {"clean": settings, "split": {"test": 0.25, "valid": 1 / 3}})

    def collapsed(clicks):
        runs = groupby(clicks, key=lambda click: click[0])
        return [next(run) for _, run in runs] if collapse else clicks

    sessions, expected = defaultdict(list), []
    for session, *click in mixed:
        sessions[session].append(click)
    for session, clicks in list(sessions.items())[100:]:
        split = "test" if int(session[1:]) >= 150 else "valid"
        known = collapsed([click for click in clicks if click[0] in "abcd"])
        targets = known[1:] if len(known) >= least else []
        if len(clicks) <= (most or 99) and len(whole := collapsed(clicks)) >= least:
            cold = [(n, click) for n, click in enumerate(whole) if n and click not in targets]
            expected += [(session, n, split, *click) for n, click in cold]
    assert rows(result, "cold_samples") == expected


def test_a_robot_is_listed_as_dropped_and_gives_no_sample(clean, mixed):
    robot = [("robot", f"r{n}", 1400) for n in range(200)]
    result = clean(mixed + robot, {"split": {"test": 0.25, "valid": 1 / 3}})
    assert result.dropped["robot"] == 200
    assert sum(row[0] == "robot" for row in rows(result, "dropped")) == 200
    assert "robot" not in {row[0] for row in rows(result, "cold_samples")}


def test_the_tables_that_apply_to_a_log_are_written_even_if_empty(clean, write_log):
    def files(*arguments):
        return [(p.table, p.split, p.rows) for p in clean(*arguments).cleaned.left_out]

    timed, dropped = [("s", "a", 0), ("s", "b", 1)], [("dropped", None, 0)]
    cold = [("cold_samples", "valid", 0), ("cold_samples", "test", 0)]
    assert files(timed) == dropped + cold
    assert files(timed, {"clean.recipe": "literature"}) == dropped
    assert files(None, {"source.train": write_log(timed)}) == dropped


def test_a_log_with_no_time_has_cold_samples_alone(clean):
    result = clean([("s", "a"), ("s", "b"), ("t", "a"), ("t", "new")], {"split.test": 0.5})
    assert rows(result, "cold_samples") == [("t", 1, "test", "new", None)]
    assert not parts(result, "dropped")


def test_the_bytes_depend_on_neither_buckets_threads_nor_the_test_period(clean, mixed, monkeypatch):
    monkeypatch.setattr(left_out, "ROWS_PER_GROUP", 50)
    settings = {"clean.min_item_clicks": 7, "split": {"test": 0.25, "valid": 0.3}}
    whole = clean(mixed, settings, threads=1).cleaned.left_out
    monkeypatch.setattr(buckets, "EVENTS_PER_BUCKET", 300)
    later = [("s120", "a", 1900), ("s7", "new", 1901), ("s170", "new", 1902)]
    divided = clean(later + mixed, settings, threads=3).cleaned.left_out
    same = [one.checksum == other.checksum for one, other in zip(whole, divided, strict=True)]
    assert same == [True, True, False]  # the last is the test split's


def test_the_tables_outlast_pruning_and_are_rebuilt_if_damaged(shop_log, out):
    gsla4rec.prune(out)
    assert not gsla4rec.verify(out)["damaged"]
    data = gsla4rec.load(out)
    for part in data.parts("dropped") + data.parts("cold_samples", "test"):
        part.path.unlink()
    gsla4rec.prepare(shop_log, out=out)
    assert not gsla4rec.verify(out)["damaged"]
    [first] = gsla4rec.inspect(out, "dropped", rows=1)["first_rows"]
    assert datetime.fromisoformat(first["time"]) >= datetime.fromtimestamp(EPOCH, UTC)
