"""Follows one session from its raw clicks to the graphs that the model sees."""

from collections.abc import Iterator
from typing import Any

import duckdb

from gsla4rec.analysis.inspection.queries import fetch, open_tables
from gsla4rec.analysis.inspection.raw_ids import with_raw_ids
from gsla4rec.analysis.inspection.sample import describe_sample
from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.buckets import EventFiles
from gsla4rec.pipeline.buckets.dealing import bucketed_events
from gsla4rec.pipeline.clean.clicks import TIME
from gsla4rec.pipeline.clean.ordering import order_clicks
from gsla4rec.pipeline.clean.policy import Cuts
from gsla4rec.pipeline.clean.rules import REASONS, judge
from gsla4rec.settings.cleaning import Clean
from gsla4rec.tables.artifacts import SPLITS, Artifacts


def trace_session(
    artifacts: Artifacts, session: str, length: int | None = None, rows: int = 50
) -> dict[str, Any]:
    """The sample shown is the one with `length` clicks before its target, or else the last.

    `sessions` has one entry, unless files that came already split hold the id more than once.
    """
    with open_tables(artifacts) as connection:
        rejects = fetch(connection, "inspection/session_rejects", session=session, rows=rows)
        found = list(_judge_again(artifacts, connection, session, rows))
        if not found and not rejects:
            raise InputError(
                f"{artifacts.root} has no event of the session {session!r}. "
                f"`gsla4rec inspect {artifacts.root} events` shows what the ids look like."
            )
        for trace in found:
            kept = fetch(connection, "inspection/session", session=session, split=trace["split"])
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
    for given in dict.fromkeys(part.split for part in parts):  # the splits that the files came in
        log = EventFiles([part for part in parts if part.split == given])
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
    prefixes = fetch(connection, "inspection/session_prefixes", session_id=session_id, rows=rows)
    return {
        "session_id": session_id,
        "prefixes": with_raw_ids(connection, prefixes),
        "sample": describe_sample(connection, session_id, length or samples),
    }
