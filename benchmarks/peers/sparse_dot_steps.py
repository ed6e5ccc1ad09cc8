# mypy: disable-error-code="import-not-found, import-untyped"
"""`sparse_dot_topn`, which ranks by shared items: it has no Jaccard and no tie-breaker."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sparse_dot_topn import sp_matmul_topn

from benchmarks.timing import timed

MARGIN = 1e-4  # it keeps what is above a threshold, and sums in float32


def search(file: str, cases: list[tuple[int, float]], threads: int) -> list[dict[str, Any]]:
    """For each (top, threshold), the seconds per prefix of the file's blocks."""
    arrays = dict(np.load(file))
    n_items = int(arrays["n_items"])
    sessions = _sets(arrays["session_offsets"], arrays["session_items"], n_items)
    prefixes = _sets(arrays["prefix_offsets"], arrays["prefix_items"], n_items)
    # A product is then the share of the prefix that a session holds, which Jaccard cannot exceed.
    sizes = np.diff(prefixes.indptr)
    prefixes.data /= sizes.repeat(sizes)

    seconds, neighbors, overlaps = np.zeros((3, len(cases)))
    for start, end in arrays["blocks"]:
        # It cannot bound ids row by row, so a block gets only the history before its first prefix.
        block, earlier = prefixes[start:end], sessions[: arrays["before"][start]].T.tocsr()
        for at, (top, threshold) in enumerate(cases):
            product = partial(
                sp_matmul_topn, block, earlier, top, max(threshold - MARGIN, 0), n_threads=threads
            )
            took, found = timed(product)
            seconds[at] += took
            neighbors[at] += found.nnz
            overlaps[at] += np.rint(found.sum(axis=1).A1 * sizes[start:end]).sum()
    return [
        {"seconds": took / len(sizes), "work": {"neighbours": count, "shared items": shared}}
        for took, count, shared in zip(seconds, neighbors, overlaps, strict=True)
    ]


def _sets(offsets: np.ndarray, items: np.ndarray, n_items: int) -> csr_matrix:
    shape = (len(offsets) - 1, n_items + 1)
    matrix = csr_matrix((np.ones(len(items), np.float32), items, offsets.astype(np.int32)), shape)
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix
