"""Search by an index from each pair of items to the keys of its sessions, in order.

An item's postings grow with the log, but nearly all of them share just that item with the prefix,
and only the first N of those count. The sessions that share more are in the lists that pair the new
item with the prefix's others. Merging these lists counts each session's overlap. As in WAND, once
an overlap cannot reach the top N, the merge skips to the next key that enough lists may have.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gsla4rec.neighbors.history import Arrays, History, item_ranges
from gsla4rec.neighbors.jit import borrowing_kernel, inlined, kernel, prefetch
from gsla4rec.neighbors.search import levels as lv
from gsla4rec.neighbors.search.levels import ID_BITS, Levels, Output, is_repeat, key_of, seek
from gsla4rec.settings.samples import Neighbors
from gsla4rec.tables.ragged import Ragged, offsets_of

# A pair is filed under its higher item, which is the rarer. An entry is a session's key plus a
# *tag*, the lower item << KEY_BITS. Each item is also paired with 0, which lists all its sessions.
KEY_BITS = 38
LARGEST_SIZE = 2 ** (KEY_BITS - 32) - 1
PAST_KEYS = 2**KEY_BITS

# The columns of a cursor into one list: its current key, its position, its end and its tag.
HEAD, AT, END, TAG = range(4)


class Pairs(NamedTuple):
    starts: np.ndarray  # per item, where its entries start
    entries: np.ndarray


class _Query(NamedTuple):
    """The current prefix, beside its levels."""

    limit: int  # it may see the sessions below this id
    base: int
    size: int  # distinct items so far
    final_size: int  # the most that it can have after the prefixes that extend it
    cursors: np.ndarray


def search_by_pairs(
    history: History, prefixes: Ragged, before: np.ndarray, settings: Neighbors, largest: int
) -> Output:
    """Search among the sessions with up to `largest` distinct items."""
    cursors = np.empty((lv.count_levels(prefixes), 4), np.int64)
    search = partial(_search, (pair_index(history, settings, largest), cursors))
    return lv.run_search(search, history, prefixes, before, settings)


def pair_index(history: History, settings: Neighbors, largest: int) -> Pairs:
    def build() -> Iterator[Arrays]:
        sessions = history.clicks, history.sizes, largest, settings.rank_by == "overlap"
        counts = np.zeros(history.n_items + 1, np.int64)
        _write_entries(*sessions, 0, counts, np.empty(0, np.int64))
        yield {"starts": (starts := offsets_of(counts))}
        for first_item, offsets in item_ranges(starts):
            entries = np.empty(offsets[-1], np.int64)
            _write_entries(*sessions, first_item, offsets[:-1].copy(), entries)
            for start, end in pairwise(offsets.tolist()):
                entries[start:end].sort()
            yield {"entries": entries}

    return Pairs(**history.arrays(f"pairs_by_{settings.rank_by}", build))


@kernel
def _write_entries(
    clicks: Ragged,
    sizes: np.ndarray,
    largest: int,
    by_overlap: bool,
    first_item: int,
    ends: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Append entries at the `ends` of a range of items. If `entries` is empty, only count them."""
    distinct, end_item = np.empty(LARGEST_SIZE + 1, np.int64), first_item + len(ends)
    for session, size in enumerate(sizes):
        start, end, is_in_range = clicks.offsets[session], clicks.offsets[session + 1], False
        for at in range(start, end):
            is_in_range |= (first_item <= clicks.values[at]) & (clicks.values[at] < end_item)
        if size > largest or not is_in_range:
            continue
        count, key = 0, key_of(by_overlap, size, session)
        for at in range(start, end):
            distinct[count], is_new = clicks.values[at], True
            for earlier in range(count):
                is_new &= distinct[earlier] != distinct[count]
            count += is_new
        for one in range(size):
            item = distinct[one]
            if first_item <= item < end_item:
                at = ends[item - first_item]
                for other in range(size):
                    if distinct[other] <= item:
                        if len(entries):
                            entries[at] = (distinct[other] if other != one else 0) << KEY_BITS | key
                        at += 1
                ends[item - first_item] = at


@borrowing_kernel
def _search(
    own: tuple, levels: Levels, base: int, prefixes: Ragged, before: np.ndarray, out: Output
) -> int:
    pairs, cursors = own
    # The prefix has `size` distinct items, and no session shares more than `depth` of them. The
    # rows up to `last_row` each extend it by a click.
    size = depth = last_row = 0
    for row, limit in enumerate(before):
        start, end = prefixes.offsets[row], prefixes.offsets[row + 1]
        if row + 2 < len(before):
            prefetch(pairs.starts, prefixes.values[prefixes.offsets[row + 3] - 1])
            prefetch(pairs.entries, pairs.starts[prefixes.values[prefixes.offsets[row + 2] - 1]])
        first_new = end - 1
        if not row or row > last_row:
            base, first_new, last_row = lv.reset(levels, base, size, depth), start, row
            size = depth = 0
            while last_row + 1 < len(before) and lv.extends_previous(
                prefixes, before, last_row + 1
            ):
                last_row += 1

        for at in range(first_new, end):
            if is_repeat(prefixes, start, at):
                continue
            item, size = prefixes.values[at], size + 1
            query = _Query(limit, base, size, size + end - at - 1 + last_row - row, cursors)
            if levels.by_overlap or 1 / size >= levels.threshold:
                _add_list(pairs, levels, query, 1, (pairs.starts[item], pairs.starts[item + 1], 0))
            n_lists = _open_lists(pairs, levels, query, prefixes, start, at)
            depth = _merge_lists(pairs, levels, query, n_lists, max(depth, 1))

        lv.rank(levels, base, size, 1, depth, out, row)
    return base + size


@inlined
def _add_list(pairs: Pairs, levels: Levels, query: _Query, level: int, cursor: tuple) -> None:
    """Add the first N sessions of a list to a level. No later one can enter it."""
    (at, end, tag), new, n_new = cursor, levels.keys[-1], 0
    beyond, reached = tag + _last_key(levels, level), query.base + level
    while n_new < levels.top and at < end and pairs.entries[at] < beyond:
        session = ~pairs.entries[at] & ID_BITS
        if session >= query.limit:  # skip the sessions of this size that come too late
            at = seek(pairs.entries, at, end, pairs.entries[at] + session - query.limit + 1)
            continue
        new[n_new & ID_BITS], known = pairs.entries[at] - tag, levels.accumulator[session]
        levels.accumulator[session] = max(known, reached)
        at, n_new = at + 1, n_new + (known < reached)
    lv.merge(levels, level, new, n_new)


@inlined
def _open_lists(
    pairs: Pairs, levels: Levels, query: _Query, prefixes: Ragged, start: int, new: int
) -> int:
    """Set a cursor on each list that pairs the click at `new` with an earlier one, and count them.

    The lists are bisected in step, so that their waits for memory overlap.
    """
    item, cursors, n_lists, widest = np.int64(prefixes.values[new]), query.cursors, 0, 0
    for at in range(start, new):
        other = np.int64(prefixes.values[at])
        first, end = pairs.starts[max(item, other)], pairs.starts[max(item, other) + 1]
        if first < end and not is_repeat(prefixes, start, at):
            cursors[n_lists, AT], cursors[n_lists, END] = first, end
            cursors[n_lists, TAG] = min(item, other) << KEY_BITS
            cursors[n_lists, HEAD] = end - first  # for now, how much is left to bisect
            n_lists, widest = n_lists + 1, max(widest, end - first)
    first_key = key_of(levels.by_overlap, 2, 0) - query.limit + 1
    while widest > 1:
        for cursor in range(n_lists):
            half = cursors[cursor, HEAD] >> 1
            is_below = pairs.entries[cursors[cursor, AT] + half] < cursors[cursor, TAG] + first_key
            cursors[cursor, AT] += half * is_below
            cursors[cursor, HEAD] -= half
            prefetch(pairs.entries, cursors[cursor, AT] + (cursors[cursor, HEAD] >> 1))
        widest -= widest >> 1
    # Each is now one entry before its list. There is one, since the pairs with 0 come first.
    for cursor in range(n_lists - 1, -1, -1):
        n_lists = _move(pairs, cursors, cursor, n_lists, cursors[cursor, AT] + 1)
    return n_lists


@inlined
def _merge_lists(pairs: Pairs, levels: Levels, query: _Query, n_lists: int, depth: int) -> int:
    """Add the sessions of the open lists to their levels, and return the new depth.

    A session in m lists has an overlap of m + 1. The cursors stay sorted by head.
    """
    cursors, needed = query.cursors, 2  # the least overlap that can still reach the top N
    while needed - 1 <= n_lists:
        key = cursors[needed - 2, HEAD]  # the lowest that enough lists may have
        session = ~key & ID_BITS
        if _is_outranked(levels, query, needed, key, depth):
            needed += 1
            continue
        if n_lists == 1:
            _add_list(pairs, levels, query, 2, (cursors[0, AT], cursors[0, END], cursors[0, TAG]))
            return max(depth, 2)
        if not levels.by_overlap and key >> 32 < needed:  # too small to share so many
            key = key_of(False, needed, 0) - query.limit + 1
        elif session >= query.limit:
            key += session - query.limit + 1
        elif key == cursors[0, HEAD]:
            level = needed
            while level - 1 < n_lists and cursors[level - 1, HEAD] == key:
                level += 1
            if lv.insert(levels, level, key):
                levels.accumulator[session], depth = query.base + level, max(depth, level)
            key += 1
        behind = 0
        while behind < n_lists and cursors[behind, HEAD] < key:
            behind += 1
        for cursor in range(behind - 1, -1, -1):
            at, end, tag = cursors[cursor, AT], cursors[cursor, END], cursors[cursor, TAG]
            at = seek(pairs.entries, at, end, tag + key)
            n_lists = _move(pairs, cursors, cursor, n_lists, at)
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
def _is_outranked(levels: Levels, query: _Query, level: int, key: int, depth: int) -> bool:
    """Whether a session of this overlap and key misses the top N, now and as the prefix grows.

    Jaccard orders as overlap / (both sizes), so what is true at both ends is true between them.
    """
    size, least, most = key >> 32, query.size, query.final_size
    is_out = key > _last_key(levels, level)
    is_out |= not levels.by_overlap and level < levels.threshold * (least + size - level) - 1e-6
    for other in range(1, depth + 1):
        other_size = levels.keys[other, levels.top - 1] >> 32
        is_out |= (
            (levels.filled[other] == levels.top)
            & (level * (least + other_size) < other * (least + size))
            & (level * (most + other_size) < other * (most + size))
        )
    return is_out


@inlined
def _last_key(levels: Levels, level: int) -> int:
    """What a key must be below to enter a level."""
    return levels.keys[level, levels.top - 1] if levels.filled[level] == levels.top else PAST_KEYS
