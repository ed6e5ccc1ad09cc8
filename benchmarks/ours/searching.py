"""The neighbour kernel alone."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from benchmarks.timing import mean_seconds
from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.search import search_neighbors
from gsla4rec.settings.samples import Neighbors
from gsla4rec.tables.ragged import Ragged

Block = tuple[Ragged, np.ndarray]  # prefixes, and the `before` of each


def search(file: str, cases: list[tuple[int, float, Any]], threads: int) -> list[dict[str, Any]]:
    """For each (top, threshold, rank_by), the seconds per prefix of the file's blocks."""
    arrays = dict(np.load(file))
    sessions = Ragged(arrays["session_offsets"], arrays["session_items"])
    history = History(sessions, int(arrays["n_items"]))
    offsets, items, before = arrays["prefix_offsets"], arrays["prefix_items"], arrays["before"]
    blocks = [
        (Ragged(offsets[a : b + 1] - offsets[a], items[offsets[a] : offsets[b]]), before[a:b])
        for a, b in arrays["blocks"]
    ]

    with ThreadPoolExecutor(threads) as pool:

        def search_all(settings: Neighbors) -> None:
            search = partial(search_neighbors, history, settings=settings)
            for _ in pool.map(search, *zip(*blocks, strict=True)):
                pass

        for case in cases:  # loads the kernels, and builds the indexes
            search_neighbors(history, *blocks[0], Neighbors(*case))
        seconds = [mean_seconds(partial(search_all, Neighbors(*case))) for case in cases]
    return [
        {"seconds": took / len(before), "work": _peers_answer(history, blocks, top, rank_by)}
        for took, (top, _, rank_by) in zip(seconds, cases, strict=True)
    ]


def _peers_answer(history: History, blocks: list[Block], top: int, rank_by: Any) -> dict[str, int]:
    """What the kernel finds, with no threshold, among the sessions that the peer searches."""
    neighbors = shared = 0
    for prefixes, before in blocks:
        at_start = np.full_like(before, before[0])
        found = search_neighbors(history, prefixes, at_start, Neighbors(top, 0, rank_by)).overlap
        neighbors, shared = neighbors + len(found.values), shared + int(found.values.sum())
    return {"neighbours": neighbors} | ({"shared items": shared} if rank_by == "overlap" else {})
