"""The best sessions so far, kept as a prefix grows.

Among sessions that share equally many items with a prefix, the order is fixed whatever the
prefix: smaller first, then later. Each session gets a key that sorts that way. Level o holds the N
lowest keys among the sessions that share at least o items; any other session with o shared items
is beaten by all N of them. So the top N is a merge of a few sorted lists.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.jit import inlined
from gsla4rec.settings.samples import Neighbors
from gsla4rec.tables.ragged import Ragged

# A key is (size << 32) | (ID_BITS − session_id). Masking an index with this also tells the
# compiler that it is not negative, which spares a check.
ID_BITS = 2**31 - 1
NO_KEY = 2**62


class Found(NamedTuple):
    """Per prefix, best first."""

    neighbor_ids: Ragged
    overlap: Ragged
    jaccard: Ragged


class Levels(NamedTuple):
    top: int
    threshold: float
    by_overlap: bool  # then every key has size 0
    sizes: np.ndarray  # per session
    tally: np.ndarray  # a session shares `tally − base` items, so raising the base clears them all
    keys: np.ndarray  # [level, top + 1] the last column, and the first and last rows, are scratch
    filled: np.ndarray  # keys in each level
    heads: np.ndarray  # per level, the place and score of its best session not yet ranked
    scores: np.ndarray


def run_search(
    kernel: Callable[..., int],
    history: History,
    prefixes: Ragged,
    before: np.ndarray,
    settings: Neighbors,
    *own: Any,
) -> Found:
    """Give `kernel` its levels and its output. It returns a base that clears the tally."""
    n_sessions, top = history.n_sessions, settings.top
    keys = np.empty((count_levels(prefixes), top + 1), np.int64)
    filled, heads = np.zeros((2, len(keys)), np.int64)
    rules = top, settings.threshold, settings.rank_by == "overlap"
    offsets, columns = room_for(len(before), top)
    limits = np.minimum(before, n_sessions, dtype=np.int64)
    with history.borrow("tally", lambda: np.zeros(n_sessions + 1, np.uint16)) as tally:
        levels = Levels(*rules, history.sizes, tally, keys, filled, heads, np.zeros(len(keys)))
        tally[-1] = kernel(levels, int(tally[-1]), prefixes, limits, offsets, columns, *own)
    return as_found(offsets, columns)


def count_levels(prefixes: Ragged) -> int:
    return int(prefixes.lengths.max(initial=0)) + 2


def room_for(n_prefixes: int, top: int) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    columns = tuple(np.empty(n_prefixes * top, kind) for kind in (np.int32, np.int32, np.float64))
    return np.zeros(n_prefixes + 1, np.int64), columns


def as_found(offsets: np.ndarray, columns: tuple[np.ndarray, ...]) -> Found:
    return Found(*(Ragged(offsets, column[: offsets[-1]]) for column in columns))


@inlined
def key_of(by_overlap: bool, size: int, session: int) -> int:
    return size * (not by_overlap) << 32 | ID_BITS - session


@inlined
def cleared(levels: Levels, base: int, size: int, depth: int) -> int:
    """Forget a prefix of `size` items, and return the next one's base."""
    levels.filled[: depth + 1] = 0
    if base + size + len(levels.filled) < 2**16:
        return base + size
    levels.tally[:] = 0
    return 0


@inlined
def insert(levels: Levels, level: int, key: int) -> bool:
    """Whether the key entered its level."""
    slot = levels.filled[level]
    levels.filled[level] += slot < levels.top
    while slot and levels.keys[level, slot - 1] > key:
        levels.keys[level, slot] = levels.keys[level, slot - 1]
        slot -= 1
    levels.keys[level, slot] = key
    return slot < levels.top


@inlined
def merge(levels: Levels, level: int, new: np.ndarray, n_new: int) -> None:
    """Insert sorted keys, which have room for one more after them."""
    n_old, kept, old = levels.filled[level], levels.keys[level], levels.keys[0]
    total = levels.filled[level] = min(n_old + n_new, levels.top)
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
def rank(
    levels: Levels,
    base: int,
    size: int,
    lowest: int,
    depth: int,
    columns: tuple[np.ndarray, ...],
    found: int,
) -> int:
    """Merge the levels into `columns` from row `found` on, and return the next free row."""
    ids, overlaps, jaccards = columns
    heads, scores, threshold = levels.heads, levels.scores, levels.threshold
    bar, full = 0.0 if levels.by_overlap else threshold, found + levels.top
    for level in range(lowest, depth + 1):
        heads[level] = 0
        scores[level] = _score(levels, level, 0, size)
    while found < full:
        best, runner_up = 0, 0  # level 0 always scores 0
        for level in range(lowest, depth + 1):
            if _beats(levels, level, best):
                best, runner_up = level, best
            elif _beats(levels, level, runner_up):
                runner_up = level
        if not best or scores[best] < bar:
            break
        head, score, to_beat = heads[best], scores[best], scores[runner_up]
        while True:  # a run of sessions from the best level
            session = ~levels.keys[best, head & ID_BITS] & ID_BITS
            jaccard = best / (size + levels.sizes[session] - best) if levels.by_overlap else score
            at, is_here = found & ID_BITS, levels.tally[session] == base + best  # or it has risen
            ids[at], overlaps[at], jaccards[at] = session, best, jaccard
            found += is_here & (jaccard >= threshold)
            full -= is_here & (jaccard < threshold)
            head += 1
            score = _score(levels, best, head, size)
            if found == full or score <= to_beat or score < bar:
                break
        heads[best], scores[best] = head, score
    return found


@inlined
def _score(levels: Levels, level: int, head: int, size: int) -> float:
    """Of the session at a place in a level, taking the level for its overlap. 0 past the end."""
    if head >= levels.filled[level]:
        return 0.0
    own_size = levels.keys[level, head & ID_BITS] >> 32
    return float(level) if levels.by_overlap else level / (size + own_size - level)


@inlined
def _beats(levels: Levels, level: int, rival: int) -> bool:
    """Whether a level's head ranks before a rival level's. Ties go to the later session."""
    score, to_beat = levels.scores[level], levels.scores[rival]
    if score != to_beat or not score:
        return score > to_beat
    mine, theirs = levels.keys[level, levels.heads[level]], levels.keys[rival, levels.heads[rival]]
    return mine & ID_BITS < theirs & ID_BITS


@inlined
def extends_previous(prefixes: Ragged, before: np.ndarray, row: int) -> bool:
    """Whether a prefix is the one before it plus a click, and may see the same sessions."""
    if not row or before[row] != before[row - 1]:
        return False
    previous, start = prefixes.offsets[row - 1], prefixes.offsets[row]
    same = prefixes.offsets[row + 1] - start == start - previous + 1
    for at in range(start - previous if same else 0):
        same &= prefixes.values[previous + at] == prefixes.values[start + at]
    return same


@inlined
def is_repeat(prefixes: Ragged, start: int, at: int) -> bool:
    found = False
    for earlier in range(start, at):
        found |= prefixes.values[earlier] == prefixes.values[at]
    return found


@inlined
def seek(keys: np.ndarray, at: int, end: int, wanted: int) -> int:
    """The first place past `at` whose key is at least `wanted`, or `end`. It is usually near."""
    step = 1
    while at + step < end and keys[at + step] < wanted:
        at, step = at + step, 4 * step
    span = min(step, end - at)
    while span > 1:
        half = span >> 1
        at, span = at + half * (keys[at + half] < wanted), span - half
    return at + 1
