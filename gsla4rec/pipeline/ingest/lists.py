"""Expands list columns into one row for each element."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.columns import is_list
from gsla4rec.pipeline.ingest.database import select
from gsla4rec.pipeline.ingest.formats.log import Rows
from gsla4rec.tables.database import query


def expand(rows: Rows, names: list[str]) -> Rows:
    """The lists are walked side by side. A row whose lists are empty yields nothing."""
    lists = {name: _as_lists(rows.table[name]) for name in names}
    lengths = [pc.list_value_length(column).fill_null(0).to_numpy() for column in lists.values()]
    for name, other in zip(names, lengths, strict=True):
        if len(uneven := np.flatnonzero(other != lengths[0])):
            raise InputError(
                f"In row {rows.lines[uneven[0]]:,}, the lists '{names[0]}' and '{name}' differ in "
                "length. They need one element for each click."
            )
    parents = np.repeat(np.arange(len(rows.table)), lengths[0])
    columns = {
        name: pc.list_flatten(lists[name]) if name in lists else rows.table[name].take(parents)
        for name in rows.table.column_names
    }
    return Rows(pa.table(columns), rows.lines[parents], rows.malformed)


def _as_lists(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A list column as it is, and text such as `1 2 3` split into elements."""
    if is_list(column.type):
        return column
    return select(query("ingest/text_lists.sql"), pa.table({"text": column}))["elements"]
