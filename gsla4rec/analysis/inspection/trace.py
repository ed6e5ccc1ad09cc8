"""Follows one session from its raw clicks to the graphs that the model sees."""

from collections.abc import Iterator
from typing import Any

import duckdb
import polars as pl

from gsla4rec.analysis.inspection.queries import fetch, open_tables, with_raw_ids
from gsla4rec.analysis.inspection.sample import describe_sample
from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.buckets.shuffle import scan_events
from gsla4rec.pipeline.clean.cuts import Cuts
from gsla4rec.pipeline.clean.filtering import apply_rules, with_items, with_split, with_split_time
from gsla4rec.pipeline.clean.ordering import TIME, order_clicks
from gsla4rec.pipeline.clean.robots import Limits
from gsla4rec.pipeline.clean.rules import Context
from gsla4rec.settings.cleaning import NO_DIRT_RULES, Clean
from gsla4rec.tables.artifacts import Artifacts


def trace_session(
    artifacts: Artifacts, session: str, length: int | None = None, rows: int = 50
) -> dict[str, Any]:
    """The sample shown is the one with `length` clicks before its target, or else the last.

    `sessions` has one entry, unless files that came already split hold the id more than once.
    """
    with open_tables(artifacts) as connection:
        rejects = fetch(connection, "inspection/session_rejects", session=session, rows=rows)
        found = list(_clean_again(artifacts, session, rows))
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


def _clean_again(artifacts: Artifacts, session: str, rows: int) -> Iterator[dict[str, Any]]:
    """Put the session through the cleaning rules again, since no table stores a click's reason."""
    clean = Clean(**NO_DIRT_RULES | artifacts.manifest["settings"]["clean"])
    limits = (stored := artifacts.manifest.get("robot_limits")) and Limits(**stored)
    cuts = Cuts(**artifacts.manifest["cuts"])
    [item_counts], [items] = artifacts.parts("item_counts"), artifacts.parts("items")
    parts = artifacts.parts("events")
    for given in dict.fromkeys(part.split for part in parts):  # the splits that the files came in
        log = scan_events([part for part in parts if part.split == given])
        clicks, names, own_items = order_clicks(log.filter(session=session).collect(), clean.recipe)
        if clicks.is_empty():
            continue
        context = Context(clean, cuts.within(given), limits, item_counts, items)
        sound, early = apply_rules(clicks, context, before_cuts=True)
        timed = with_split_time(sound if len(sound) else clicks, clean.recipe)
        labelled = with_split(timed, names.to_frame(), context.cuts)
        remaining = with_items(labelled.head(len(sound)), own_items.to_frame(), context)
        kept, late = apply_rules(remaining, context)
        reasons = {row: reason for reason, dropped in (early | late).items() for row in dropped}
        shown = clicks.head(rows).select("item", pl.col("time").cast(TIME), "row").rows()
        yield {
            "split": labelled["split"][0],
            "read": len(clicks),
            "kept": len(kept),
            "clicks": [
                {"item": own_items[item], "time": time and str(time), "dropped": reasons.get(row)}
                for item, time, row in shown
            ],
        }


def _samples(
    connection: duckdb.DuckDBPyConnection,
    session_id: int,
    shortest: int | None,
    longest: int | None,
    length: int | None,
    rows: int,
) -> dict[str, Any]:
    if not (shortest and longest):  # every click was trained on
        return {"session_id": session_id}
    if length is not None and not shortest <= length <= longest:
        raise InputError(
            f"--length must be from {shortest} to {longest} for this session, not {length}."
        )
    prefixes = fetch(connection, "inspection/session_prefixes", session_id=session_id, rows=rows)
    return {
        "session_id": session_id,
        "prefixes": with_raw_ids(connection, prefixes),
        "sample": describe_sample(connection, session_id, length or longest),
    }
