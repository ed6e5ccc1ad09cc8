import random

import pyarrow as pa
import pytest

from gsla4rec import prepare
from gsla4rec.analysis.inspection.trace import trace_session
from gsla4rec.common.errors import InputError
from gsla4rec.pipeline import buckets
from gsla4rec.pipeline.buckets import shuffle
from gsla4rec.pipeline.clean import ordered_sessions, ordering
from gsla4rec.pipeline.ingest import read_events
from gsla4rec.pipeline.runner.store import open_store
from gsla4rec.settings.source import Source

HOUR, DAY = 3600, 86_400
MIDNIGHT = 6400  # UTC, in seconds from the fixtures' epoch


@pytest.fixture(scope="module")
def people():
    """300 sessions of 3 to 7 clicks, an hour apart."""
    rng = random.Random(0)
    return [
        (f"s{n}", f"i{rng.randrange(40)}", n * HOUR + 47 * click)
        for n in range(300)
        for click in range(rng.randint(3, 7))
    ]


def steady(session, clicks, pause, start=DAY):
    return [(session, f"i{n % 40}", start + n * pause) for n in range(clicks)]


def dated(rows, offset=0):
    return [(session, item, MIDNIGHT + offset + time // DAY * DAY) for session, item, time in rows]


def test_rows_sent_twice_are_one_click(clean, people):
    result = clean(people + people[::3])
    assert result.sessions == clean(people).sessions
    assert result.dropped == {"duplicate": len(people[::3])}
    assert not clean(people + people[::3], {"clean.drop_duplicates": False}).dropped


def test_rows_that_differ_in_order_or_in_a_kept_column_are_not_copies(clean):
    rows = [
        ("s", "a", 0, 1),
        ("s", "b", 0, 2),
        ("s", "a", 0, 3),
        ("s", "a", 0, 1),
        ("s", "c", 5, 4),
    ]
    assert clean(rows, {"source.order": "step"}).sessions == [("s", "train", "a b a c")]
    assert clean(rows, {"source.keep": ["step"]}).sessions == [("s", "train", "a b a c")]
    assert clean(rows).sessions == [("s", "train", "a b c")]


@pytest.mark.parametrize("offset", [0, -2 * HOUR])
def test_with_dates_alone_a_repeat_is_real(clean, offset):
    rows = [("s", item, day * DAY) for day in range(5) for item in "aa"]
    assert not clean(dated(rows, offset)).dropped


def test_with_one_time_for_a_whole_session_a_repeat_is_real(clean):
    assert not clean([(n, item, 61 * n) for n in range(9) for item in "aba"]).dropped


def test_dated_files_are_refused_only_if_they_overlap(clean, write_log, people, tmp_path):
    rows = dated(people)
    write_log(rows[::2], "a.csv", tmp_path)
    write_log(rows[1::2], "b.csv", tmp_path)
    assert not clean(tmp_path).dropped
    write_log(rows[:600], "a.csv", tmp_path)
    write_log(rows[500:], "b.csv", tmp_path)
    with pytest.raises(InputError, match=r"overlap: 100 clicks.*drop_duplicates=false"):
        clean(tmp_path)
    assert not clean(tmp_path, {"clean.drop_duplicates": False}).dropped


def test_split_files_and_the_literature_recipe_keep_their_copies(clean, write_log, people):
    log = write_log(people + people[:50])
    assert not clean(settings={"source.train": log}).dropped
    assert not clean(log, {"clean.recipe": "literature"}).dropped


def test_an_unfinished_download_is_left_out(clean, write_log, people, tmp_path):
    write_log(people, "day.csv", tmp_path)
    write_log([("x", "a", 0), ("x", "b", 1)], "next.csv.crdownload", tmp_path)
    assert clean(tmp_path).cleaned.counts["read"] == len(people)


@pytest.mark.parametrize(
    ("clicks", "pause", "is_robot"),
    [(200, 1, True), (200, HOUR, True), (2500, 40, True), (420, 200, False), (30, 1, False)],
    ids=["fast", "placeholder", "endless", "a day of music", "a short burst"],
)
def test_robots_are_told_by_behaviour(clean, people, clicks, pause, is_robot):
    rows = people + steady("x", clicks, pause)
    result = clean(rows, {"clean.max_dropped": 1})
    assert result.dropped == ({"robot": clicks} if is_robot else {})
    assert not clean(rows, {"clean.drop_robots": False}).dropped


def test_long_sessions_are_no_robots_where_they_are_usual(clean):
    assert not clean([row for n in range(20) for row in steady(n, 200, HOUR + 1)]).dropped


def test_a_robot_adds_nothing_to_the_item_counts(clean, people):
    rows = [*people, ("s0", "rare", 1), *(("x", "rare", DAY + n) for n in range(200))]
    assert clean(rows, {"clean.min_item_clicks": 2}).dropped == {"robot": 200, "rare_item": 1}


def test_the_test_period_does_not_decide_who_was_a_robot_before_it(clean, people):
    end = people[-1][2]
    earlier = people + steady("fast", 100, 1) + steady("late", 5, 50, end - DAY - HOUR)
    later = steady("late", 600, 1, end - HOUR)
    later += [row for n in range(60) for row in steady(f"new{n}", 100, 1, end - 2 * HOUR)]
    settings = {"split.test": "1d", "clean.max_dropped": 1}
    before, after = clean(earlier, settings), clean(earlier + later, settings)
    assert (before.dropped["robot"], after.dropped["robot"]) == (100, 6100)
    assert after.checksums("train") == before.checksums("train")


def test_a_user_too_long_for_memory_is_dropped_unsorted(clean, people, monkeypatch):
    monkeypatch.setattr(shuffle, "LONGEST_SESSION", 30)
    monkeypatch.setattr(buckets, "EVENTS_PER_BUCKET", 500)
    rows = people[:700] + steady("x", 31, HOUR) + people[700:]
    result = clean(rows, {"source.user": "session", "source.session": "none"})
    assert result.dropped == {"robot": 31}
    assert [items for *_, items in result.sessions] == [s[2] for s in clean(people).sessions]


def test_reused_session_ids_stop_the_job_until_a_gap_cuts_them(clean, people):
    rows = [(int(session[1:]) % 24, item, time) for session, item, time in people]
    with pytest.raises(InputError, match=r"84% of .* as past_cut.*--gap 30m"):
        clean(rows, {"split.test": 0.1})
    assert clean(rows, {"split.test": 0.1, "clean.max_dropped": 1}).dropped["past_cut"] > 1000
    cut = clean(rows, {"source.gap": "30m"}).sessions
    assert [items for *_, items in cut] == [items for *_, items in clean(people).sessions]
    assert cut[25][0] == "1#2"


def test_a_gap_needs_a_time(clean):
    with pytest.raises(InputError, match="no time"):
        clean([("s", "a"), ("s", "b")], {"source.gap": "30m"})


def test_ordered_sessions_drops_copies_and_no_session(write_log, tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "LONGEST_SESSION", 4)
    monkeypatch.setattr(ordering, "LAST_CLICKS", 2)
    log = write_log([("s", "a", 0), ("s", "a", 0), ("s", "a", 1), *steady("x", 5, 1)[::-1]])
    with open_store(tmp_path) as store:
        batches = ordered_sessions(read_events(store, Source(path=(str(log),))))
        assert pa.Table.from_batches(batches)["items"].to_pylist() == [["a", "a"], ["i3", "i4"]]


def test_inspect_names_the_new_reasons_unless_the_folder_predates_them(write_log, people, tmp_path):
    data = prepare(write_log([people[0], *people, *steady("x", 200, 1)]), out=tmp_path)

    def reasons(session):
        return [click["dropped"] for click in trace_session(data, session)["sessions"][0]["clicks"]]

    assert reasons("s0")[:3] == [None, "duplicate", None]
    assert set(reasons("x")) == {"robot"}
    del data.manifest["robot_limits"], data.manifest["settings"]["clean"]["drop_duplicates"]
    assert set(reasons("s0") + reasons("x")) == {None}


@pytest.mark.parametrize("form", ["times", "last three", "no times", "other ids"])
def test_a_click_that_was_trained_on_is_never_scored(write_log, people, tmp_path, form):
    sessions = {}
    for row in people:
        sessions.setdefault(row[0], []).append(row if form in ("times", "last three") else row[:2])
    train = [row for rows in sessions.values() for row in rows[:-1]]
    test = [row for rows in sessions.values() for row in rows[-3 if form == "last three" else 0 :]]
    if form == "other ids":
        test = [("t" + session, item) for session, item in test]
    files = {"train": write_log(train), "test": write_log(test), "out": tmp_path}

    data = prepare(**files)

    query = "SELECT item FROM prefixes JOIN items ON target = item_id WHERE split = 'test'"
    assert sorted(data.sql(query)["item"]) == sorted(rows[-1][1] for rows in sessions.values())
    assert data.manifest["funnel"]["prefixes"]["dropped"]["trained_on"] == len(test) - 600
    assert len(trace_session(data, test[0][0])["sessions"][-1]["prefixes"]) == 1
    everything = prepare(**files, settings={"clean.skip_trained": False})
    assert everything.manifest["splits"]["test"]["samples"] == len(test) - 300


def test_a_test_file_with_nothing_new_is_refused(write_log, people, tmp_path):
    with pytest.raises(InputError, match="only repeat clicks that are trained on"):
        prepare(train=write_log(people), test=write_log(people[:99], "test.csv"), out=tmp_path)
