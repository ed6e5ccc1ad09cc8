"""A split has one colour on every chart."""

from collections.abc import Callable, Sequence
from typing import Any

from gsla4rec.analysis.inspection.queries import Row
from gsla4rec.analysis.reporting.charts import BLUE, GREEN, ORANGE, Series

COLORS = {"train": BLUE, "valid": GREEN, "test": ORANGE, "dropped": "#cdd3dc"}


def by_split(
    rows: Sequence[Row],
    x: Callable[[Row], Any],
    y: Callable[[Row], float] = lambda row: 100 * row["share"],
    note: Callable[[Row], str] | None = None,
) -> list[Series]:
    return [
        Series(
            split,
            [x(row) for row in own],
            [y(row) for row in own],
            notes=[note(row) for row in own] if note else None,
            color=color,
        )
        for split, color in COLORS.items()
        if (own := [row for row in rows if row["split"] == split])
    ]
