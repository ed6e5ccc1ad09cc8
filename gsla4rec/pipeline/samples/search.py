"""Exact top-N neighbour search.

Among sessions that share equally many items with a prefix, the order is fixed whatever the
prefix: smaller first, then later. Each session gets a key that sorts that way, and postings are
sorted by key. Level o holds the N lowest keys among the sessions that share at least o items;
any other session with o shared items is beaten by all N of them. So adding an item to the prefix
is one walk along its postings, and the top N is a merge of a few sorted lists.
"""

from typing import NamedTuple

import numpy as np

from gsla4rec.pipeline.samples.history import History
from gsla4rec.pipeline.samples.jit import inlined, kernel
from gsla4rec.ragged import Ragged
from gsla4rec.settings.samples import Neighbors

ID_BITS = 2**31 - 1  # a key is (size << 32) | (ID_BITS − session_id)
NO_KEY = 2**62


class Found(NamedTuple):
    """Per prefix, best first."""

    neighbor_ids: Ragged
    overlap: Ragged
    jaccard: Ragged


def search_neighbors(
    history: History, prefixes: Ragged, before: np.ndarray, settings: Neighbors
) -> Found:
    """The neighbours of each prefix among the sessions with an id below its `before`."""
    by_overlap = settings.rank_by == "overlap"
    offsets, *columns = _search(
        history.index(_keyed_by_recency if by_overlap else _keyed_by_size),
        history.sizes,
        prefixes,
        before.astype(np.int64),
        settings.top,
        settings.threshold,
        by_overlap,
        int(prefixes.lengths.max(initial=0)),
    )
    return Found(*(Ragged(offsets, column[: offsets[-1]]) for column in columns))


def _keyed_by_size(history: History) -> Ragged:
    return _keyed_postings(history, history.sizes.astype(np.int64))


def _keyed_by_recency(history: History) -> Ragged:
    return _keyed_postings(history, np.zeros(len(history.sizes), np.int64))


def _keyed_postings(history: History, sizes: np.ndarray) -> Ragged:
    keys = sizes << 32 | ID_BITS - np.arange(len(sizes))
    postings, _ = history.postings(~np.sort(keys) & ID_BITS)
    return Ragged(postings.offsets, keys[postings.values])


@kernel
def _search(
    postings: Ragged,
    sizes: np.ndarray,
    prefixes: Ragged,
    before: np.ndarray,
    top: int,
    threshold: float,
    by_overlap: bool,
    longest: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    offsets = np.zeros(len(before) + 1, np.int64)
    ids = np.empty(len(before) * top, np.int32)
    overlaps = np.empty(len(before) * top, np.int32)
    jaccards = np.empty(len(before) * top, np.float64)

    # A session shares `tally − base` items. Raising the base clears every tally at once.
    tally, base = np.zeros(len(sizes), np.uint16), 0
    levels, filled = np.empty((longest + 2, top + 1), np.int64), np.zeros(longest + 2, np.int64)
    risen, n_risen = np.empty_like(levels), np.zeros_like(filled)
    heads, scores = np.zeros_like(filled), np.zeros(longest + 2)
    held, size, depth = np.empty(longest, np.int32), 0, 0
    found = 0

    for row in range(len(before)):
        start, end = prefixes.offsets[row], prefixes.offsets[row + 1]
        if row and before[row] == before[row - 1] and _extends_previous(prefixes, row):
            start = end - 1
        else:
            base += size
            if base + longest >= 2**16:
                tally[:], base = 0, 0
            filled[: depth + 1] = 0
            size = depth = 0

        for at in range(start, end):
            item = prefixes.values[at]
            if _holds(held, size, item):
                continue
            held[size] = item
            size += 1
            for posting in range(postings.offsets[item], postings.offsets[item + 1]):
                key = postings.values[posting]
                session = ~key & ID_BITS
                if session < before[row]:
                    level = max(tally[session] - base, 0) + 1
                    tally[session] = base + level
                    risen[level, n_risen[level]] = key
                    n_risen[level] += n_risen[level] < top
            depth += n_risen[depth + 1] > 0
            for level in range(1, depth + 1):
                filled[level] = _merge(levels, filled[level], risen, n_risen[level], level, top)
                n_risen[level] = 0

        for level in range(1, depth + 1):
            heads[level] = -1
        stale_from, stale_to = 1, depth + 1
        for _ in range(top):
            for level in range(stale_from, stale_to):
                head, scores[level] = heads[level] + 1, 0.0
                while head < filled[level]:
                    key = levels[level, head]
                    if tally[~key & ID_BITS] == base + level:  # else it has risen since
                        scores[level] = (
                            level if by_overlap else level / (size + (key >> 32) - level)
                        )
                        break
                    head += 1
                heads[level] = head
            best, best_score, session = 0, 0.0, ID_BITS
            for level in range(1, depth + 1):
                if scores[level] >= best_score:
                    rival = ~levels[level, heads[level]] & ID_BITS
                    if scores[level] > best_score or (best and rival > session):
                        best, best_score, session = level, scores[level], rival
            if not best:
                break
            jaccard = best / (size + sizes[session] - best) if by_overlap else best_score
            if jaccard >= threshold:
                ids[found], overlaps[found], jaccards[found] = session, best, jaccard
                found += 1
            elif not by_overlap:
                break
            stale_from, stale_to = best, best + 1
        offsets[row + 1] = found
    return offsets, ids, overlaps, jaccards


@inlined
def _extends_previous(prefixes: Ragged, row: int) -> bool:
    previous, start = prefixes.offsets[row - 1], prefixes.offsets[row]
    same = prefixes.offsets[row + 1] - start == start - previous + 1
    for at in range(start - previous if same else 0):
        same &= prefixes.values[previous + at] == prefixes.values[start + at]
    return same


@inlined
def _holds(items: np.ndarray, count: int, item: int) -> bool:
    found = False
    for at in range(count):
        found |= items[at] == item
    return found


@inlined
def _merge(
    levels: np.ndarray, n_old: int, risen: np.ndarray, n_new: int, level: int, top: int
) -> int:
    """Merge a level's newly risen keys into it, from the back, and keep the lowest `top`."""
    total = n_old + n_new
    while n_new:
        old = levels[level, n_old - 1] if n_old else -1
        new = risen[level, n_new - 1]
        levels[level, min(n_old + n_new - 1, top)] = max(old, new)
        n_old -= old > new
        n_new -= old < new
    return min(total, top)
