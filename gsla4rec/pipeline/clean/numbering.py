"""Numbers the items, and the sessions in time order across all buckets."""

import math
from collections.abc import Sequence

import polars as pl

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.buckets import Partition
from gsla4rec.pipeline.buckets.shuffle import read, read_partition, scan, write, write_partitions
from gsla4rec.pipeline.clean.ordering import to_sessions
from gsla4rec.pipeline.clean.queries import select
from gsla4rec.pipeline.clean.rules import Bucket
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.tables.artifacts import SPLITS, Part

MOST_ITEMS = 20_000_000
BATCH_SESSIONS = 1_000_000
TIME_ORDER = ("split_time", "first_row")


def look_up(table: Part, items: pl.DataFrame) -> pl.DataFrame:
    """The row of `table` for each of a bucket's items, which may be few of the whole log's."""
    own = scan(table).join(items.lazy(), on="item", how="semi").collect()
    return items.join(own, on="item", how="left", maintain_order="left")


def add_counts(workspace: Workspace, counts: Sequence[Part], table: str) -> None:
    """Sum the buckets' counts of items into `table`, with the query of that name."""
    with select(workspace, table, counts, limit=MOST_ITEMS + 1) as totals:
        items = totals.pl()
    if len(items) > MOST_ITEMS:
        raise InputError(
            f"The log has at least {len(items):,} distinct items, and the limit is "
            f"{MOST_ITEMS:,}. Check that --item names the item's id and not the event's, or "
            "narrow the log with --where."
        )
    write(workspace.path(table), items)


def plan_files(workspace: Workspace, sort_keys: Sequence[Part], samples_per_file: int) -> None:
    """Write each file's first session. A session's file goes by the samples before it."""
    is_first = pl.struct("split", "file").is_first_distinct()
    firsts, sessions = [], 0
    for split in SPLITS:
        samples = 0
        with select(workspace, "session_order", sort_keys, split=split) as in_order:
            for batch in map(pl.DataFrame, in_order.to_arrow_reader(BATCH_SESSIONS)):
                before = samples + pl.col("samples").cum_sum() - pl.col("samples")
                batch = batch.with_columns(split=pl.lit(split), file=before // samples_per_file)
                firsts.append(batch.with_row_index("session_id", sessions).filter(is_first))
                sessions, samples = sessions + len(batch), samples + int(batch["samples"].sum())
    write(workspace.path("files"), pl.concat(firsts).filter(is_first))


def encode_sessions(
    workspace: Workspace,
    bucket: Bucket,
    kept: Sequence[Part],
    sort_keys: Sequence[Part],
    items: Part,
    files: Part,
    files_per_task: int,
) -> None:
    """Make a bucket's kept clicks lists of item numbers, and shuffle them to their files' tasks."""
    clicks = read(bucket["clicks"])[read(*kept)["click_index"].sort()]
    item_ids = look_up(items, read(bucket["item_names"]))["item_id"]
    lists = to_sessions(
        clicks.with_columns(item=item_ids[clicks["item"]]),
        pl.exclude("session", "item", "time", "row"),
    )
    key = pl.struct(pl.col("split").cast(pl.Enum(SPLITS)).to_physical(), *TIME_ORDER)
    firsts = scan(files).select(key).collect().to_series()
    file = pl.lit(firsts).search_sorted(key, side="right") - 1
    keys = read(*sort_keys).sort("session").select("split", *TIME_ORDER, file=file)
    sessions = lists.with_columns(*read(bucket["session_names"])[lists["session"]], *keys)
    tasks = math.ceil(files.rows / files_per_task)
    write_partitions(workspace, sessions, pl.col("file") // files_per_task, tasks)


def write_sessions(workspace: Workspace, partition: Partition, files: Part) -> None:
    """Sort a partition's sessions, number them, and write its files of `sessions`."""
    first_ids = read(files)["session_id"]
    sessions = read_partition(partition).sort("file", *TIME_ORDER).drop(TIME_ORDER)
    for (file, split), rows in sessions.group_by("file", "split", maintain_order=True):
        ids = pl.int_range(pl.len(), dtype=pl.Int32).alias("session_id") + first_ids[file]
        rows = rows.select(ids, "session", "split", pl.exclude("session", "split", "file"))
        write(workspace.path("sessions", split), rows)
