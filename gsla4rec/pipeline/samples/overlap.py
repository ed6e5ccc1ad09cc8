"""Finds the clicks of held-out files that repeat an earlier split, as in leave-one-out splits."""

from collections.abc import Sequence

import polars as pl

from gsla4rec.pipeline.buckets.shuffle import read
from gsla4rec.tables.artifacts import Part

LONG = 4  # fewer clicks than this often match another session's by chance
FEW_SESSIONS = 20
MOST = 0.8


def find_trained(sessions: Part, earlier: Sequence[Part]) -> pl.Series:
    """For each click of `sessions`, whether a session of `earlier` holds that same click.

    It does if it has the same id, and the same item and time or else the same items up to there.
    Ids may also differ, if most of the long sessions begin with a whole earlier session.
    """
    clicks = _clicks(sessions)
    same_click = same_items = pl.repeat(False, len(clicks), eager=True)
    for known in map(_clicks, earlier):
        same_click |= clicks["click"].is_in(known["click"].implode())
        whole = known.filter(pl.col("length") == pl.col("size"))
        same_items |= clicks["prefix"].is_in(whole["prefix"].implode())

    length, size = pl.col("length"), pl.col("size")
    for is_eligible in (length < size, length == size):  # continued, or copied whole
        matched = length.filter(pl.col("same") & is_eligible).max().over("session_id").fill_null(0)
        found = clicks.with_columns(same=same_items).with_columns(matched=matched)
        long = found.filter(length == size, size >= LONG)
        repeating = long.filter(pl.col("matched") > size / 2)
        if len(repeating) >= max(FEW_SESSIONS, MOST * len(long)):
            return same_click | (found["length"] <= found["matched"])
    return same_click


def _clicks(sessions: Part) -> pl.DataFrame:
    """A row per click: its session's `size`, the `length` up to it, and two hashes."""
    rows = read(sessions).select("session_id", "session", "items", "times")
    is_timed = not rows["times"].has_nulls()
    # Sessions that were cut at pauses are named by their split, as in USER#test-1.
    name = pl.col("session").str.replace(r"#(train|valid|test)-\d+$", "").hash()
    size = pl.col("items").list.len()
    rows = rows.with_columns(name, size=size, length=pl.int_ranges(1, size + 1))
    prefix = pl.struct("items", "length").hash().cast(pl.Int128).cum_sum().over("session_id")
    clicks = rows.explode("items", "length", *["times"] * is_timed).with_columns(prefix=prefix)
    click = pl.struct("session", "items", "times" if is_timed else "prefix").hash()
    return clicks.select("session_id", "size", "length", "prefix", click=click)
