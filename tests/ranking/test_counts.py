from collections import defaultdict
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gsla4rec.ranking import counts as module
from gsla4rec.ranking.counts import COUNTED_CLICKS, HALF_LIVES, Counts, Kind
from gsla4rec.tables.clicks import EARLIER, Clicks
from tests.helpers import N_ITEMS, click_lists, ragged

ITEMS = np.arange(1, N_ITEMS + 1)


def clicks_of(sessions):
    return Clicks.of(ragged(sessions), np.arange(sum(map(len, sessions))) + 1)


def brute_force(sessions):
    sums, age = defaultdict(lambda: np.zeros(len(HALF_LIVES))), sum(map(len, sessions))
    for session in sessions:
        for at, item in enumerate(session):
            age, earlier = age - 1, session[max(at - EARLIER, 0) : at]
            keys = [(Kind.CLICKS, item), *((Kind.NEAR, *sorted([it, item])) for it in earlier)]
            for last in earlier[-1:]:
                keys += (Kind.ARRIVALS, item), (Kind.DEPARTURES, last), (Kind.FOLLOWED, last, item)
            for key in keys:
                sums[key] += 0.5 ** (age / HALF_LIVES)
    return sums


@settings(derandomize=True, max_examples=40, deadline=None)
@given(click_lists, st.lists(click_lists, max_size=3), st.sampled_from([0, 10**6]))
def test_counts_are_the_same_whether_clicks_were_stored_or_observed(stored, observed, most):
    counts = Counts.of(clicks_of(stored))
    with mock.patch.object(module, "MOST_RECENT_KEYS", most):
        for sessions in observed:
            counts = counts.add(clicks_of(sessions))
    everything = [session for sessions in (stored, *observed) for session in sessions]
    sums, clicked = brute_force(everything), [item for session in everything for item in session]

    def check(found, keys):
        np.testing.assert_allclose(found, [sums[key] for key in keys], rtol=1e-4)

    for kind in (Kind.CLICKS, Kind.ARRIVALS, Kind.DEPARTURES):
        check(counts.sums(kind, ITEMS), [(kind, item) for item in ITEMS])
    for other in ITEMS:
        others = np.full(N_ITEMS, other)
        followed, near = (counts.sums(kind, ITEMS, others) for kind in (Kind.FOLLOWED, Kind.NEAR))
        check(followed, [(Kind.FOLLOWED, other, item) for item in ITEMS])
        check(near, [(Kind.NEAR, *sorted([other, item])) for item in ITEMS])
    assert counts.totals == pytest.approx(sum(sums[Kind.CLICKS, item] for item in ITEMS), rel=1e-4)
    assert counts.ages(ITEMS).tolist() == [
        len(clicked) - clicked.index(item) if item in clicked else COUNTED_CLICKS for item in ITEMS
    ]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(click_lists)
def test_the_followers_are_those_with_the_highest_counts(sessions):
    sums, found = brute_force(sessions), Counts.of(clicks_of(sessions)).followers(ITEMS, 0, 2)

    for row, last in enumerate(ITEMS):
        ranked = sorted(ITEMS, key=lambda item: -sums[Kind.FOLLOWED, last, item][0])
        expected = [item for item in ranked[:2] if sums[Kind.FOLLOWED, last, item][0]]
        assert found.items[found.samples == row].tolist() == expected


def test_the_data_decides_how_fast_popularity_fades():
    random = np.random.default_rng(0)
    steady = random.zipf(1.3, (20_000, 2)) % 200 + 1
    changing = steady + np.arange(len(steady))[:, None] // 100

    slow, quick = (Counts.of(clicks_of(log.tolist())).facts for log in (steady, changing))

    assert HALF_LIVES[slow.for_popularity] == HALF_LIVES[-1]
    assert HALF_LIVES[quick.for_popularity] < HALF_LIVES[-1]
