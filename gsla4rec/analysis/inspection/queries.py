"""Runs queries over a prepared folder, and gives their rows as Python values."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

lazy import duckdb

from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.database import query

type Row = dict[str, Any]

_ID_COLUMNS = {
    "item": ("item_id", "items", "prefix", "target", "nodes", "adjacent"),
    "session": ("session_id", "neighbor_id", "neighbor_ids"),
}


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


def stream_rows(result: duckdb.DuckDBPyRelation) -> Iterator[tuple[Any, ...]]:
    for batch in result.to_arrow_reader(10_000):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def json_rows(result: duckdb.DuckDBPyRelation) -> Iterator[Row]:
    """NaN and infinity, which JSON lacks, become null."""
    documents = result.query("gsla4rec_row", "SELECT to_json(gsla4rec_row) FROM gsla4rec_row")
    assert documents is not None  # as for any SELECT
    return (json.loads(text, parse_constant=lambda _: None) for (text,) in stream_rows(documents))


def with_raw_ids(
    connection: duckdb.DuckDBPyConnection, rows: list[Row], but: str = ""
) -> list[Row]:
    """`rows`, changed to have the log's own ids in each column of ids but the one named."""
    for kind, columns in _ID_COLUMNS.items():
        names = [name for name in columns if name != but]
        cells = [(row, name) for row in rows for name in names if row.get(name) is not None]
        ids = {number for row, name in cells for number in _listed(row[name])}
        lookup = f"SELECT {kind}_id, {kind} FROM {kind}s WHERE {kind}_id IN (SELECT unnest(?))"
        raw = dict(connection.sql(lookup, params=[[*ids]]).fetchall()) if ids else {}
        for row, name in cells:
            texts = [raw[number] for number in _listed(row[name])]
            row[name] = texts if isinstance(row[name], list) else texts[0]
    return rows


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
