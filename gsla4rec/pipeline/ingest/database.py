"""Runs a SELECT over one piece of a log."""

import threading
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from gsla4rec.settings.resources import Resources
from gsla4rec.tables.database import connect

_thread = threading.local()


@dataclass(frozen=True)
class _Stream:
    """Hands DuckDB a table as a plain stream, which it scans without `pyarrow.dataset`."""

    table: pa.Table

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table.__arrow_c_stream__(requested_schema)


def select(sql: str, piece: pa.Table, **parameters: Any) -> pa.Table:
    """The result of `sql`, which reads from `piece`, in the same order."""
    # Connecting takes longer than reading a small file, so each thread keeps its connection.
    if not hasattr(_thread, "connection"):
        _thread.connection = connect(Resources(threads=1))
        # A file that an expression read would be missing from the cache key.
        _thread.connection.execute("SET enable_external_access = false")
    connection = _thread.connection
    connection.register("piece", _Stream(piece))
    try:
        return connection.sql(sql, params=parameters or None).to_arrow_table()
    finally:
        connection.unregister("piece")
