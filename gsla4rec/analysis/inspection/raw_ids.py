"""Turns item and session numbers back into the ids that the log gave them."""

from typing import Any

from duckdb import DuckDBPyConnection

from gsla4rec.analysis.inspection.queries import Row, fetch

_NUMBERED_IN = {
    "items": ("item_id", "items", "prefix", "target", "nodes", "adjacent"),
    "sessions": ("session_id", "neighbor_id", "neighbor_ids"),
}


def with_raw_ids(connection: DuckDBPyConnection, rows: list[Row], but: str = "") -> list[Row]:
    """`rows` with raw ids in every column of numbers but the one named."""
    rows = [dict(row) for row in rows]
    for table, columns in _NUMBERED_IN.items():
        names = [name for name in columns if name != but]
        cells = [(row, name) for row in rows for name in names if row.get(name) is not None]
        numbers = {number for row, name in cells for number in _listed(row[name])}
        found = fetch(connection, f"inspection/raw_{table}", numbers=[*numbers]) if numbers else []
        raw = {match["number"]: match["raw"] for match in found}
        for row, name in cells:
            ids = [raw[number] for number in _listed(row[name])]
            row[name] = ids if isinstance(row[name], list) else ids[0]
    return rows


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
