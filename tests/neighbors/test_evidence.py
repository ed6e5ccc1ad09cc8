from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gsla4rec.neighbors.evidence import gather_evidence, voters
from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.popularity import measure_popularity
from gsla4rec.settings.samples import Evidence
from gsla4rec.tables.signals import SIGNALS
from tests.helpers import N_ITEMS, click_lists, ragged


def gathered(sessions, prefixes, **keys):
    history = History(ragged(sessions), N_ITEMS)
    found = gather_evidence(history, ragged(prefixes), Evidence(**keys))
    rows = iter(pa.table(found.to_arrow()).to_pylist())
    return [{row["item_id"]: row for row in (next(rows) for _ in range(n))} for n in found.sizes]


def brute_force(sessions, prefix, per_item):
    """Every signal from its definition, for sessions short enough that no window cuts them."""
    weights = {item: (len(prefix) - at) ** -0.7 for at, item in enumerate(prefix)}
    postings = {i: [at for at, s in enumerate(sessions) if i in s][-per_item:] for i in weights}
    freshness = History(ragged(sessions), N_ITEMS).freshness
    signals = defaultdict(Counter)
    for at, session in enumerate(sessions):
        if not (shared := [item for item in weights if at in postings[item]]):
            continue
        size, anchor = len(set(session)), max(shared, key=weights.get)
        similarity = sum(map(weights.get, shared)) / sum(weights.values()) / size**0.5
        on_last = anchor == prefix[-1]
        for item in set(session):
            signals[item].update(
                votes=similarity,
                rare_votes=sum(weights[i] / (len(postings[i]) + 2) for i in shared) / size**0.5,
                jaccard_votes=(len(shared) / (len(weights) + size - len(shared))) ** 2,
                fresh_votes=similarity * freshness[at, 0],
                recent_votes=similarity * freshness[at, 1],
                together=int(on_last),
            )
            signals[item]["similarity"] = max(signals[item]["similarity"], similarity)
            signals[item]["latest"] = max(signals[item]["latest"], freshness[at, 2])
        anchors = [position for position, item in enumerate(session) if item == anchor]
        for position, item in enumerate(session):
            before, after = (
                [None, None, *session][position : position + 2],
                [*session, None][position + 1],
            )
            since = min((position - a for a in anchors if a < position), default=np.inf)
            signals[item].update(
                votes_after=similarity / since,
                rules=on_last / since,
                votes_before=similarity / (anchors[-1] - position) if position < anchors[-1] else 0,
                followed=int(before[1] == prefix[-1]),
                continued=int(before == prefix[-2:]),
                followed_any=weights.get(before[1], 0),
                preceded=int(after == prefix[-1]),
                preceded_any=weights.get(after, 0),
            )
    return {item: signals[item] for item in {*signals, *prefix}}


@settings(derandomize=True, deadline=None)
@given(click_lists, click_lists, st.sampled_from([2, 500]))
def test_every_signal_equals_its_definition(sessions, prefixes, per_item):
    prefixes = [*prefixes, *prefixes[::-2]]  # a repeated prefix is copied

    found = gathered(sessions, prefixes, sessions_per_item=per_item)

    for prefix, rows in zip(prefixes, found, strict=True):
        expected = brute_force(sessions, prefix, per_item)
        assert rows.keys() == expected.keys()
        for item, row in rows.items():
            assert {name: row[name] for name in SIGNALS} == pytest.approx(
                {name: expected[item][name] for name in SIGNALS}, rel=0.01
            )


def test_only_the_best_neighbors_vote_and_ties_go_to_the_latest():
    sessions = [[1, 2, 3], [1, 4], [1, 5], [1, 6]]

    (rows,) = gathered(sessions, [[2, 1]], neighbors=2)

    assert {item for item, row in rows.items() if row["votes"]} == {1, 2, 3, 6}
    assert {item: row["neighbor_id"] for item, row in rows.items()} == {
        1: 0,
        2: 0,
        3: 0,
        4: 1,
        5: 2,
        6: 3,
    }


def test_candidates_are_the_prefix_and_the_most_voted():
    sessions = [[1, 3], [1, 4], [1, 4], [1, 5], [1, 5], [1, 5]]

    (rows,) = gathered(sessions, [[9, 1]], candidates=4)

    assert rows.keys() == {9, 1, 4, 5}
    assert rows[9]["neighbor_id"] is None


def test_a_long_session_votes_only_near_the_shared_item():
    history = History(ragged([[2] + [3] * 1000 + [1, 4]]), N_ITEMS)

    ((session, _, clicks),) = voters(history, ragged([[1]]).values, Evidence())

    assert (session, clicks.tolist()) == (0, [3] * 40 + [1, 4])


def test_popularity_counts_clicks_sessions_and_endings():
    table = measure_popularity(History(ragged([[1, 1, 2], [2, 1], [2, 3], [3, 2]]), 4))

    assert table["clicks"].tolist() == [3, 4, 2, 0]
    assert table["sessions"].tolist() == [2, 4, 2, 0]
    assert table["beginnings"].tolist() == [1, 2, 1, 0]
    assert table["session_length"] == pytest.approx([6**0.5, 24**0.25, 2, 0])
    assert table["endings"].tolist() == [1, 2, 1, 0]
    assert table["first_seen"].tolist() == [1, 1, 0.5, 0]
    assert table["last_seen"].tolist() == [0.75, 0.25, 0.25, 0]


def fresh_sessions(ended):
    clicks = ragged([[1, 2]] * 1990 + [[3, 4]] * 10)
    return measure_popularity(History(clicks, 4, ended))["fresh_sessions"][[0, 2]]


def test_age_is_real_time_where_there_is_one():
    after_a_lull = np.arange(2000) + 10**6 * (np.arange(2000) >= 1990)

    assert fresh_sessions(None)[0] > 0.5
    assert fresh_sessions(after_a_lull)[0] < 1e-6
    assert fresh_sessions(after_a_lull)[1] == pytest.approx(fresh_sessions(None)[1])


def test_a_stray_late_timestamp_ages_nothing():
    assert fresh_sessions(np.append(np.arange(1999), 10**9)) == pytest.approx(fresh_sessions(None))
