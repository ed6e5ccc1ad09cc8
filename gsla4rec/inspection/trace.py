"""Follows one session from its raw clicks to the graphs that the model sees."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

import duckdb

from gsla4rec.artifacts import SPLITS, Artifacts
from gsla4rec.errors import InputError
from gsla4rec.inspection.raw_ids import Row, fetch, with_raw_ids
from gsla4rec.pipeline.cleaning.clicks import TIME
from gsla4rec.pipeline.cleaning.ordering import bucketed_events, order_clicks
from gsla4rec.pipeline.cleaning.partitions import source_logs
from gsla4rec.pipeline.cleaning.policy import Cuts
from gsla4rec.pipeline.cleaning.rules import REASONS, judge
from gsla4rec.settings.cleaning import Clean


def trace_session(
    artifacts: Artifacts, session: str, length: int | None = None, rows: int = 50
) -> dict[str, Any]:
    """The sample shown is the one with `length` clicks before its target, or else the last.

    `sessions` has one entry, unless files that came already split hold the id more than once.
    """
    with artifacts.connect() as connection:
        rejects = fetch(connection, "session_rejects", session=session, rows=rows)
        found = list(_judge_again(artifacts, connection, session, rows))
        if not found and not rejects:
            raise InputError(
                f"{artifacts.root} has no event of the session {session!r}. "
                f"`gsla4rec inspect {artifacts.root} events` shows what the ids look like."
            )
        for trace in found:
            kept = fetch(connection, "session", session=session, split=trace["split"])
            trace |= {"session_id": None, "prefixes": [], "sample": None}
            if kept:
                trace |= _samples(connection, **kept[0], length=length, rows=rows)
    return {"session": session, "rejects": rejects, "sessions": found}


def _judge_again(
    artifacts: Artifacts, connection: duckdb.DuckDBPyConnection, session: str, rows: int
) -> Iterator[dict[str, Any]]:
    """Put the session through the code that cleaned it, which stores no verdict per click."""
    clean = Clean(**artifacts.manifest["settings"]["clean"])
    cuts = Cuts(**artifacts.manifest["cuts"])
    [item_counts], [items] = artifacts.parts("item_counts"), artifacts.parts("items")
    parts = artifacts.parts("events")
    is_wanted = duckdb.ColumnExpression("session") == duckdb.ConstantExpression(session)
    for given, log in source_logs(parts, [part.split for part in parts]).items():
        events = bucketed_events(connection, log, 1).filter(is_wanted).to_arrow_table()
        if not len(events):
            continue
        clicks = order_clicks(events, clean.recipe)
        verdict = judge(clicks, clean, cuts.within(given), item_counts, items)
        times = clicks.times[:rows].cast(TIME, safe=False).to_pylist()
        yield {
            "split": SPLITS[verdict.splits[0]],
            "read": len(events),
            "kept": int(verdict.kept.sum()),
            "clicks": [
                {"item": item, "time": time and str(time), "dropped": (*REASONS, None)[fate]}
                for item, time, fate in zip(
                    clicks.items[:rows].to_pylist(), times, verdict.fates[:rows], strict=True
                )
            ],
        }


def _samples(
    connection: duckdb.DuckDBPyConnection,
    session_id: int,
    samples: int,
    length: int | None,
    rows: int,
) -> dict[str, Any]:
    if length is not None and not 1 <= length <= samples:
        raise InputError(f"--length must be from 1 to {samples} for this session, not {length}.")
    prefixes = fetch(connection, "session_prefixes", session_id=session_id, rows=rows)
    key = {"session_id": session_id, "length": length or samples}
    [sample] = with_raw_ids(connection, fetch(connection, "sample", **key))
    neighbors = with_raw_ids(connection, fetch(connection, "sample_neighbors", **key))
    return {
        "session_id": session_id,
        "prefixes": with_raw_ids(connection, prefixes),
        "sample": {name: sample[name] for name in ("length", "prefix", "target")}
        | {"neighbors": [_with_shared(neighbor, sample["prefix"]) for neighbor in neighbors]}
        | _graphs(sample),
    }


def _with_shared(neighbor: Row, prefix: list[str]) -> Row:
    theirs = set(neighbor["items"])
    return neighbor | {"shared": [item for item in dict.fromkeys(prefix) if item in theirs]}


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
