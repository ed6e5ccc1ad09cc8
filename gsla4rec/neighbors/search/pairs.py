"""Search by lists of the sessions that hold a pair of items, sorted by key.

A walk grows with the log, but nearly all that it meets share one item, and only the first N of
those count. The sessions that share more are in the lists that pair the new item with the prefix's
others. Merging these in key order counts each session's overlap, and once an overlap can no longer
reach the top N, the merge leaps to the next key that enough lists might hold.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gsla4rec.neighbors.history import History, item_ranges
from gsla4rec.neighbors.jit import inlined, kernel, prefetch, uncounted_kernel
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

# A pair belongs to its higher item, which is the rarer. An entry is (the lower item << KEY_BITS)
# plus a session's key. Each item is also paired with item 0, which lists all its sessions.
KEY_BITS = 38
LARGEST_SIZE = 2 ** (KEY_BITS - 32) - 1
PAST_KEYS = 2**KEY_BITS

# The columns of a cursor into one list.
HEAD, AT, END, TAG = range(4)


class Pairs(NamedTuple):
    starts: np.ndarray  # per item, where its entries start
    entries: np.ndarray


def search_by_pairs(
    history: History, prefixes: Ragged, before: np.ndarray, settings: Neighbors, largest: int
) -> Found:
    """Among the sessions with up to `largest` distinct items."""
    pairs = keyed_pairs(history, settings, largest)
    cursors = np.empty((count_levels(prefixes), 4), np.int64)
    return run_search(_search, history, prefixes, before, settings, pairs, cursors)


def keyed_pairs(history: History, settings: Neighbors, largest: int) -> Pairs:
    name, by_overlap = f"pairs_by_{settings.rank_by}", settings.rank_by == "overlap"
    return Pairs(**history.shelf.group(name, lambda: _build(history, by_overlap, largest)))


def _build(history: History, by_overlap: bool, largest: int) -> Iterator[Arrays]:
    sessions = history.clicks, history.sizes, largest, by_overlap
    counts = np.zeros(history.n_items + 1, np.int64)
    _deal(*sessions, 0, counts, np.empty(0, np.int64))
    starts = offsets_of(counts)
    yield {"starts": starts}
    for items in item_ranges(starts):
        bounds = starts[items.start : items.stop + 1] - starts[items.start]
        entries = np.empty(bounds[-1], np.int64)
        _deal(*sessions, items.start, bounds[:-1].copy(), entries)
        for start, end in pairwise(bounds.tolist()):
            entries[start:end].sort()
        yield {"entries": entries}


@kernel
def _deal(
    clicks: Ragged,
    sizes: np.ndarray,
    largest: int,
    by_overlap: bool,
    lowest: int,
    ends: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Append entries at the `ends` of the items from `lowest` on. With no room, only count them."""
    own = np.empty(LARGEST_SIZE + 1, np.int64)
    for session, size in enumerate(sizes):
        start, end, is_concerned = clicks.offsets[session], clicks.offsets[session + 1], False
        for at in range(start, end):
            is_concerned |= (lowest <= clicks.values[at]) & (clicks.values[at] < lowest + len(ends))
        if size > largest or not is_concerned:
            continue
        n_own, key = 0, key_of(by_overlap, size, session)
        for at in range(start, end):
            own[n_own], is_new = clicks.values[at], True
            for earlier in range(n_own):
                is_new &= own[earlier] != own[n_own]
            n_own += is_new
        for place in range(size):
            item = own[place]
            if lowest <= item < lowest + len(ends):
                at = ends[item - lowest]
                for other in range(size):
                    if own[other] <= item:
                        if len(entries):
                            entries[at] = (own[other] if other != place else 0) << KEY_BITS | key
                        at += 1
                ends[item - lowest] = at


@uncounted_kernel
def _search(
    levels: Levels,
    base: int,
    prefixes: Ragged,
    before: np.ndarray,
    offsets: np.ndarray,
    columns: tuple[np.ndarray, ...],
    pairs: Pairs,
    cursors: np.ndarray,
) -> int:
    # The prefix has `size` distinct items, and no session shares more than `depth` of them.
    size = depth = found = last_row = 0
    for row, limit in enumerate(before):
        start, end = prefixes.offsets[row], prefixes.offsets[row + 1]
        if row + 2 < len(before):
            prefetch(pairs.starts, prefixes.values[prefixes.offsets[row + 3] - 1])
            prefetch(pairs.entries, pairs.starts[prefixes.values[prefixes.offsets[row + 2] - 1]])
        first_new = end - 1
        if not row or row > last_row:
            base, first_new, last_row = cleared(levels, base, size, depth), start, row
            size = depth = 0
            while last_row + 1 < len(before) and extends_previous(prefixes, before, last_row + 1):
                last_row += 1

        for at in range(first_new, end):
            if is_repeat(prefixes, start, at):
                continue
            size += 1
            span = size, size + end - at - 1 + last_row - row  # the sizes that it will be ranked at
            item = prefixes.values[at]
            if levels.by_overlap or 1 / size >= levels.threshold:
                own = pairs.starts[item], pairs.starts[item + 1], 0
                _offer_list(pairs, levels, 1, own, limit, base)
            depth = max(depth, 1)
            n_lists = _open_lists(pairs, levels, cursors, prefixes, start, at, limit)
            depth = _offer_shared(pairs, levels, cursors, n_lists, limit, base, depth, span)

        found = offsets[row + 1] = rank(levels, base, size, 1, depth, columns, found)
    return base + size


@inlined
def _offer_list(
    pairs: Pairs, levels: Levels, level: int, place: tuple[int, int, int], limit: int, base: int
) -> None:
    """Only the first N sessions of a list, from (at, end, tag), can enter a level."""
    (at, end, tag), new, n_new = place, levels.keys[-1], 0
    beyond = tag + _last_key(levels, level)
    while n_new < levels.top and at < end and pairs.entries[at] < beyond:
        session = ~pairs.entries[at] & ID_BITS
        if session >= limit:  # skip the sessions of this size that come too late
            at = seek(pairs.entries, at, end, pairs.entries[at] + session - limit + 1)
            continue
        new[n_new & ID_BITS], known = pairs.entries[at] - tag, levels.tally[session]
        levels.tally[session] = max(known, base + level)
        at, n_new = at + 1, n_new + (known < base + level)
    merge(levels, level, new, n_new)


@inlined
def _open_lists(
    pairs: Pairs,
    levels: Levels,
    cursors: np.ndarray,
    prefixes: Ragged,
    start: int,
    new: int,
    limit: int,
) -> int:
    """Set a cursor on each list that pairs the click at `new` with an earlier one, and count them.

    The lists are bisected in step, so that their waits for memory overlap.
    """
    item, n_lists, widest = np.int64(prefixes.values[new]), 0, 0
    for at in range(start, new):
        other = np.int64(prefixes.values[at])
        first, end = pairs.starts[max(item, other)], pairs.starts[max(item, other) + 1]
        if first < end and not is_repeat(prefixes, start, at):
            cursors[n_lists, AT], cursors[n_lists, END] = first, end
            cursors[n_lists, TAG] = min(item, other) << KEY_BITS
            cursors[n_lists, HEAD] = end - first  # for now, how much is left to bisect
            n_lists, widest = n_lists + 1, max(widest, end - first)
    first_key = key_of(levels.by_overlap, 2, 0) - limit + 1
    while widest > 1:
        for cursor in range(n_lists):
            half = cursors[cursor, HEAD] >> 1
            is_short = pairs.entries[cursors[cursor, AT] + half] < cursors[cursor, TAG] + first_key
            cursors[cursor, AT] += half * is_short
            cursors[cursor, HEAD] -= half
            prefetch(pairs.entries, cursors[cursor, AT] + (cursors[cursor, HEAD] >> 1))
        widest -= widest >> 1
    # Each stands just short of its list, since an item's entries start with its pairs with 0.
    for cursor in range(n_lists - 1, -1, -1):
        n_lists = _move(pairs, cursors, cursor, n_lists, cursors[cursor, AT] + 1)
    return n_lists


@inlined
def _offer_shared(
    pairs: Pairs,
    levels: Levels,
    cursors: np.ndarray,
    n_lists: int,
    limit: int,
    base: int,
    depth: int,
    span: tuple[int, int],
) -> int:
    """Merge the lists, whose cursors stay sorted by head. Return the new depth."""
    needed = 2  # the least overlap that can still count, and so one more than the lists to agree
    while needed - 1 <= n_lists:
        key = cursors[needed - 2, HEAD]
        session = ~key & ID_BITS
        if _is_beaten(levels, needed, key, depth, span):
            needed += 1
            continue
        if n_lists == 1:
            place = cursors[0, AT], cursors[0, END], cursors[0, TAG]
            _offer_list(pairs, levels, 2, place, limit, base)
            return max(depth, 2)
        if not levels.by_overlap and key >> 32 < needed:
            key = key_of(False, needed, 0) - limit + 1
        elif session >= limit:
            key += session - limit + 1
        elif key == cursors[0, HEAD]:
            level = needed
            while level - 1 < n_lists and cursors[level - 1, HEAD] == key:
                level += 1
            if insert(levels, level, key):
                levels.tally[session], depth = base + level, max(depth, level)
            key += 1
        behind = 0
        while behind < n_lists and cursors[behind, HEAD] < key:
            behind += 1
        for cursor in range(behind - 1, -1, -1):
            at, end, tag = cursors[cursor, AT], cursors[cursor, END], cursors[cursor, TAG]
            n_lists = _move(
                pairs, cursors, cursor, n_lists, seek(pairs.entries, at, end, tag + key)
            )
    return depth


@inlined
def _move(pairs: Pairs, cursors: np.ndarray, cursor: int, n_lists: int, at: int) -> int:
    """Move a cursor to `at`, and sort it among those after it. Return how many lists are left."""
    end, tag = cursors[cursor, END], cursors[cursor, TAG]
    head = min(pairs.entries[at] - tag, PAST_KEYS) if at < end else PAST_KEYS
    while cursor + 1 < n_lists and cursors[cursor + 1, HEAD] < head:
        for column in range(4):
            cursors[cursor, column] = cursors[cursor + 1, column]
        cursor += 1
    cursors[cursor, HEAD], cursors[cursor, AT] = head, at
    cursors[cursor, END], cursors[cursor, TAG] = end, tag
    return n_lists - (head == PAST_KEYS)


@inlined
def _is_beaten(levels: Levels, level: int, key: int, depth: int, span: tuple[int, int]) -> bool:
    """Whether a session of this overlap and key is out, at every size in the prefix's `span`.

    Jaccard orders as overlap / (both sizes), so what holds at the span's ends holds within it.
    """
    own, (least, most) = key >> 32, span
    beaten = key > _last_key(levels, level)
    beaten |= not levels.by_overlap and level < levels.threshold * (least + own - level) - 1e-6
    for rival in range(1, depth + 1):
        theirs = levels.keys[rival, levels.top - 1] >> 32
        beaten |= (
            (levels.filled[rival] == levels.top)
            & (level * (least + theirs) < rival * (least + own))
            & (level * (most + theirs) < rival * (most + own))
        )
    return beaten


@inlined
def _last_key(levels: Levels, level: int) -> int:
    """What a key must be below to enter a level."""
    return levels.keys[level, levels.top - 1] if levels.filled[level] == levels.top else PAST_KEYS
