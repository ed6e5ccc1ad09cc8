"""Reads and writes the cleaning stages' files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from gsla4rec.artifacts import Part, patterns
from gsla4rec.pipeline.engine import query

# Numbers that lie close to the one before them.
_RISING = {"session_id", "time", "moment", "place", "first_moment", "last_moment", "first_place"}


def select(
    connection: DuckDBPyConnection, name: str, files: Sequence[Part], **parameters: Any
) -> DuckDBPyRelation:
    """Run `sql/cleaning/<name>.sql` over `files`."""
    return connection.sql(
        query(f"cleaning/{name}.sql"), params={"files": patterns(files), **parameters}
    )


def read(part: Part, columns: list[str] | None = None) -> pa.Table:
    with pq.ParquetFile(part.path) as file:
        return file.read(columns, use_threads=False)


def write(table: pa.Table, path: Path, rows_per_group: int | None = None) -> None:
    pq.write_table(
        table.combine_chunks(),  # pages follow chunks, and chunks follow the thread count
        path,
        row_group_size=rows_per_group or max(1, len(table)),
        compression="lz4",
        use_dictionary=["item", "split", "session_length"],
        column_encoding=dict.fromkeys(_RISING & set(table.column_names), "DELTA_BINARY_PACKED"),
        write_statistics=["session_id", "split", "last_moment"],
    )
