"""Runs a SELECT over one batch of a log."""

import threading
from typing import Any

import pyarrow as pa

from gsla4rec.settings.resources import Resources
from gsla4rec.tables.database import connect

_thread = threading.local()


def select(sql: str, batch: pa.Table, **parameters: Any) -> pa.Table:
    """The result of `sql`, which reads from `batch`, in the same order."""
    # Connecting takes longer than reading a small file, so each thread keeps its connection.
    if not hasattr(_thread, "connection"):
        _thread.connection = connect(Resources(threads=1))
        # A file that an expression read would be missing from the cache key.
        _thread.connection.execute("SET enable_external_access = false")
    connection = _thread.connection
    connection.register("batch", batch.__arrow_c_stream__())  # a table would import pyarrow.dataset
    try:
        return connection.sql(sql, params=parameters or None).to_arrow_table()
    finally:
        connection.unregister("batch")
