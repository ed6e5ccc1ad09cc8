"""Exact top-N neighbour search.

Among sessions that share equally many items with a prefix, the order is fixed whatever the
prefix: smaller first, then later. Each session gets a key that sorts that way, and postings are
sorted by key. Level o holds the N lowest keys among the sessions that share at least o items;
any other session with o shared items is beaten by all N of them. So adding an item to the prefix
is one walk along its postings, and the top N is a merge of a few sorted lists.

A hot item has too many postings to walk, so it also has a bitmap of its sessions. A session that
shares only hot items is not tallied until it enters a level: the bitmaps give its overlap.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gsla4rec.pipeline.samples.history import History
from gsla4rec.pipeline.samples.jit import inlined, prefetch, uncounted_kernel
from gsla4rec.ragged import Ragged
from gsla4rec.settings.samples import Neighbors

# A key is (size << 32) | (ID_BITS − session_id). Masking an index with this also tells the
# compiler that it is not negative, which spares a check.
ID_BITS = 2**31 - 1
NO_KEY = 2**62

# Up to any of these many postings, a walk is quicker than a bitmap.
WALKED = 800
WALKED_PER_SESSION = 1 / 1024
WALKED_PER_NEIGHBOR = 30


class Found(NamedTuple):
    """Per prefix, best first."""

    neighbor_ids: Ragged
    overlap: Ragged
    jaccard: Ragged


class _Index(NamedTuple):
    by_overlap: bool  # then every key has size 0
    sizes: np.ndarray  # per session
    starts: np.ndarray  # per item, where its postings start
    postings: np.ndarray  # keys
    bitmap_of: np.ndarray  # per item, its row of `bitmaps`, or −1
    bitmaps: np.ndarray  # a bit per session
    first_words: np.ndarray  # per bitmap, its first word that is not zero


class _Matches(NamedTuple):
    """What is known of the current prefix."""

    top: int
    tally: np.ndarray  # a session shares `tally − base` items, so raising the base clears them all
    tallied: np.ndarray  # the first `n_tallied` are the sessions above the base
    hot: np.ndarray  # the first `n_hot` are the bitmaps of the items that were not walked
    levels: np.ndarray  # [level, top + 1] the last column takes what falls out
    filled: np.ndarray  # keys in each level
    risen: np.ndarray  # like `levels`, for the keys that one walk brings
    n_risen: np.ndarray
    scratch: np.ndarray  # room for the keys of any one item, or of a level
    heads: np.ndarray  # per level, the place and score of its best session not yet ranked
    scores: np.ndarray


def search_neighbors(
    history: History, prefixes: Ragged, before: np.ndarray, settings: Neighbors
) -> Found:
    """The neighbours of each prefix among the sessions with an id below its `before`."""
    n_sessions, top = len(history.sizes), settings.top
    n_levels = int(prefixes.lengths.max(initial=0)) + 2
    levels, risen = np.empty((2, n_levels, top + 1), np.int64)
    hot, filled, n_risen, heads = np.zeros((4, n_levels), np.int64)
    scores = np.zeros(n_levels)
    tally, tallied = np.zeros(n_sessions, np.uint16), np.empty(n_sessions + 1, np.int32)
    scratch = np.empty(max(n_sessions, top) + 1, np.int64)
    offsets = np.zeros(len(before) + 1, np.int64)
    columns = tuple(np.empty(len(before) * top, kind) for kind in (np.int32, np.int32, np.float64))
    _search(
        history.index(_keyed_by_recency if settings.rank_by == "overlap" else _keyed_by_size),
        _Matches(top, tally, tallied, hot, levels, filled, risen, n_risen, scratch, heads, scores),
        prefixes,
        np.minimum(before, n_sessions, dtype=np.int64),
        settings.threshold,
        WALKED_PER_NEIGHBOR * top,
        offsets,
        columns,
    )
    return Found(*(Ragged(offsets, column[: offsets[-1]]) for column in columns))


def _keyed_by_size(history: History) -> _Index:
    return _build_index(history, by_overlap=False)


def _keyed_by_recency(history: History) -> _Index:
    return _build_index(history, by_overlap=True)


def _build_index(history: History, by_overlap: bool) -> _Index:
    sizes = history.sizes
    keys = _key.py_func(by_overlap, sizes.astype(np.int64), np.arange(len(sizes)))
    (starts, sessions), _ = history.postings(~np.sort(keys) & ID_BITS)
    hot = np.flatnonzero(history.frequencies > max(WALKED, WALKED_PER_SESSION * len(sizes)))
    bitmap_of = np.full(len(history.frequencies), -1, np.int32)
    bitmap_of[hot] = np.arange(len(hot))
    bitmaps = np.zeros((len(hot), len(sizes) // 64 + 1), np.int64)
    first_words = np.empty(len(hot), np.int64)
    for row, item in enumerate(hot):
        holders = sessions[starts[item] : starts[item + 1]].astype(np.int64)
        np.add.at(bitmaps[row], holders >> 6, 1 << (holders & 63))
        first_words[row] = holders.min() >> 6
    return _Index(by_overlap, sizes, starts, keys[sessions], bitmap_of, bitmaps, first_words)


@uncounted_kernel
def _search(
    index: _Index,
    matches: _Matches,
    prefixes: Ragged,
    before: np.ndarray,
    threshold: float,
    most_walked: int,
    offsets: np.ndarray,
    columns: tuple[np.ndarray, ...],
) -> None:
    # The prefix has `size` distinct items, and no session shares more than `depth` of them.
    base = size = depth = n_tallied = n_hot = found = lowest = 0
    for row, limit in enumerate(before):
        start, end = prefixes.offsets[row], prefixes.offsets[row + 1]
        if row + 2 < len(before):
            _fetch_ahead(index, prefixes, row)
        first_new = start
        if row and limit == before[row - 1] and _extends_previous(prefixes, row):
            first_new = end - 1
        else:
            base += size
            if base + len(matches.filled) >= 2**16:
                matches.tally[:], base = 0, 0
            matches.filled[: depth + 1] = 0
            size, depth, lowest, n_tallied, n_hot = 0, 0, 1, 0, 0

        for at in range(first_new, end):
            if _is_repeat(prefixes, start, at):
                continue
            item, size = prefixes.values[at], size + 1
            # Jaccard is at most level / size, so a level that falls short now does for good.
            lowest += not index.by_overlap and lowest / size < threshold
            bitmap, n_postings = index.bitmap_of[item], index.starts[item + 1] - index.starts[item]
            if bitmap >= 0 and n_postings > max(most_walked, n_tallied):
                _probe_tallied(index, matches, bitmap, base, n_tallied)
                n_tallied = _offer_first(index, matches, item, limit, base, n_tallied, n_hot)
                n_tallied = _offer_shared(index, matches, bitmap, limit, base, n_tallied, n_hot)
                matches.hot[n_hot] = bitmap
                n_hot += 1
            else:
                n_tallied = _walk(index, matches, item, limit, base, n_tallied, n_hot)
                for level in range(lowest, depth + 2):
                    _merge_risen(matches, level)
            depth += matches.filled[depth + 1] + matches.n_risen[depth + 1] > 0
            for level in range(depth + 1):
                matches.n_risen[level] = 0

        found = _rank(index, matches, base, size, lowest, depth, threshold, columns, found)
        offsets[row + 1] = found


@inlined
def _fetch_ahead(index: _Index, prefixes: Ragged, row: int) -> None:
    """Most prefixes add one item to the one before, and its postings are far away in memory."""
    prefetch(index.starts, prefixes.values[prefixes.offsets[row + 3] - 1])
    item = prefixes.values[prefixes.offsets[row + 2] - 1]
    for at in range(index.starts[item], min(index.starts[item + 1], index.starts[item] + 128), 8):
        prefetch(index.postings, at)


@inlined
def _walk(
    index: _Index, matches: _Matches, item: int, limit: int, base: int, n_tallied: int, n_hot: int
) -> int:
    """Raise each of the item's sessions by a level. Each pass filters without branching."""
    keys, n_in_time, n_first, n_higher = matches.scratch, 0, 0, 0
    for key in index.postings[index.starts[item] : index.starts[item + 1]]:
        keys[n_in_time & ID_BITS] = key
        n_in_time += ~key & ID_BITS < limit
    for at in range(n_in_time):
        key = keys[at]
        session = ~key & ID_BITS
        known = matches.tally[session] - base
        level = max(known, _count_hot(index, matches, n_hot, session)) + 1
        matches.tally[session] = base + level
        matches.tallied[n_tallied & ID_BITS] = session
        matches.risen[1, min(n_first, matches.top) & ID_BITS] = keys[n_higher & ID_BITS] = key
        n_tallied += known <= 0
        n_first += level == 1
        n_higher += level > 1
    matches.n_risen[1] = min(n_first, matches.top)
    for at in range(n_higher):
        level = (matches.tally[~keys[at] & ID_BITS] - base) & ID_BITS
        matches.risen[level, matches.n_risen[level] & ID_BITS] = keys[at]
        matches.n_risen[level] += matches.n_risen[level] < matches.top
    return n_tallied


@inlined
def _merge_risen(matches: _Matches, level: int) -> None:
    """Merge a level's newly risen keys into it, and keep the lowest."""
    n_old, n_new = matches.filled[level], matches.n_risen[level]
    kept, new, old = matches.levels[level], matches.risen[level], matches.scratch
    total = matches.filled[level] = min(n_old + n_new, matches.top)
    if not n_old:
        for at in range(n_new):
            kept[at] = new[at]
    elif n_new:
        for at in range(n_old):
            old[at] = kept[at]
        old[n_old] = new[n_new] = NO_KEY
        taken = 0
        for at in range(total):
            mine, theirs = old[taken & ID_BITS], new[(at - taken) & ID_BITS]
            kept[at] = min(mine, theirs)
            taken += mine < theirs


@inlined
def _probe_tallied(
    index: _Index, matches: _Matches, bitmap: int, base: int, n_tallied: int
) -> None:
    """Raise the tallied sessions that hold a hot item."""
    for at in range(n_tallied):
        session = matches.tallied[at] & ID_BITS
        if _holds(index, bitmap, session):
            matches.tally[session] += 1
            _insert(index, matches, matches.tally[session] - base, session)


@inlined
def _offer_first(
    index: _Index, matches: _Matches, item: int, limit: int, base: int, n_tallied: int, n_hot: int
) -> int:
    """Only a hot item's first N sessions can enter level 1."""
    at, end, wanted = index.starts[item], index.starts[item + 1], matches.top
    while wanted and at < end:
        session = ~index.postings[at] & ID_BITS
        if session < limit:
            n_tallied = _offer(index, matches, session, base, n_tallied, n_hot)
            at, wanted = at + 1, wanted - 1
        else:  # bisect past the sessions of this size that come too late
            last_skipped, beyond = index.postings[at] + session - limit, end
            while at < beyond:
                middle = (at + beyond) >> 1
                is_past = index.postings[middle] > last_skipped
                at, beyond = (at, middle) if is_past else (middle + 1, beyond)
    return n_tallied


@inlined
def _offer_shared(
    index: _Index, matches: _Matches, bitmap: int, limit: int, base: int, n_tallied: int, n_hot: int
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
            n_tallied = _offer(index, matches, session, base, n_tallied, n_hot)
            shared &= shared - 1
        # Once level 2 is full of two-item sessions, no earlier session can enter it.
        takes_pairs = matches.filled[2] < matches.top or (
            matches.levels[2, matches.top - 1] > _key(index.by_overlap, 2, word << 6)
        )
        if not takes_pairs and n_hot == 1:
            break
    return n_tallied


@inlined
def _offer(
    index: _Index, matches: _Matches, session: int, base: int, n_tallied: int, n_hot: int
) -> int:
    """Tally a session of the new hot item, if it is not tallied yet and enters its level."""
    if matches.tally[session] <= base:
        level = _count_hot(index, matches, n_hot, session) + 1
        if _insert(index, matches, level, session):
            matches.tally[session], matches.tallied[n_tallied] = base + level, session
            n_tallied += 1
    return n_tallied


@inlined
def _insert(index: _Index, matches: _Matches, level: int, session: int) -> bool:
    key, slot = _key(index.by_overlap, index.sizes[session], session), matches.filled[level]
    matches.filled[level] += slot < matches.top
    while slot and matches.levels[level, slot - 1] > key:
        matches.levels[level, slot] = matches.levels[level, slot - 1]
        slot -= 1
    matches.levels[level, slot] = key
    return slot < matches.top


@inlined
def _rank(
    index: _Index,
    matches: _Matches,
    base: int,
    size: int,
    lowest: int,
    depth: int,
    threshold: float,
    columns: tuple[np.ndarray, ...],
    found: int,
) -> int:
    """Merge the levels into `columns` from row `found` on, and return the next free row."""
    ids, overlaps, jaccards = columns
    heads, scores, full = matches.heads, matches.scores, found + matches.top
    bar = 0.0 if index.by_overlap else threshold
    for level in range(lowest, depth + 1):
        heads[level] = 0
        scores[level] = _score(index, matches, level, 0, size)
    while found < full:
        best, runner_up = 0, 0  # level 0 always scores 0
        for level in range(lowest, depth + 1):
            if _beats(matches, level, best):
                best, runner_up = level, best
            elif _beats(matches, level, runner_up):
                runner_up = level
        if not best or scores[best] < bar:
            break
        head, score, to_beat = heads[best], scores[best], scores[runner_up]
        while True:  # a run of sessions from the best level
            session = ~matches.levels[best, head & ID_BITS] & ID_BITS
            jaccard = best / (size + index.sizes[session] - best) if index.by_overlap else score
            at, is_here = found & ID_BITS, matches.tally[session] == base + best  # or it has risen
            ids[at], overlaps[at], jaccards[at] = session, best, jaccard
            found += is_here & (jaccard >= threshold)
            full -= is_here & (jaccard < threshold)
            head += 1
            score = _score(index, matches, best, head, size)
            if found == full or score <= to_beat or score < bar:
                break
        heads[best], scores[best] = head, score
    return found


@inlined
def _score(index: _Index, matches: _Matches, level: int, head: int, size: int) -> float:
    """Of the session at a place in a level, taking the level for its overlap. 0 past the end."""
    if head >= matches.filled[level]:
        return 0.0
    own_size = matches.levels[level, head & ID_BITS] >> 32
    return float(level) if index.by_overlap else level / (size + own_size - level)


@inlined
def _beats(matches: _Matches, level: int, rival: int) -> bool:
    """Whether a level's head ranks before a rival level's. Ties go to the later session."""
    score, to_beat = matches.scores[level], matches.scores[rival]
    if score != to_beat or not score:
        return score > to_beat
    mine, theirs = (
        matches.levels[level, matches.heads[level]],
        matches.levels[rival, matches.heads[rival]],
    )
    return mine & ID_BITS < theirs & ID_BITS


@inlined
def _key(by_overlap: bool, size: int, session: int) -> int:
    return size * (not by_overlap) << 32 | ID_BITS - session


@inlined
def _holds(index: _Index, bitmap: int, session: int) -> int:
    return index.bitmaps[bitmap & ID_BITS, session >> 6] >> (session & 63) & 1


@inlined
def _count_hot(index: _Index, matches: _Matches, n_hot: int, session: int) -> int:
    count = 0
    for at in range(n_hot):
        count += _holds(index, matches.hot[at], session)
    return count


@inlined
def _extends_previous(prefixes: Ragged, row: int) -> bool:
    previous, start = prefixes.offsets[row - 1], prefixes.offsets[row]
    same = prefixes.offsets[row + 1] - start == start - previous + 1
    for at in range(start - previous if same else 0):
        same &= prefixes.values[previous + at] == prefixes.values[start + at]
    return same


@inlined
def _is_repeat(prefixes: Ragged, start: int, at: int) -> bool:
    found = False
    for earlier in range(start, at):
        found |= prefixes.values[earlier] == prefixes.values[at]
    return found
