"""One sample as the model sees it: its prefix, its neighbours and both graphs, with raw ids."""

from itertools import islice, pairwise
from typing import Any

from duckdb import DuckDBPyConnection

from gsla4rec.analysis.inspection.queries import Row, fetch, with_raw_ids


def describe_sample(connection: DuckDBPyConnection, session_id: int, length: int) -> dict[str, Any]:
    key = {"session_id": session_id, "length": length}
    [sample] = with_raw_ids(connection, fetch(connection, "inspection/sample", **key))
    neighbors = with_raw_ids(connection, fetch(connection, "inspection/sample_neighbors", **key))
    distinct = dict.fromkeys(sample["prefix"])
    for neighbor in neighbors:
        neighbor["shared"] = [item for item in distinct if item in neighbor["items"]]
    shown = {name: sample[name] for name in ("length", "prefix", "target")}
    return shown | {"neighbors": neighbors} | _graphs(sample)


def _graphs(shard: Row) -> dict[str, dict[str, list[str]]]:
    """Both graphs as the shard stores them, each as the items that an item leads to."""
    nodes, adjacent = shard["nodes"], iter(shard["adjacent"])
    session_graph: dict[str, list[str]] = {nodes[click]: [] for click in shard["clicks"]}
    for source, target in dict.fromkeys(pairwise(shard["clicks"])):
        session_graph[nodes[source]].append(nodes[target])
    neighbor_graph = {
        node: [item for item in islice(adjacent, degree) if item != node]
        for node, degree in zip(nodes, shard["degrees"], strict=True)
    }
    return {"session_graph": session_graph, "neighbor_graph": neighbor_graph}
