"""One sample for every click but a session's first."""

import polars as pl
import pyarrow as pa

from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.pipeline.samples.writing import write_blocks
from gsla4rec.settings.samples import Prefixes
from gsla4rec.tables.artifacts import Part
from gsla4rec.tables.ragged import Ragged, offsets_of

BLOCK_ITEMS = 2**23  # the most that one block of prefixes holds


def write_prefixes(workspace: Workspace, sessions: Part, settings: Prefixes) -> None:
    columns = ["session_id", "items", "times"]
    clicks = _clicks(pl.read_parquet(sessions.path, columns=columns, glob=False))
    targets = clicks.filter(pl.col("length") > 0).with_columns(split=pl.lit(sessions.split))
    blocks = targets.iter_slices(BLOCK_ITEMS // settings.max_length)
    write_blocks(
        workspace.path("prefixes", sessions.split),
        (_samples(clicks, block, settings.max_length) for block in blocks),
    )


def _clicks(sessions: pl.DataFrame) -> pl.DataFrame:
    """One row per click. `length` counts the clicks before it in its session."""
    n_clicks = pl.col("items").list.len()
    times = sessions["times"].explode(keep_nulls=False)
    return (
        sessions.select("session_id", item="items", length=pl.int_ranges(n_clicks, dtype=pl.Int32))
        .explode("item", "length")
        .with_row_index("at")
        .with_columns(time=times if len(times) else pl.lit(None, times.dtype))
        .with_columns(pause=pl.col("time").diff().dt.total_microseconds() / 1e6)
        .with_columns(pause=pl.when(pl.col("length") > 0).then("pause").cast(pl.Float32))
    )


def _samples(clicks: pl.DataFrame, targets: pl.DataFrame, max_length: int) -> pa.Table:
    kept = targets["length"].clip(upper_bound=max_length)
    places = pl.int_ranges(targets["at"] - kept, targets["at"], eager=True).explode()
    offsets = offsets_of(kept.to_numpy())
    return pa.table(
        {
            "session_id": targets["session_id"].to_arrow(),
            "length": targets["length"].to_arrow(),
            "split": targets["split"].to_arrow().cast(pa.string()),
            "prefix": Ragged(offsets, clicks["item"].gather(places).to_numpy()).to_arrow(),
            "target": targets["item"].to_arrow(),
            "pauses": Ragged(offsets, clicks["pause"].gather(places).to_arrow()).to_arrow(),
        }
    )
