from collections import Counter
from itertools import groupby

import polars as pl
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from gsla4rec import prepare
from gsla4rec.analysis.inspection.trace import trace_session
from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.buckets import shuffle
from gsla4rec.pipeline.clean import filtering, numbering, rules, stages


def sessions_of(**sessions):
    """Rows from `name=(start, "items")`, a click a second."""
    return [
        (name, item, start + at)
        for name, (start, items) in sessions.items()
        for at, item in enumerate(items)
    ]


def test_a_session_that_spans_a_cut_keeps_only_its_clicks_before_it(clean):
    rows = sessions_of(t=(0, "abcdef"), v=(3, "abcdef"), x=(5, "ab"))
    result = clean(rows, {"split.test": 0.33, "split.valid": 0.5})
    assert result.sessions == [("t", "train", "a b c"), ("v", "valid", "a b"), ("x", "test", "a b")]
    assert result.dropped == {"past_cut": 7}


def test_clicks_in_the_test_period_do_not_make_an_item_frequent(clean):
    rows = sessions_of(s=(0, "arb"), t=(10, "ab"), x=(20, "arrrrb"))
    result = clean(rows, {"split.test": 0.33, "clean.min_item_clicks": 2})
    assert [session[2] for session in result.sessions] == ["a b"] * 3
    assert result.dropped == {"rare_item": 1, "unseen_item": 4}
    assert result.cleaned.test_clicks == 6


def test_an_item_seen_only_in_dropped_sessions_is_unseen(clean):
    rows = sessions_of(single=(0, "z"), s=(5, "bab"), x=(20, "azb"))
    result = clean(rows, {"split.test": 0.33})
    assert result.items == [
        {"item_id": 1, "item": "b", "clicks": 2},
        {"item_id": 2, "item": "a", "clicks": 1},
    ]
    assert result.dropped == {"unseen_item": 1, "short_session": 1}


def test_the_filters_make_one_pass(clean):
    result = clean(sessions_of(s=(0, "ar"), t=(5, "abb")), {"clean.min_item_clicks": 2})
    assert result.sessions == [("t", "train", "a b b")]  # though `a` now has one click


def test_repeats_collapse_inside_a_session_only(clean):
    rows = sessions_of(s=(0, "aabrba"), t=(10, "ab"), u=(20, "bb"))
    result = clean(rows, {"clean.collapse_repeats": True, "clean.min_item_clicks": 2})
    assert result.sessions == [("s", "train", "a b a"), ("t", "train", "a b")]
    assert result.dropped == {"rare_item": 1, "repeat": 3, "short_session": 1}


def test_the_literature_recipe_keeps_sessions_whole_and_drops_those_on_the_cut(clean):
    rows = [
        *[("old", "b", 9), ("old", "a", 0)],  # file order holds, and the last row sets the date
        *[("on", "a", 10), ("on", "b", 10)],
        *[("spans", "a", 5), ("spans", "n", 6), ("spans", "b", 20)],
        *[("new", "n", 20), ("new", "r", 20), ("new", "a", 20)],
        ("single", "r", 99),  # neither counted nor the latest date
        *[("capped", item, 50) for item in "abab"],
    ]
    recipe = {"recipe": "literature", "min_item_clicks": 2, "max_session_length": 3}
    result = clean(rows, {"clean": recipe, "split.test": "10s"})
    assert result.sessions == [("old", "train", "b a"), ("spans", "test", "a b")]
    assert result.dropped == {
        "rare_item": 2,
        "long_session": 4,
        "on_cut": 2,
        "unseen_item": 2,
        "short_session": 1,
    }


def test_a_robot_session_is_kept_whole(clean):
    robot = [("robot", f"i{n % 977}", n) for n in range(100_000)]
    [row] = clean(robot).rows
    assert len(row["items"]) == len(row["times"]) == 100_000


def test_a_session_past_the_limit_is_refused_unless_a_cap_drops_it(clean, monkeypatch):
    monkeypatch.setattr(shuffle, "LONGEST_SESSION", 3)
    rows = sessions_of(robot=(0, "abab"), s=(9, "aba"))
    with pytest.raises(InputError, match=r"'robot' has 4 clicks.*clean\.max_session_length"):
        clean(rows, {"clean.drop_robots": False})
    capped = {"clean.drop_robots": False, "clean.max_session_length": 3}
    assert clean(rows, capped).dropped == {"long_session": 4}
    assert clean(rows).dropped == {"robot": 4}


def test_too_many_items_are_refused(clean, monkeypatch):
    monkeypatch.setattr(numbering, "MOST_ITEMS", 2)
    with pytest.raises(InputError, match="3 distinct items, and the limit is 2"):
        clean(sessions_of(s=(0, "abc")))


def test_an_empty_result_says_where_the_clicks_went(clean):
    with pytest.raises(InputError, match="Of 3 clicks it dropped 1 as rare_item, 2 as short_sess"):
        clean(sessions_of(s=(0, "ar"), t=(5, "a")), {"clean.min_item_clicks": 2})


def test_a_rule_before_the_cuts_is_counted_and_traced_and_moves_no_cut(
    write_log, tmp_path, monkeypatch
):
    def is_stray(context):
        return ~pl.col("time").dt.epoch("s").is_between(1_700_000_000, 1_700_000_060)

    stray = rules.Rule("stray", "is outside the first minute", drops=is_stray)
    for module in (filtering, stages):
        monkeypatch.setattr(module, "RULES", [stray, *rules.RULES])
    rows = [*sessions_of(s=(0, "ab"), t=(10, "ab"), only=(99, "xx")), ("t", "x", -5)]
    chosen = {"clean.min_item_clicks": 1, "split.test": 0.5, "split.valid": 0}

    data = prepare(write_log(rows), out=tmp_path, settings=chosen)

    assert data.manifest["funnel"]["sessions"]["dropped"] == {"stray": 3}
    assert data.sql("SELECT session, split FROM sessions").rows() == [("s", "train"), ("t", "test")]
    assert data.sql("SELECT item FROM item_counts").rows() == [("a",), ("b",)]
    [partly], [wholly] = (trace_session(data, name)["sessions"] for name in ("t", "only"))
    assert [click["dropped"] for click in partly["clicks"]] == ["stray", None, None]
    assert (partly["split"], wholly["kept"]) == ("test", 0)


def clean_by_brute_force(rows, test, valid, min_clicks, shortest, longest, collapse):
    """The strict recipe, one session at a time."""
    sessions = {}
    for row, (session, item, time) in enumerate(rows):
        sessions.setdefault(session, []).append((time, row, item))
    starts = sorted(min(clicks)[0] for clicks in sessions.values())

    def cut(share, before):
        earlier = [start for start in starts if start < before]
        return earlier[-max(1, round(share * len(earlier)))] if share and earlier else before

    test_cut = cut(test, 99)
    valid_cut = cut(valid, test_cut)
    counts = Counter(item for _, item, time in rows if time < test_cut)
    known, kept = set(), []
    for session, clicks in sorted(sessions.items(), key=lambda pair: min(pair[1])):
        split = (min(clicks)[0] >= valid_cut) + (min(clicks)[0] >= test_cut)
        clicks = sorted(c for c in clicks if c[0] < (valid_cut, test_cut, 99)[split])
        first_row = min(row for _, row, _ in clicks)
        clicks = [c for c in clicks if split == 2 or counts[c[2]] >= min_clicks]
        if longest and len(clicks) > longest:
            continue
        clicks = [c for c in clicks if split < 2 or c[2] in known]
        if collapse:
            clicks = [next(run) for _, run in groupby(clicks, key=lambda c: c[2])]
        if len(clicks) >= shortest:
            items = [item for _, _, item in clicks]
            known.update(items)
            kept.append((split, clicks[-1][0], first_row, session, " ".join(items)))
    return [(k[3], ("train", "valid", "test")[k[0]], k[4]) for k in sorted(kept)]


@st.composite
def logs(draw):
    """Overlapping sessions with many equal times, in shuffled rows."""
    clicks = st.lists(st.tuples(st.sampled_from("abcdefgh"), st.integers(0, 4)), min_size=1)
    sessions = draw(st.lists(st.tuples(st.integers(0, 20), clicks), min_size=6, max_size=14))
    rows = [
        (f"s{number}", item, number + start + delay)
        for number, (start, clicks) in enumerate(sessions)
        for item, delay in clicks[:7]
    ]
    return draw(st.permutations(rows))


@seed(0)
@settings(max_examples=50, deadline=None, database=None)
@given(
    rows=logs(),
    test=st.sampled_from([0.3, 0.1, 0]),
    valid=st.sampled_from([0.3, 0]),
    min_clicks=st.integers(1, 4),
    shortest=st.integers(2, 3),
    longest=st.sampled_from([None, 4]),
    collapse=st.booleans(),
)
def test_cleaning_equals_a_plain_loop(
    clean, rows, test, valid, min_clicks, shortest, longest, collapse
):
    expected = clean_by_brute_force(rows, test, valid, min_clicks, shortest, longest, collapse)
    chosen = {
        "split": {"test": test, "valid": valid},
        "clean.min_item_clicks": min_clicks,
        "clean.min_session_length": shortest,
        "clean.max_session_length": longest,
        "clean.collapse_repeats": collapse,
        "clean.drop_duplicates": False,
    }
    if any(split == "train" for _, split, _ in expected):
        assert clean(rows, chosen).sessions == expected
    else:
        with pytest.raises(InputError, match=r"[Nn]o (training )?session"):
            clean(rows, chosen)
