"""Builders that several test folders share."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

from gsla4rec.model.batch import Batch
from gsla4rec.neighbors.graphs import build_graphs
from gsla4rec.neighbors.history import History
from gsla4rec.tables.ragged import Ragged

N_ITEMS = 12
click_lists = st.lists(
    st.lists(st.integers(1, N_ITEMS), min_size=1, max_size=9), min_size=1, max_size=12
)


def ragged(rows):
    return Ragged.from_arrow(pa.array(rows, pa.list_(pa.int32())))


def shard_of(prefixes, sessions=([1, 2],), neighbors=None, hops=1):
    history = History(ragged(sessions), N_ITEMS)
    found = ragged(neighbors or [[] for _ in prefixes])
    return pa.table(build_graphs(history, ragged(prefixes), found, hops).to_arrow())


def batch_of(prefixes, sessions=([1, 2],), neighbors=None, hops=1):
    return Batch.from_arrow(shard_of(prefixes, sessions, neighbors, hops), hops)


def random_clicks(lengths, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(1, N_ITEMS + 1, length).tolist() for length in lengths]


def adjacency(walks):
    """The neighbour global graph of Eq. 9: undirected, with self loops."""
    graph = {item: {item} for walk in walks for item in walk}
    for walk in walks:
        for a, b in pairwise(walk):
            graph[a].add(b)
            graph[b].add(a)
    return graph


def checksums(artifacts):
    return [(part.table, part.checksum) for part in artifacts.all_parts]
