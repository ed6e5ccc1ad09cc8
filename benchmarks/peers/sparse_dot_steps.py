# mypy: disable-error-code="import-not-found, import-untyped"
"""`sparse_dot_topn`, which has no Jaccard and no tie-breaker. Cosine is its nearest measure."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sparse_dot_topn import sp_matmul_topn

from benchmarks.timing import timed

MARGIN = 1e-4  # it keeps what is above a threshold, and sums in float32


def search(file: str, cases: list[tuple[int, float, str]], threads: int) -> list[dict[str, Any]]:
    """For each (top, threshold, rank_by), the seconds per prefix of the file's blocks."""
    arrays = dict(np.load(file))
    n_items = int(arrays["n_items"])
    sessions = _sets(arrays["session_offsets"], arrays["session_items"], n_items)
    prefixes = _sets(arrays["prefix_offsets"], arrays["prefix_items"], n_items)
    operands = {"overlap": (prefixes, sessions), "jaccard": (_unit(prefixes), _unit(sessions))}

    seconds, neighbors, overlaps = np.zeros((3, len(cases)))
    for start, end in arrays["blocks"]:
        # It cannot bound ids row by row, so a block gets only the history before its first prefix.
        blocks = {
            rank_by: (queries[start:end], history[: arrays["before"][start]].T.tocsr())
            for rank_by, (queries, history) in operands.items()
        }
        for at, (top, threshold, rank_by) in enumerate(cases):
            options = {"threshold": max(threshold - MARGIN, 0), "sort": True, "n_threads": threads}
            took, found = timed(partial(sp_matmul_topn, *blocks[rank_by], top, **options))
            seconds[at] += took
            neighbors[at] += found.nnz
            overlaps[at] += found.data.sum(dtype=np.float64)
    return [
        {"seconds": took / prefixes.shape[0], "work": {"neighbours": count, "shared items": shared}}
        for took, count, shared in zip(seconds, neighbors, overlaps, strict=True)
    ]


def _unit(sets: csr_matrix) -> csr_matrix:
    sizes, scaled = np.diff(sets.indptr), sets.copy()
    scaled.data /= np.sqrt(sizes).repeat(sizes)
    return scaled


def _sets(offsets: np.ndarray, items: np.ndarray, n_items: int) -> csr_matrix:
    shape = (len(offsets) - 1, n_items + 1)
    matrix = csr_matrix((np.ones(len(items), np.float32), items, offsets.astype(np.int32)), shape)
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix
