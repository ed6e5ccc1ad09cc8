"""Runs the project's own queries over a prepared folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.database import query

Row = dict[str, Any]


@contextmanager
def open_tables(artifacts: Artifacts) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection to the tables. If reading fails on a damaged file, the error names it."""
    try:
        with artifacts.connect() as connection:
            yield connection
    except duckdb.Error, OSError:
        for table in artifacts.tables:
            for part in artifacts.parts(table):
                part.verify()
        raise


def fetch(connection: duckdb.DuckDBPyConnection, name: str, **parameters: Any) -> list[Row]:
    """The rows of `sql/<name>.sql`."""
    result = connection.sql(query(f"{name}.sql"), params=parameters)
    return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]
