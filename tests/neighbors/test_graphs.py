from itertools import islice

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import adjacency, click_lists, shard_of


def test_the_papers_example_session():
    (row,) = shard_of([[1, 2, 4, 2, 3]], sessions=[[3, 5, 6]], neighbors=[[0]]).to_pylist()

    assert row["nodes"] == [1, 2, 4, 3]
    assert row["clicks"] == [0, 1, 2, 1, 3]
    assert stored_graph(row) == {1: [1, 2], 2: [1, 2, 3, 4], 4: [2, 4], 3: [2, 3, 5]}


@settings(derandomize=True, deadline=None)
@given(click_lists, click_lists, st.integers(1, 3), st.randoms(use_true_random=False))
def test_graphs_hold_exactly_the_edges_within_reach(prefixes, sessions, hops, random):
    neighbors = [[at for at in range(len(sessions)) if random.random() < 0.3] for _ in prefixes]

    rows = shard_of(prefixes, sessions, neighbors, hops).to_pylist()

    for prefix, found, row in zip(prefixes, neighbors, rows, strict=True):
        graph, near = adjacency([prefix, *(sessions[at] for at in found)]), set(prefix)
        for _ in range(hops - 1):
            near = near.union(*(graph[item] for item in near))
        assert [row["nodes"][node] for node in row["clicks"]] == prefix
        assert len(row["nodes"]) == len(near)
        assert stored_graph(row) == {item: sorted(graph[item]) for item in near}


def stored_graph(row):
    adjacent = iter(row["adjacent"])
    return {
        item: sorted(islice(adjacent, degree))
        for item, degree in zip(row["nodes"], row["degrees"], strict=True)
    }
