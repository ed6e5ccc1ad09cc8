"""Search by an inverted index: each new item of the prefix is one scan of that item's postings.

The postings are the keys of the item's sessions, in order. A frequent item has too many to scan, so
it also has a bitmap of its sessions. A session that shares only frequent items stays out of the
accumulator until it enters a level: the bitmaps give its overlap.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gsla4rec.neighbors.history import Arrays, History, invert, item_ranges
from gsla4rec.neighbors.jit import borrowing_kernel, inlined, prefetch, trailing_zeros
from gsla4rec.neighbors.search import levels as lv
from gsla4rec.neighbors.search.levels import ID_BITS, Levels, Output, is_repeat, key_of, seek
from gsla4rec.settings.samples import Neighbors
from gsla4rec.tables.ragged import Ragged, offsets_of

# Up to any of these many postings, a scan is quicker than a bitmap.
SCANNED = 800
SCANNED_PER_SESSION = 1 / 1024
SCANNED_PER_NEIGHBOR = 30
FREE_WORDS = 2**23  # bitmaps may take this much room, or else as much as the postings


class Postings(NamedTuple):
    starts: np.ndarray  # per item, where its keys start
    keys: np.ndarray
    bitmap_of: np.ndarray  # per item, its row of `bitmaps`, or −1
    bitmaps: np.ndarray  # a bit per session
    first_words: np.ndarray  # per bitmap, its first word that is not zero


class _Query(NamedTuple):
    """The current prefix, beside its levels."""

    limit: int  # it may see the sessions below this id
    base: int
    frequent: np.ndarray  # the rows of `bitmaps` of its items that were not scanned
    seen: np.ndarray  # the first `n_seen` are the sessions in the accumulator
    new: np.ndarray  # per level, the keys that one scan brings
    n_new: np.ndarray
    scratch: np.ndarray  # room for the keys of any one item


def search_by_postings(
    history: History, prefixes: Ragged, before: np.ndarray, settings: Neighbors
) -> Output:
    n_levels, room = lv.count_levels(prefixes), history.n_sessions + 1
    frequent, n_new = np.zeros((2, n_levels), np.int64)
    new = np.empty((n_levels, settings.top + 1), np.int64)
    buffers = frequent, np.empty(room, np.int32), new, n_new, np.empty(room, np.int64)
    own = posting_index(history, settings), SCANNED_PER_NEIGHBOR * settings.top, buffers
    return lv.run_search(partial(_search, own), history, prefixes, before, settings)


def posting_index(history: History, settings: Neighbors) -> Postings:
    name, by_overlap = f"postings_by_{settings.rank_by}", settings.rank_by == "overlap"
    return Postings(**history.arrays(name, lambda: _build(history, by_overlap)))


def _build(history: History, by_overlap: bool) -> Iterator[Arrays]:
    keys = key_of.py_func(by_overlap, history.sizes.astype(np.int64), np.arange(history.n_sessions))
    order = (~np.sort(keys) & ID_BITS).astype(np.int32)
    frequencies, n_words = history.frequencies, history.n_sessions // 64 + 1
    most_bitmaps = max(frequencies.sum(), FREE_WORDS) // n_words
    too_rare = np.sort(frequencies)[-most_bitmaps - 1] if most_bitmaps < len(frequencies) else 0
    is_frequent = frequencies > max(SCANNED, SCANNED_PER_SESSION * history.n_sessions, too_rare)
    yield {
        "starts": (starts := offsets_of(frequencies)),
        "bitmap_of": np.where(is_frequent, is_frequent.cumsum() - 1, -1).astype(np.int32),
        "bitmaps": np.empty((0, n_words), np.int64),
        "first_words": np.empty(0, np.int64),
    }
    for first_item, offsets in item_ranges(starts):
        sessions, _ = invert(history.clicks, order, first_item, offsets)
        yield {"keys": keys[sessions]}
        for item in np.flatnonzero(is_frequent[first_item : first_item + len(offsets) - 1]):
            ids = sessions[offsets[item] : offsets[item + 1]].astype(np.int64)
            bitmap = np.zeros(n_words, np.int64)
            np.add.at(bitmap, ids >> 6, 1 << (ids & 63))
            yield {"bitmaps": bitmap[None], "first_words": ids.min(keepdims=True) >> 6}


@borrowing_kernel
def _search(
    own: tuple, levels: Levels, base: int, prefixes: Ragged, before: np.ndarray, out: Output
) -> int:
    index, most_scanned, (frequent, seen, new, n_new, scratch) = own
    # The prefix has `size` distinct items. Only the levels from `low` to `depth` can rank.
    size = depth = low = n_seen = n_frequent = 0
    for row, limit in enumerate(before):
        start, end = prefixes.offsets[row], prefixes.offsets[row + 1]
        if row + 2 < len(before):  # most prefixes add one item, whose postings are far in memory
            prefetch(index.starts, prefixes.values[prefixes.offsets[row + 3] - 1])
            item = prefixes.values[prefixes.offsets[row + 2] - 1]
            first = index.starts[item]
            for at in range(first, min(index.starts[item + 1], first + 128), 8):
                prefetch(index.keys, at)
        first_new = end - 1
        if not lv.extends_previous(prefixes, before, row):
            base, first_new = lv.reset(levels, base, size, depth), start
            size, depth, low, n_seen, n_frequent = 0, 0, 1, 0, 0

        for at in range(first_new, end):
            if is_repeat(prefixes, start, at):
                continue
            item, size = prefixes.values[at], size + 1
            query = _Query(limit, base, frequent[:n_frequent], seen, new, n_new, scratch)
            # Jaccard is at most level / size, so a level that falls short now does for good.
            low += not levels.by_overlap and low / size < levels.threshold
            bitmap, n_postings = index.bitmap_of[item], index.starts[item + 1] - index.starts[item]
            if bitmap >= 0 and n_postings > max(most_scanned, n_seen):
                n_seen = _probe(index, levels, query, item, n_seen)
                n_seen = _intersect(index, levels, query, bitmap, n_seen)
                frequent[n_frequent] = bitmap
                n_frequent += 1
            else:
                n_seen = _scan(index, levels, query, item, n_seen)
                for level in range(low, depth + 2):
                    lv.merge(levels, level, new[level], n_new[level])
            depth += levels.filled[depth + 1] + n_new[depth + 1] > 0
            for level in range(depth + 1):
                n_new[level] = 0

        lv.rank(levels, base, size, low, depth, out, row)
    return base + size


@inlined
def _scan(index: Postings, levels: Levels, query: _Query, item: int, n_seen: int) -> int:
    """Raise each of an item's sessions by a level, and list in `new` each level's first N.

    Each pass filters without branching: it always writes, and advances only past what it keeps.
    """
    keys, n_visible, n_first, n_higher = query.scratch, 0, 0, 0
    for key in index.keys[index.starts[item] : index.starts[item + 1]]:
        keys[n_visible & ID_BITS] = key
        n_visible += ~key & ID_BITS < query.limit
    for at in range(n_visible):
        key = keys[at]
        session = ~key & ID_BITS
        known = levels.accumulator[session] - query.base
        level = max(known, _count_frequent(index, query, session)) + 1
        levels.accumulator[session] = query.base + level
        query.seen[n_seen & ID_BITS] = session
        query.new[1, min(n_first, levels.top) & ID_BITS] = keys[n_higher & ID_BITS] = key
        n_seen += known <= 0
        n_first += level == 1
        n_higher += level > 1
    query.n_new[1] = min(n_first, levels.top)
    for at in range(n_higher):
        level = (levels.accumulator[~keys[at] & ID_BITS] - query.base) & ID_BITS
        query.new[level, query.n_new[level] & ID_BITS] = keys[at]
        query.n_new[level] += query.n_new[level] < levels.top
    return n_seen


@inlined
def _probe(index: Postings, levels: Levels, query: _Query, item: int, n_seen: int) -> int:
    """Raise the seen sessions that have a frequent item, and add that item's first N sessions."""
    bitmap = index.bitmap_of[item]
    for at in range(n_seen):
        session = query.seen[at] & ID_BITS
        if _contains(index, bitmap, session):
            levels.accumulator[session] += 1
            _insert(levels, levels.accumulator[session] - query.base, session)
    at, end, wanted = index.starts[item], index.starts[item + 1], levels.top
    while wanted and at < end:  # no later one can enter level 1
        session = ~index.keys[at] & ID_BITS
        if session < query.limit:
            n_seen = _add(index, levels, query, session, n_seen)
            at, wanted = at + 1, wanted - 1
        else:  # skip the sessions of this size that come too late
            at = seek(index.keys, at, end, index.keys[at] + session - query.limit + 1)
    return n_seen


@inlined
def _intersect(index: Postings, levels: Levels, query: _Query, bitmap: int, n_seen: int) -> int:
    """Add the sessions that have this frequent item and an earlier one, latest first."""
    first_word = query.limit + 1
    for other in query.frequent:
        first_word = min(first_word, index.first_words[other])
    visible, takes_pairs = (1 << (query.limit & 63)) - 1, True
    for word in range(query.limit >> 6, max(first_word, index.first_words[bitmap]) - 1, -1):
        once = twice = 0  # the sessions with at least one, and two, of the earlier items
        for at in range(len(query.frequent)):
            bits = index.bitmaps[query.frequent[at] & ID_BITS, word & ID_BITS]
            once, twice = once | bits, twice | (once & bits)
        shared = index.bitmaps[bitmap, word & ID_BITS] & (once if takes_pairs else twice) & visible
        visible = -1
        if not shared:
            continue
        while shared:
            session = (word << 6 | trailing_zeros(shared)) & ID_BITS
            n_seen = _add(index, levels, query, session, n_seen)
            shared &= shared - 1
        # Once level 2 is full of two-item sessions, no earlier session can enter it.
        takes_pairs = levels.filled[2] < levels.top or (
            levels.keys[2, levels.top - 1] > key_of(levels.by_overlap, 2, word << 6)
        )
        if not takes_pairs and len(query.frequent) == 1:
            break
    return n_seen


@inlined
def _add(index: Postings, levels: Levels, query: _Query, session: int, n_seen: int) -> int:
    """Put a new frequent item's session in the accumulator, if it is unseen and enters a level."""
    if levels.accumulator[session] <= query.base:
        level = _count_frequent(index, query, session) + 1
        if _insert(levels, level, session):
            levels.accumulator[session], query.seen[n_seen] = query.base + level, session
            n_seen += 1
    return n_seen


@inlined
def _insert(levels: Levels, level: int, session: int) -> bool:
    return lv.insert(levels, level, key_of(levels.by_overlap, levels.sizes[session], session))


@inlined
def _contains(index: Postings, bitmap: int, session: int) -> int:
    return index.bitmaps[bitmap & ID_BITS, session >> 6] >> (session & 63) & 1


@inlined
def _count_frequent(index: Postings, query: _Query, session: int) -> int:
    count = 0
    for at in range(len(query.frequent)):
        count += _contains(index, query.frequent[at], session)
    return count
