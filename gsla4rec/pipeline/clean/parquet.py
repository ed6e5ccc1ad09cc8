"""Reads and writes the cleaning stages' files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from gsla4rec.tables.artifacts import Part, patterns
from gsla4rec.tables.database import query

# Numbers that are small, or lie close to the one before them.
_PACKED = {"session_id", "time", "moment", "place", "code", "length"}


def select(
    connection: DuckDBPyConnection, name: str, files: Sequence[Part], **parameters: Any
) -> DuckDBPyRelation:
    """Run `sql/cleaning/<name>.sql` over `files`."""
    return connection.sql(
        query(f"clean/{name}.sql"), params={"files": patterns(files), **parameters}
    )


def read(part: Part, columns: list[str] | None = None) -> dict[str, pa.Array]:
    """The columns of a file that `write` wrote, each as one array."""
    with part.parquet() as file:
        table = file.read(columns, use_threads=False)
    return {
        name: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }


def write(table: pa.Table, path: Path) -> None:
    pq.write_table(
        table.combine_chunks(),  # pages follow chunks, and chunks follow the thread count
        path,
        row_group_size=max(1, len(table)),
        compression="lz4",
        use_dictionary=["split"],
        column_encoding=dict.fromkeys(_PACKED & set(table.column_names), "DELTA_BINARY_PACKED"),
        write_statistics=["session_id", "split"],
    )
