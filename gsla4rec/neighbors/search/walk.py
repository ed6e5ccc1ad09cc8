"""Search by postings sorted by key: adding an item to the prefix is one walk along its postings.

A hot item has too many postings to walk, so it also has a bitmap of its sessions. A session that
shares only hot items is not tallied until it enters a level: the bitmaps give its overlap.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.jit import inlined, prefetch, uncounted_kernel
from gsla4rec.neighbors.search.levels import (
    ID_BITS,
    Found,
    Levels,
    cleared,
    count_levels,
    extends_previous,
    insert,
    is_repeat,
    key_of,
    merge,
    rank,
    run_search,
    seek,
)
from gsla4rec.neighbors.shelf import Arrays
from gsla4rec.settings.samples import Neighbors
from gsla4rec.tables.ragged import Ragged, offsets_of

# Up to any of these many postings, a walk is quicker than a bitmap.
WALKED = 800
WALKED_PER_SESSION = 1 / 1024
WALKED_PER_NEIGHBOR = 30
FREE_WORDS = 2**23  # of bitmaps, too few to be worth rationing


class Postings(NamedTuple):
    starts: np.ndarray  # per item, where its keys start
    keys: np.ndarray
    bitmap_of: np.ndarray  # per item, its row of `bitmaps`, or −1
    bitmaps: np.ndarray  # a bit per session
    first_words: np.ndarray  # per bitmap, its first word that is not zero


class _Matches(NamedTuple):
    """What is known of the current prefix, beside its levels."""

    tallied: np.ndarray  # the first `n_tallied` are the sessions above the base
    hot: np.ndarray  # the first `n_hot` are the bitmaps of the items that were not walked
    risen: np.ndarray  # like the levels' keys, for those that one walk brings
    n_risen: np.ndarray
    scratch: np.ndarray  # room for the keys of any one item


def search_by_walking(
    history: History, prefixes: Ragged, before: np.ndarray, settings: Neighbors
) -> Found:
    n_sessions, top, n_levels = history.n_sessions, settings.top, count_levels(prefixes)
    hot, n_risen = np.zeros((2, n_levels), np.int64)
    matches = _Matches(
        np.empty(n_sessions + 1, np.int32),
        hot,
        np.empty((n_levels, top + 1), np.int64),
        n_risen,
        np.empty(n_sessions + 1, np.int64),
    )
    own = keyed_postings(history, settings), matches, WALKED_PER_NEIGHBOR * top
    return run_search(_search, history, prefixes, before, settings, *own)


def keyed_postings(history: History, settings: Neighbors) -> Postings:
    name, by_overlap = f"postings_by_{settings.rank_by}", settings.rank_by == "overlap"
    return Postings(**history.shelf.group(name, lambda: _build(history, by_overlap)))


def _hot_items(history: History, n_words: int) -> np.ndarray:
    """A mask. Bitmaps take no more room than the postings, once that is much."""
    frequencies, most = history.frequencies, max(history.frequencies.sum(), FREE_WORDS) // n_words
    unaffordable = np.sort(frequencies)[-most - 1] if most < len(frequencies) else 0
    return frequencies > max(WALKED, WALKED_PER_SESSION * history.n_sessions, unaffordable)


def _build(history: History, by_overlap: bool) -> Iterator[Arrays]:
    keys = key_of.py_func(by_overlap, history.sizes.astype(np.int64), np.arange(history.n_sessions))
    order = (~np.sort(keys) & ID_BITS).astype(np.int32)
    starts, n_words = offsets_of(history.frequencies), history.n_sessions // 64 + 1
    is_hot = _hot_items(history, n_words)
    yield {
        "starts": starts,
        "bitmap_of": np.where(is_hot, is_hot.cumsum() - 1, -1).astype(np.int32),
        "bitmaps": np.empty((0, n_words), np.int64),
        "first_words": np.empty(0, np.int64),
    }
    for items, sessions, _ in history.postings(order, starts):
        yield {"keys": keys[sessions]}
        bounds = starts[items.start :] - starts[items.start]
        for item in np.flatnonzero(is_hot[items]):
            holders = sessions[bounds[item] : bounds[item + 1]].astype(np.int64)
            bitmap = np.zeros(n_words, np.int64)
            np.add.at(bitmap, holders >> 6, 1 << (holders & 63))
            yield {"bitmaps": bitmap[None], "first_words": holders.min(keepdims=True) >> 6}


@uncounted_kernel
def _search(
    levels: Levels,
    base: int,
    prefixes: Ragged,
    before: np.ndarray,
    offsets: np.ndarray,
    columns: tuple[np.ndarray, ...],
    index: Postings,
    matches: _Matches,
    most_walked: int,
) -> int:
    # The prefix has `size` distinct items, and no session shares more than `depth` of them.
    size = depth = n_tallied = n_hot = found = lowest = 0
    for row, limit in enumerate(before):
        start, end = prefixes.offsets[row], prefixes.offsets[row + 1]
        if row + 2 < len(before):
            _fetch_ahead(index, prefixes, row)
        first_new = end - 1
        if not extends_previous(prefixes, before, row):
            base, first_new = cleared(levels, base, size, depth), start
            size, depth, lowest, n_tallied, n_hot = 0, 0, 1, 0, 0

        for at in range(first_new, end):
            if is_repeat(prefixes, start, at):
                continue
            item, size = prefixes.values[at], size + 1
            # Jaccard is at most level / size, so a level that falls short now does for good.
            lowest += not levels.by_overlap and lowest / size < levels.threshold
            bitmap, n_postings = index.bitmap_of[item], index.starts[item + 1] - index.starts[item]
            if bitmap >= 0 and n_postings > max(most_walked, n_tallied):
                _probe_tallied(index, levels, matches, bitmap, base, n_tallied)
                n_tallied = _offer_first(
                    index, levels, matches, item, limit, base, n_tallied, n_hot
                )
                n_tallied = _offer_shared(
                    index, levels, matches, bitmap, limit, base, n_tallied, n_hot
                )
                matches.hot[n_hot] = bitmap
                n_hot += 1
            else:
                n_tallied = _walk(index, levels, matches, item, limit, base, n_tallied, n_hot)
                for level in range(lowest, depth + 2):
                    merge(levels, level, matches.risen[level], matches.n_risen[level])
            depth += levels.filled[depth + 1] + matches.n_risen[depth + 1] > 0
            for level in range(depth + 1):
                matches.n_risen[level] = 0

        found = offsets[row + 1] = rank(levels, base, size, lowest, depth, columns, found)
    return base + size


@inlined
def _fetch_ahead(index: Postings, prefixes: Ragged, row: int) -> None:
    """Most prefixes add one item to the one before, and its postings are far away in memory."""
    prefetch(index.starts, prefixes.values[prefixes.offsets[row + 3] - 1])
    item = prefixes.values[prefixes.offsets[row + 2] - 1]
    for at in range(index.starts[item], min(index.starts[item + 1], index.starts[item] + 128), 8):
        prefetch(index.keys, at)


@inlined
def _walk(
    index: Postings,
    levels: Levels,
    matches: _Matches,
    item: int,
    limit: int,
    base: int,
    n_tallied: int,
    n_hot: int,
) -> int:
    """Raise each of the item's sessions by a level. Each pass filters without branching."""
    keys, n_in_time, n_first, n_higher = matches.scratch, 0, 0, 0
    for key in index.keys[index.starts[item] : index.starts[item + 1]]:
        keys[n_in_time & ID_BITS] = key
        n_in_time += ~key & ID_BITS < limit
    for at in range(n_in_time):
        key = keys[at]
        session = ~key & ID_BITS
        known = levels.tally[session] - base
        level = max(known, _count_hot(index, matches, n_hot, session)) + 1
        levels.tally[session] = base + level
        matches.tallied[n_tallied & ID_BITS] = session
        matches.risen[1, min(n_first, levels.top) & ID_BITS] = keys[n_higher & ID_BITS] = key
        n_tallied += known <= 0
        n_first += level == 1
        n_higher += level > 1
    matches.n_risen[1] = min(n_first, levels.top)
    for at in range(n_higher):
        level = (levels.tally[~keys[at] & ID_BITS] - base) & ID_BITS
        matches.risen[level, matches.n_risen[level] & ID_BITS] = keys[at]
        matches.n_risen[level] += matches.n_risen[level] < levels.top
    return n_tallied


@inlined
def _probe_tallied(
    index: Postings, levels: Levels, matches: _Matches, bitmap: int, base: int, n_tallied: int
) -> None:
    """Raise the tallied sessions that hold a hot item."""
    for at in range(n_tallied):
        session = matches.tallied[at] & ID_BITS
        if _holds(index, bitmap, session):
            levels.tally[session] += 1
            _enter(levels, levels.tally[session] - base, session)


@inlined
def _offer_first(
    index: Postings,
    levels: Levels,
    matches: _Matches,
    item: int,
    limit: int,
    base: int,
    n_tallied: int,
    n_hot: int,
) -> int:
    """Only a hot item's first N sessions can enter level 1."""
    at, end, wanted = index.starts[item], index.starts[item + 1], levels.top
    while wanted and at < end:
        session = ~index.keys[at] & ID_BITS
        if session < limit:
            n_tallied = _offer(index, levels, matches, session, base, n_tallied, n_hot)
            at, wanted = at + 1, wanted - 1
        else:  # skip the sessions of this size that come too late
            at = seek(index.keys, at, end, index.keys[at] + session - limit + 1)
    return n_tallied


@inlined
def _offer_shared(
    index: Postings,
    levels: Levels,
    matches: _Matches,
    bitmap: int,
    limit: int,
    base: int,
    n_tallied: int,
    n_hot: int,
) -> int:
    """Intersect a hot item's sessions with those of the others, latest first."""
    first_word = limit + 1
    for at in range(n_hot):
        first_word = min(first_word, index.first_words[matches.hot[at]])
    in_time, takes_pairs = (1 << (limit & 63)) - 1, True
    for word in range(limit >> 6, max(first_word, index.first_words[bitmap]) - 1, -1):
        once = twice = 0
        for at in range(n_hot):
            bits = index.bitmaps[matches.hot[at] & ID_BITS, word & ID_BITS]
            once, twice = once | bits, twice | (once & bits)
        shared = index.bitmaps[bitmap, word & ID_BITS] & (once if takes_pairs else twice) & in_time
        in_time = -1
        if not shared:
            continue
        while shared:
            session = (word << 6 | trailing_zeros(shared)) & ID_BITS
            n_tallied = _offer(index, levels, matches, session, base, n_tallied, n_hot)
            shared &= shared - 1
        # Once level 2 is full of two-item sessions, no earlier session can enter it.
        takes_pairs = levels.filled[2] < levels.top or (
            levels.keys[2, levels.top - 1] > key_of(levels.by_overlap, 2, word << 6)
        )
        if not takes_pairs and n_hot == 1:
            break
    return n_tallied


@inlined
def _offer(
    index: Postings,
    levels: Levels,
    matches: _Matches,
    session: int,
    base: int,
    n_tallied: int,
    n_hot: int,
) -> int:
    """Tally a session of the new hot item, if it is not tallied yet and enters its level."""
    if levels.tally[session] <= base:
        level = _count_hot(index, matches, n_hot, session) + 1
        if _enter(levels, level, session):
            levels.tally[session], matches.tallied[n_tallied] = base + level, session
            n_tallied += 1
    return n_tallied


@inlined
def _enter(levels: Levels, level: int, session: int) -> bool:
    return insert(levels, level, key_of(levels.by_overlap, levels.sizes[session], session))


@inlined
def _holds(index: Postings, bitmap: int, session: int) -> int:
    return index.bitmaps[bitmap & ID_BITS, session >> 6] >> (session & 63) & 1


@inlined
def _count_hot(index: Postings, matches: _Matches, n_hot: int, session: int) -> int:
    count = 0
    for at in range(n_hot):
        count += _holds(index, matches.hot[at], session)
    return count
