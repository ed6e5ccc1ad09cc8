# mypy: disable-error-code="import-not-found, import-untyped"
"""RePlay on Polars, under our default cleaning rules."""

from typing import Any

import polars as pl
from replay.preprocessing import LabelEncoder, LabelEncodingRule
from replay.preprocessing.filters import MinCountFilter
from replay.splitters import TimeSplitter

from benchmarks.timing import timed


def clean(files: list[str], columns: dict[str, str], rules: dict[str, Any]) -> dict[str, Any]:
    seconds, splits = timed(lambda: _clean(files, columns, **rules))
    clicks = pl.concat(splits)
    counts = {f"{role}s": clicks[role].n_unique() for role in ("session", "item")}
    return {"seconds": seconds, "work": counts | {"clicks": len(clicks)}}


def _clean(
    files: list[str],
    columns: dict[str, str],
    min_item_clicks: int,
    min_session_length: int,
    test: float,
    valid: float,
) -> list[pl.DataFrame]:
    # Integer ids are the quickest for Polars, though we must keep ours as text.
    log = (
        pl.scan_csv(files, schema_overrides=dict.fromkeys(columns.values(), pl.Int64))
        .select(**columns)
        .with_columns(start=pl.col("time").min().over("session"))
        .collect()
    )
    past, tested = _split(log, test)
    past = MinCountFilter(min_item_clicks, "item").transform(past)
    long_enough = MinCountFilter(min_session_length, "session")
    known = [long_enough.transform(part) for part in _split(past, valid)]
    encoder = LabelEncoder([LabelEncodingRule("item")]).fit(pl.concat(known))
    tested = long_enough.transform(
        tested.filter(pl.col("item").is_in(list(encoder.mapping["item"])))
    )
    return [encoder.transform(part).sort("session", "time") for part in (*known, tested)]


def _split(log: pl.DataFrame, share: float) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Hold out the latest share of the sessions. One that spans the cut ends there."""
    starts = log.unique("session")["start"]
    cut = starts.top_k(round(share * len(starts))).min()
    earlier, later = TimeSplitter(cut, timestamp_column="start").split(log)
    return earlier.filter(pl.col("time") < cut), later
