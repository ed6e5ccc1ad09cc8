"""Each sample's session graph and neighbour global graph."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.jit import inlined, kernel, prefetch
from gsla4rec.tables.ragged import Ragged


class Graphs(NamedTuple):
    """The graph columns of `shards`."""

    nodes: Ragged  # the prefix's distinct items, then the items fewer than `hops` edges from them
    clicks: Ragged  # the prefix as positions in `nodes`: each step is an edge of the session graph
    degrees: Ragged  # per node, how many entries of `adjacent` are its own
    adjacent: Ragged  # per node, itself and the items next to it in the prefix or a neighbour

    def to_arrow(self) -> dict[str, pa.Array]:
        return {name: column.to_arrow() for name, column in self._asdict().items()}


def build_graphs(history: History, prefixes: Ragged, neighbors: Ragged, hops: int) -> Graphs:
    return Graphs(*_build(history.clicks, history.n_items, prefixes, neighbors, hops))


@kernel
def _build(
    sessions: Ragged, n_items: int, prefixes: Ragged, neighbors: Ragged, hops: int
) -> tuple[Ragged, ...]:
    """Breadth-first search from each prefix's items, along its own and its neighbours' clicks."""
    clicks = np.empty(len(prefixes.values), np.int32)
    node_offsets, edge_offsets = np.zeros_like(prefixes.offsets), np.zeros_like(prefixes.offsets)
    nodes, degrees, adjacent = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int32)
    n_nodes = n_edges = 0

    # Nodes are numbered across samples, so a number left by an earlier sample is simply too low.
    node_of = np.full(n_items + 1, -1, np.int32)
    listed_for = np.full(n_items + 1, -1, np.int32)  # the last node that an item was adjacent to
    # `path` is the prefix and its neighbours end to end, with 0 between. A node's positions in it
    # are a linked list, which starts at `latest[node]` and follows `earlier`.
    path, earlier, latest = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int32)

    for row in range(len(prefixes.offsets) - 1):
        start, end = prefixes.offsets[row], prefixes.offsets[row + 1]
        if row + 3 < len(prefixes.offsets):  # neighbours lie all over memory
            for at in range(neighbors.offsets[row + 2], neighbors.offsets[row + 3]):
                prefetch(sessions.offsets, neighbors.values[at])
            for at in range(neighbors.offsets[row + 1], neighbors.offsets[row + 2]):
                prefetch(sessions.values, sessions.offsets[neighbors.values[at]])
        length = end - start + 2
        for at in range(neighbors.offsets[row], neighbors.offsets[row + 1]):
            session = neighbors.values[at]
            length += sessions.offsets[session + 1] - sessions.offsets[session] + 1
        if length > len(path):
            path, earlier, latest = _grown(path, length), _grown(path, length), _grown(path, length)
        if n_nodes + length > len(nodes):
            nodes, degrees = _grown(nodes, n_nodes + length), _grown(degrees, n_nodes + length)
        if n_edges + 3 * length > len(adjacent):
            adjacent = _grown(adjacent, n_edges + 3 * length)

        path[0] = 0
        filled = _append(path, 1, prefixes, row)
        for at in range(neighbors.offsets[row], neighbors.offsets[row + 1]):
            filled = _append(path, filled, sessions, neighbors.values[at])

        first = expanded = n_nodes
        for at in range(start, end):
            item = prefixes.values[at]
            if node_of[item] < first:
                node_of[item], nodes[n_nodes] = n_nodes, item
                n_nodes += 1
            clicks[at] = node_of[item] - first

        for hop in range(1, hops + 1):
            frontier = n_nodes
            for node in range(expanded, frontier):
                latest[node - first] = 0
            for at in range(1, length - 1):
                node = node_of[path[at]]
                if node >= expanded:
                    earlier[at], latest[node - first] = latest[node - first], at
            for node in range(expanded, frontier):
                own = n_edges
                adjacent[n_edges] = nodes[node]
                listed_for[nodes[node]] = listed_for[0] = node
                n_edges += 1
                at = latest[node - first]
                while at:
                    for item in (path[at - 1], path[at + 1]):
                        adjacent[n_edges] = item
                        n_edges += listed_for[item] != node
                        listed_for[item] = node
                    at = earlier[at]
                degrees[node] = n_edges - own
                for edge in range(own, n_edges if hop < hops else own):  # the next hop's nodes
                    if node_of[adjacent[edge]] < first:
                        node_of[adjacent[edge]], nodes[n_nodes] = n_nodes, adjacent[edge]
                        n_nodes += 1
            expanded = frontier
        node_offsets[row + 1], edge_offsets[row + 1] = n_nodes, n_edges
    return (
        Ragged(node_offsets, nodes[:n_nodes]),
        Ragged(prefixes.offsets, clicks),
        Ragged(node_offsets, degrees[:n_nodes]),
        Ragged(edge_offsets, adjacent[:n_edges]),
    )


@inlined
def _append(path: np.ndarray, filled: int, source: Ragged, row: int) -> int:
    """Append a row of `source` and a 0 to `path`, and return its new length."""
    for at in range(source.offsets[row], source.offsets[row + 1]):
        path[filled] = source.values[at]
        filled += 1
    path[filled] = 0
    return filled + 1


@kernel
def _grown(array: np.ndarray, needed: int) -> np.ndarray:
    return np.concatenate((array, np.empty(2 * needed - len(array), array.dtype)))
