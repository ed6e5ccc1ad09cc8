"""One sample for every click but a session's first.

A further list column X of `sessions` gives the list X, cut to the prefix, and `target_X`.
"""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.pipeline.samples.overlap import find_trained
from gsla4rec.pipeline.samples.writing import write_blocks
from gsla4rec.settings.samples import Prefixes
from gsla4rec.tables.artifacts import Part
from gsla4rec.tables.ragged import Ragged, offsets_of

BLOCK_ITEMS = 2**23  # the most that one block of prefixes holds


def write_prefixes(
    workspace: Workspace, sessions: Part, settings: Prefixes, earlier: Sequence[Part] = ()
) -> None:
    """A click that the `earlier` files of sessions also hold is in prefixes, but is no target."""
    rows = pl.read_parquet(sessions.path, glob=False).drop("session")
    carried = rows.drop("session_id", "split", "items", "times").columns
    if rows["times"].has_nulls():  # the log has no time
        rows = rows.with_columns(times=pl.lit(None, pl.Datetime))
    pause = (pl.col("times").diff().dt.total_microseconds() / 1e6).cast(pl.Float32)
    clicks = (
        rows.with_columns(length=pl.int_ranges(pl.col("items").list.len(), dtype=pl.Int32))
        .explode(pl.selectors.list())
        .with_columns(pauses=pl.when(pl.col("length") > 0).then(pause))
        .with_row_index("row")
    )

    def samples(targets: pl.DataFrame) -> pa.Table:
        lengths = targets["length"].clip(upper_bound=settings.max_length)
        offsets = offsets_of(lengths.to_numpy())
        before = (
            pl.int_ranges(targets["row"] - lengths, targets["row"], eager=True).explode().to_arrow()
        )

        def prefix(name: str) -> pa.Array:
            return Ragged(offsets, _to_arrow(clicks[name]).take(before)).to_arrow()

        table = {name: _to_arrow(targets[name]) for name in ("session_id", "length", "split")}
        table |= {"prefix": prefix("items"), "target": _to_arrow(targets["items"])}
        table |= {"pauses": prefix("pauses")}
        for name in carried:
            table |= {name: prefix(name), f"target_{name}": _to_arrow(targets[name])}
        return pa.table(table)

    is_target = clicks["length"] > 0
    if earlier:
        is_target &= ~find_trained(sessions, earlier)
    if not is_target.any():
        raise InputError(
            f"{sessions.rows:,} {sessions.split} sessions only repeat clicks that are trained on. "
            f"Leave them out of source.{sessions.split}, or score them with "
            "clean.skip_trained=false."
        )
    blocks = clicks.filter(is_target).iter_slices(BLOCK_ITEMS // settings.max_length)
    write_blocks(workspace.path("prefixes", sessions.split), map(samples, blocks))


def _to_arrow(column: pl.Series) -> pa.Array:
    return column.to_arrow().cast(pa.string()) if column.dtype == pl.String else column.to_arrow()
