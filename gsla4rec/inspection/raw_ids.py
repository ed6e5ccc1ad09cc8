"""Turns item and session numbers back into the ids that the log gave them."""

from typing import Any

from duckdb import DuckDBPyConnection

from gsla4rec.pipeline.engine import query

Row = dict[str, Any]

_NUMBERED_IN = {
    "items": ("item_id", "items", "prefix", "target", "nodes", "adjacent"),
    "sessions": ("session_id", "neighbor_ids"),
}


def fetch(connection: DuckDBPyConnection, name: str, **parameters: Any) -> list[Row]:
    """The rows of `sql/inspection/<name>.sql`."""
    result = connection.sql(query(f"inspection/{name}.sql"), params=parameters)
    return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]


def with_raw_ids(connection: DuckDBPyConnection, rows: list[Row], but: str = "") -> list[Row]:
    """`rows` with raw ids in every column of numbers but the one named."""
    rows = [dict(row) for row in rows]
    for table, columns in _NUMBERED_IN.items():
        cells = [(row, name) for row in rows for name in columns if name in row and name != but]
        numbers = {number for row, name in cells for number in _listed(row[name])}
        found = fetch(connection, f"raw_{table}", numbers=list(numbers)) if numbers else []
        raw = {match["number"]: match["raw"] for match in found}
        for row, name in cells:
            ids = [raw[number] for number in _listed(row[name])]
            row[name] = ids if isinstance(row[name], list) else ids[0]
    return rows


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
