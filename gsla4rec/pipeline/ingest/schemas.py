"""The `events` and `rejects` tables, which have the same types for every source."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gsla4rec.pipeline.runner.store import Workspace

TIME = pa.timestamp("ns", "UTC")
ORDER = pa.decimal128(38, 18)  # exact for any 64-bit integer, and so for nanoseconds

EVENTS = pa.schema(
    {"session": pa.string(), "item": pa.string(), "time": TIME, "order": ORDER, "row": pa.int64()}
)
REJECTS = pa.schema(
    {"file": pa.string(), "line": pa.int64()}
    | dict.fromkeys(["reason", "session", "item", "time", "order", "text"], pa.string())
)


def write_events(events: pa.Table, path: Path) -> None:
    file = pa.BufferOutputStream()  # spares a small file its dozens of small writes
    pq.write_table(
        events.combine_chunks(),
        file,
        row_group_size=1 << 17,
        compression={"session": "lz4", "order": "lz4"},
        use_dictionary=[name for name in events.column_names if name not in ("time", "row")],
        dictionary_pagesize_limit=1 << 23,
        write_statistics=["time"],
        column_encoding=dict.fromkeys(["time", "row"], "DELTA_BINARY_PACKED"),
        store_schema=False,
    )
    path.write_bytes(file.getvalue())


def write_no_rejects(workspace: Workspace) -> None:
    """An empty part, so that `rejects` can be queried when there are none."""
    pq.write_table(REJECTS.empty_table(), workspace.path("rejects"))
