"""One table's columns, their statistics, and its first rows."""

from typing import Any

from gsla4rec.analysis.inspection.queries import json_rows, open_tables, with_raw_ids
from gsla4rec.settings.catalog import table_specs
from gsla4rec.tables.artifacts import Artifacts

_OWN_NUMBER = {"items": "item_id", "sessions": "session_id"}  # shown beside the raw id already


def describe_table(artifacts: Artifacts, name: str, rows: int = 10) -> dict[str, Any]:
    """The statistics of a list column are those of its lengths."""
    count = sum(part.rows for part in artifacts.parts(name))
    spec = table_specs().get(name)
    with open_tables(artifacts) as connection:
        table = connection.view(name)
        types = dict(zip(table.columns, map(str, table.types), strict=True))
        figures = (_statistics(at, kind) for at, kind in enumerate(types.values(), 1))
        [statistics] = json_rows(table.aggregate(", ".join(figures)))
        first = list(json_rows(table.limit(rows)))
        first = with_raw_ids(connection, first, but=_OWN_NUMBER.get(name, ""))
    descriptions = spec.columns if spec else {}
    return {
        "table": name,
        "grain": spec and spec.grain,
        "rows": count,
        "columns": [
            {"name": column, "type": kind, "description": descriptions.get(column)} | own
            for (column, kind), own in zip(types.items(), statistics.values(), strict=True)
        ],
        "first_rows": first,
    }


def _statistics(position: int, kind: str) -> str:
    """SQL that refers to the column by its position, since its name may be any text."""
    value = f"len(#{position})" if kind.endswith("[]") else f"#{position}"
    has_mean = kind.endswith("[]") or not kind.startswith(("VARCHAR", "TIME"))
    mean = f"avg({value})" if has_mean else "NULL"
    nulls = f"count(*) - count({value})"
    return f"{{nulls: {nulls}, min: min({value}), mean: {mean}, max: max({value})}}"
