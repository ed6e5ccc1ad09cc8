"""Exact top-N neighbour search.

Walking postings needs the smaller index, but its cost for a prefix grows with the log. So in a
large log the short sessions are searched by pairs of items, and only the long ones, whose pairs are
too many to store, are walked. The result is the same wherever that line is.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.jit import uncounted_kernel
from gsla4rec.neighbors.search.levels import Found, as_found, room_for
from gsla4rec.neighbors.search.pairs import LARGEST_SIZE, keyed_pairs, search_by_pairs
from gsla4rec.neighbors.search.walk import keyed_postings, search_by_walking
from gsla4rec.neighbors.shelf import Arrays
from gsla4rec.settings.samples import Neighbors
from gsla4rec.tables.ragged import Ragged

WORTHWHILE_WALK = 700  # postings for the mean click, from which pairs repay their index
MOST_ENTRIES = 3  # of 8 bytes, for each distinct item of a session


def search_neighbors(
    history: History, prefixes: Ragged, before: np.ndarray, settings: Neighbors
) -> Found:
    """The neighbours of each prefix among the sessions with an id below its `before`."""
    if not (paired := _largest_paired(history)):
        return search_by_walking(history, prefixes, before, settings)
    by_overlap = settings.rank_by == "overlap"
    each = replace(settings, threshold=0.0) if by_overlap else settings
    short = search_by_pairs(history, prefixes, before, each, paired)
    ids, rest = _longer_sessions(history, paired)
    long = search_by_walking(rest, prefixes, np.searchsorted(ids, before), each)
    offsets, columns = room_for(len(before), settings.top)
    _merge(short, long, ids, settings.top, settings.threshold, by_overlap, offsets, columns)
    return as_found(offsets, columns)


def build_search_index(history: History, settings: Neighbors) -> None:
    """Shelve all that `search_neighbors` will read."""
    if paired := _largest_paired(history):
        keyed_pairs(history, settings, paired)
        history = _longer_sessions(history, paired)[1]
    keyed_postings(history, settings)


def _largest_paired(history: History) -> int:
    """Sessions with up to this many distinct items are searched by pairs."""

    def choose() -> Iterator[Arrays]:
        frequencies, sizes = history.frequencies, np.arange(LARGEST_SIZE + 1)
        sessions = np.bincount(history.sizes, minlength=len(sizes))[: len(sizes)]
        entries = 1 + np.cumsum(sessions * sizes * (sizes - 1) / 2) / frequencies.sum()
        is_worthwhile = np.average(frequencies, weights=frequencies) >= WORTHWHILE_WALK
        yield {"size": sizes[entries <= MOST_ENTRIES][-1:] * is_worthwhile}

    return int(history.shelf.group("paired", choose)["size"][0])


def _longer_sessions(history: History, size: int) -> tuple[np.ndarray, History]:
    """The ids of the sessions with over `size` distinct items, and those alone as a history."""

    def select() -> Iterator[Arrays]:
        ids = np.flatnonzero(history.sizes > size)
        clicks = history.clicks.take(ids)
        yield {"ids": ids, "offsets": clicks.offsets, "items": clicks.values}

    arrays = history.shelf.group("long", select)
    clicks = Ragged(arrays["offsets"], arrays["items"])
    return arrays["ids"], history.part("among_long", clicks)


@uncounted_kernel
def _merge(
    short: Found,
    long: Found,
    long_ids: np.ndarray,
    top: int,
    threshold: float,
    by_overlap: bool,
    offsets: np.ndarray,
    columns: tuple[np.ndarray, ...],
) -> None:
    ids, overlaps, jaccards = columns
    found = 0
    for row in range(len(offsets) - 1):
        mine, my_end = short.jaccard.offsets[row], short.jaccard.offsets[row + 1]
        theirs, their_end = long.jaccard.offsets[row], long.jaccard.offsets[row + 1]
        for _ in range(min(top, my_end - mine + their_end - theirs)):
            takes_long = mine == my_end
            if mine < my_end and theirs < their_end:
                lead = long.jaccard.values[theirs] - short.jaccard.values[mine]
                if by_overlap:
                    lead = long.overlap.values[theirs] - short.overlap.values[mine]
                later = long_ids[long.neighbor_ids.values[theirs]] > short.neighbor_ids.values[mine]
                takes_long = lead > 0 or (lead == 0 and later)
            source, at = (long, theirs) if takes_long else (short, mine)
            session = source.neighbor_ids.values[at]
            ids[found] = long_ids[session] if takes_long else session
            overlaps[found], jaccards[found] = source.overlap.values[at], source.jaccard.values[at]
            found += jaccards[found] >= threshold
            mine, theirs = mine + (not takes_long), theirs + takes_long
        offsets[row + 1] = found
