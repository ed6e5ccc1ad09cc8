"""What reading a batch found. The notes of batches add up to a task's, a file's and a log's."""

from collections import Counter
from collections.abc import Iterable
from functools import reduce
from typing import Any

# columns, kept_columns  each role's column or expression, and the further columns stored
# session_user           the user beside a session column, if it is open whether ids are per user
# warning                about the choice of columns, or None
# read, kept, rejected   counts of rows
# dropped                the count for each reason
# first_reject           a row of `rejects`, or None
# day_order              see `times.Times`
# months, time_steps     see `times.count_months` and `times.time_steps`
# resolution             see `times.count_resolution`
# divided                batches in which // divided a text column, by COLUMN::TYPE
# float_ids              for `session` and `item`, whether the first ids are written like 7.0
type Notes = dict[str, Any]


def add_notes(notes: Iterable[Notes]) -> Notes:
    """Counts are summed, and of examples the first is kept."""
    return reduce(lambda a, b: {key: _add(a[key], b[key], key) for key in a}, notes)


def _add(first: Any, second: Any, key: str) -> Any:
    if key in ("dropped", "months", "time_steps", "resolution", "divided"):
        return Counter(first) + Counter(second)
    if key == "day_order":
        return second | first
    return first + second if isinstance(first, int) else first or second
