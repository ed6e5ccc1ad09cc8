"""Expands list columns into one row for each element."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.columns import is_list
from gsla4rec.pipeline.ingest.database import select
from gsla4rec.pipeline.ingest.formats.log import Rows
from gsla4rec.pipeline.ingest.ids import to_text
from gsla4rec.tables.database import query

type Padding = Sequence[str | int] | None  # see `Source.padding`

_USUAL_PADDING = ("0", "-1", "<pad>", "<PAD>", "[PAD]", "PAD")
_SPMF_MARKS = ("-1", "-2")  # they end each itemset, and each sequence


def expand(rows: Rows, names: list[str], padding: Padding) -> tuple[Rows, dict[str, int]]:
    """The lists walked side by side, and the counts of empty lists and of padding."""
    lists = {name: as_lists(rows.table[name]).combine_chunks() for name in names}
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
    padded = is_padding(lists[names[0]], padding)
    dropped = {"empty_list": int((lengths[0] == 0).sum()), "padding": int(padded.sum())}
    return Rows(pa.table(columns), rows.lines[parents], rows.malformed).filter(~padded), dropped


def as_lists(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A list column as it is, and text such as `1 2 3` split into elements."""
    if is_list(column.type):
        return column
    return select(query("ingest/text_lists.sql"), pa.table({"text": column}))["elements"]


def is_padding(lists: pa.Array, padding: Padding) -> np.ndarray:
    """For each element of the lists, whether it is no item."""
    elements = pc.list_flatten(lists)
    if pa.types.is_nested(elements.type) or not len(elements):
        return np.zeros(len(elements), bool)
    text = to_text(elements)
    if padding is None:
        padding = _find_padding(text, pc.list_value_length(lists).fill_null(0).to_numpy())
    marks = pa.array(map(str, padding), pa.string())
    return pc.is_in(text, marks).to_numpy(zero_copy_only=False)


def _find_padding(text: pa.Array, lengths: np.ndarray) -> Sequence[str]:
    """SPMF's marks are certain. 0 may be an item, so lists that seem padded are an error."""
    ends = np.cumsum(lengths)[lengths > 1]

    def share_with(pair: Sequence[str], starts: np.ndarray) -> float:
        first, second = (pc.equal(text.take(starts + at), pair[at]) for at in (0, 1))
        return pc.and_(first, second).true_count / max(len(starts), 1)

    if share_with(_SPMF_MARKS, ends - 2) > 0.5:
        return _SPMF_MARKS
    if len(ends) > 1 and np.ptp(lengths) == 0:
        for mark in _USUAL_PADDING:
            if max(share_with([mark] * 2, at) for at in (ends - lengths, ends - 2)) > 0.05:
                raise InputError(
                    f"Its lists all have one length, and seem padded with {mark}. Drop that with "
                    f"--set 'source.padding=\"{mark}\"', or keep it with --set 'source.padding=[]'."
                )
    return ()
