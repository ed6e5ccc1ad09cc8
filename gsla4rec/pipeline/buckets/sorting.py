"""Sorts rows that are mostly in order already, as a log's are."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def stable_order(first: np.ndarray, *then: pa.Array) -> np.ndarray:
    """The indices that sort by `first` and `then`, which have no nulls. Ties keep their order."""
    order = np.argsort(first, kind="stable")
    if not then or len(order) < 2:
        return order
    first, second = first[order], then[0].take(order)
    is_tied = first[1:] == first[:-1]
    unsettled = is_tied & ~pc.less(second[:-1], second[1:]).to_numpy(zero_copy_only=False)
    if not unsettled.any():
        return order
    # A sort on several keys is slow, so it is kept to the runs of ties that need it.
    runs = np.cumsum(np.append(False, ~is_tied), dtype=np.int32)
    at = np.flatnonzero(np.isin(runs, runs[1:][unsettled], kind="table"))
    rows = order[at]
    keys = {"run": runs[at]} | {str(rank): key.take(rows) for rank, key in enumerate(then)}
    order[at] = rows[pc.sort_indices(pa.record_batch(keys), [(key, "ascending") for key in keys])]
    return order
