import random
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gsla4rec.neighbors import search
from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.search import postings
from gsla4rec.pipeline.ingest.sources import resolve_sources
from gsla4rec.settings import Settings
from gsla4rec.settings.samples import Neighbors
from tests.helpers import ragged

MODES = ["jaccard", "overlap"]
NO_BITMAPS = 10**9


def brute_force(sessions, prefix, before, wanted):
    shared = ((at, len({*prefix} & {*items}), items) for at, items in enumerate(sessions[:before]))
    found = [(at, n, n / len({*prefix, *items})) for at, n, items in shared if n]
    score = 1 if wanted.rank_by == "overlap" else 2
    found.sort(key=lambda neighbor: (neighbor[score], neighbor[0]), reverse=True)
    return [neighbor for neighbor in found[: wanted.top] if neighbor[2] >= wanted.threshold]


def searched(sessions, queries, wanted, scanned, paired=0):
    """The neighbours of each (prefix, before), with a bitmap for items above `scanned` postings,
    and pairs for sessions of up to `paired` items."""
    prefixes, before = zip(*queries, strict=True)
    history = History(ragged(sessions), max(map(max, [*sessions, *prefixes])))
    with (
        mock.patch.multiple(postings, SCANNED=scanned, SCANNED_PER_NEIGHBOR=0),
        mock.patch.multiple(search, PAIRS_FROM=0, MOST_ENTRIES=1000, LARGEST_SIZE=paired),
        mock.patch("gsla4rec.neighbors.history.RANGE_ENTRIES", 40),
    ):
        found = search.search_neighbors(history, ragged(prefixes), np.array(before), wanted)
    columns = (column.to_arrow().to_pylist() for column in found)
    return [list(zip(*row, strict=True)) for row in zip(*columns, strict=True)]


def assert_exact(sessions, queries, wanted, scanned, paired):
    expected = [brute_force(sessions, prefix, before, wanted) for prefix, before in queries]
    assert searched(sessions, queries, wanted, scanned, paired) == expected


def prefixes_of(items, before, max_length=100):
    return [(items[:end][-max_length:], before) for end in range(1, len(items) + 1)]


# Few items, so that ties and repeats are the rule.
clicks = st.lists(st.integers(1, 7), min_size=1, max_size=7)
any_settings = st.builds(
    Neighbors,
    top=st.integers(1, 6),
    threshold=st.sampled_from([0.0, 0.2, 1 / 3, 0.5, 1.0]),
    rank_by=st.sampled_from(MODES),
)
any_paired = st.sampled_from([0, 0, 1, 3, 63, 63])
seeded = settings(derandomize=True, database=None, deadline=None)


@settings(seeded, max_examples=500)
@given(
    sessions=st.lists(clicks, min_size=1, max_size=25),
    visits=st.lists(st.tuples(clicks, st.integers(0, 27)), min_size=1, max_size=4),
    max_length=st.sampled_from([1, 2, 3, 100]),
    wanted=any_settings,
    scanned=st.sampled_from([0, 3, NO_BITMAPS]),
    paired=any_paired,
)
def test_neighbors_equal_brute_force(sessions, visits, max_length, wanted, scanned, paired):
    queries = [query for visit in visits for query in prefixes_of(*visit, max_length)]
    assert_exact(sessions, queries, wanted, scanned, paired)


@settings(seeded, max_examples=100)
@given(
    seed=st.integers(0, 2**32),
    n_items=st.sampled_from([6, 15, 60]),
    wanted=any_settings,
    scanned=st.sampled_from([0, 30, 100]),
    paired=any_paired,
)
def test_frequent_items_give_the_same_neighbors_across_many_bitmap_words_and_long_lists(
    seed, n_items, wanted, scanned, paired
):
    draw = random.Random(seed)
    demand = [1 / item for item in range(1, n_items + 1)]
    sessions = [
        # As in the news, items come and go.
        [at // 150 + item for item in draw.choices(range(1, n_items + 1), demand, k=length)]
        for at, length in enumerate(draw.choices(range(1, 8), k=448))
    ]
    chosen = [63, 64, 65, 447, *draw.sample(range(448), 8)]
    queries = [query for at in chosen for query in prefixes_of(sessions[at], at)]
    assert_exact(sessions, queries + prefixes_of(sessions[0], 448), wanted, scanned, paired)


def test_ties_go_to_the_later_session_across_overlaps():
    sessions = [[1, 2, 3, 4], [1], [1, 2, 5, 6], [9]]
    assert searched(sessions, [([1, 2], 4)], Neighbors(top=2), NO_BITMAPS) == [
        [(2, 2, 0.5), (1, 1, 0.5)]
    ]


@pytest.mark.parametrize(("scanned", "paired"), [(0, 0), (NO_BITMAPS, 0), (0, 63)])
def test_nothing_is_left_over_when_the_accumulator_wraps_round(scanned, paired):
    sessions = [[1, 2, 3], [2, 3], [3, 4], [4, 5], [5, 6, 7]]
    rare, common = ([5, 4, 6], 5), ([1, 2, 3], 5)
    queries = ([common] * 4999 + [rare]) * 15  # three items each: it wraps three times
    wanted = Neighbors(top=3)
    expected = {query[0][0]: brute_force(sessions, *query, wanted) for query in (rare, common)}
    found = searched(sessions, queries, wanted, scanned, paired)
    assert all(row == expected[prefix[0]] for row, (prefix, _) in zip(found, queries, strict=True))


@pytest.mark.parametrize("rank_by", MODES)
def test_long_prefixes_equal_brute_force_up_to_the_largest_paired_session(rank_by):
    draw = random.Random(0)
    sessions = [draw.sample(range(1, 90), draw.choice([2, 5, 20, 63, 64])) for _ in range(200)]
    queries = [query for at in (100, 150, 199) for query in prefixes_of(sessions[at] * 2, at, 40)]
    assert_exact(sessions, queries, Neighbors(top=4, rank_by=rank_by), 50, paired=63)


def test_a_search_leaves_nothing_behind_for_the_next():
    history = History(ragged([[1, 2], [1, 3], [3]]), 3)
    for prefix, overlaps in [([1, 2], [2, 1]), ([1], [1, 1]), ([3, 1], [2, 1, 1])]:
        found = search.search_neighbors(history, ragged([prefix]), np.array([3]), Neighbors())
        assert found.overlap.values.tolist() == overlaps


def test_no_prefixes_have_no_neighbors():
    found = search.search_neighbors(
        History(ragged([[1]]), 1), ragged([]), np.arange(0), Neighbors()
    )
    assert found.neighbor_ids.to_arrow().to_pylist() == []


@pytest.mark.parametrize("rank_by", MODES)
@pytest.mark.parametrize("paired", [0, 8])
def test_real_prefixes_equal_brute_force(shared_catalog, rank_by, paired):
    source = Settings().override(resolve_sources("diginetica", shared_catalog).overrides).source
    log = pq.read_table(source.train[0]).slice(0, 100_000)
    grouped = log.group_by(source.session, use_threads=False).aggregate([(source.item, "list")])
    sessions = grouped.column(1).to_pylist()
    chosen = random.Random(0).sample(range(len(sessions)), 15)
    queries = [query for at in chosen for query in prefixes_of(sessions[at][:-1], at)]
    assert_exact(sessions, queries, Neighbors(top=20, rank_by=rank_by), 20, paired)
