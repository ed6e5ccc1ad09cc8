"""The best sessions so far, kept as a prefix grows. Both kinds of search fill and rank them.

A session's *size* is its number of distinct items, and its *overlap* the number that it shares with
the prefix. Among sessions of equal overlap the order is the same for any prefix: smaller first,
then later. Each session gets a *key* that sorts that way. *Level* o keeps the N lowest keys among
the sessions that reached an overlap of o; any other with that overlap ranks below all N. So the
top N is a merge of a few sorted lists, and the next prefix of a session only has to update them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.jit import inlined
from gsla4rec.settings.samples import Neighbors
from gsla4rec.tables.ragged import Ragged

# A key is (size << 32) | (ID_BITS − session_id), so the session is `~key & ID_BITS`. Masking an
# index with ID_BITS tells the compiler that it is not negative, which spares a check.
ID_BITS = 2**31 - 1
NO_KEY = 2**62


class Found(NamedTuple):
    """Each prefix's neighbours, best first."""

    neighbor_ids: Ragged
    overlap: Ragged
    jaccard: Ragged


class Output(NamedTuple):
    """The arrays that a kernel writes a `Found` into."""

    offsets: np.ndarray
    ids: np.ndarray
    overlaps: np.ndarray
    jaccards: np.ndarray

    @classmethod
    def empty(cls, n_prefixes: int, top: int) -> Output:
        columns = (np.empty(n_prefixes * top, kind) for kind in (np.int32, np.int32, np.float64))
        return cls(np.zeros(n_prefixes + 1, np.int64), *columns)

    def found(self) -> Found:
        return Found(*(Ragged(self.offsets, column[: self.offsets[-1]]) for column in self[1:]))


class Levels(NamedTuple):
    top: int
    threshold: float
    by_overlap: bool  # then every key has size 0
    sizes: np.ndarray  # per session
    accumulator: np.ndarray  # per session: its overlap plus a *base*, which is raised to clear all
    keys: np.ndarray  # [level, top + 1] the last column, and the first and last rows, are scratch
    filled: np.ndarray  # keys in each level
    heads: np.ndarray  # per level, the position of its best session not yet ranked
    scores: np.ndarray  # and that session's score


def run_search(
    kernel: Callable[..., int],
    history: History,
    prefixes: Ragged,
    before: np.ndarray,
    settings: Neighbors,
) -> Output:
    """Call `kernel(levels, base, prefixes, before, out)`, which returns the next call's base."""
    n_sessions, top = history.n_sessions, settings.top
    keys = np.empty((count_levels(prefixes), top + 1), np.int64)
    filled, heads = np.zeros((2, len(keys)), np.int64)
    rules = top, settings.threshold, settings.rank_by == "overlap"
    out, before = Output.empty(len(before), top), np.minimum(before, n_sessions, dtype=np.int64)
    with history.buffers("accumulator", lambda: np.zeros(n_sessions + 1, np.uint16)) as counts:
        levels = Levels(*rules, history.sizes, counts, keys, filled, heads, np.zeros(len(keys)))
        counts[-1] = kernel(levels, int(counts[-1]), prefixes, before, out)
    return out


def count_levels(prefixes: Ragged) -> int:
    return int(prefixes.lengths.max(initial=0)) + 2


@inlined
def key_of(by_overlap: bool, size: int, session: int) -> int:
    return size * (not by_overlap) << 32 | ID_BITS - session


@inlined
def reset(levels: Levels, base: int, size: int, depth: int) -> int:
    """Empty the levels after a prefix of `size` items, and return the next prefix's base."""
    levels.filled[: depth + 1] = 0
    if base + size + len(levels.filled) < 2**16:
        return base + size
    levels.accumulator[:] = 0
    return 0


@inlined
def insert(levels: Levels, level: int, key: int) -> bool:
    """Insert a key in order, and return whether it is among the level's N lowest."""
    slot = levels.filled[level]
    levels.filled[level] += slot < levels.top
    while slot and levels.keys[level, slot - 1] > key:
        levels.keys[level, slot] = levels.keys[level, slot - 1]
        slot -= 1
    levels.keys[level, slot] = key
    return slot < levels.top


@inlined
def merge(levels: Levels, level: int, new: np.ndarray, n_new: int) -> None:
    """Merge `n_new` sorted keys into a level. `new` must have room for one more."""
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
            old_key, new_key = old[taken & ID_BITS], new[(at - taken) & ID_BITS]
            kept[at] = min(old_key, new_key)
            taken += old_key < new_key


@inlined
def rank(levels: Levels, base: int, size: int, low: int, depth: int, out: Output, row: int) -> None:
    """Merge levels `low` to `depth` into `out[row]`: the neighbours of a prefix of `size` items."""
    heads, scores, threshold = levels.heads, levels.scores, levels.threshold
    written, least_score = out.offsets[row], 0.0 if levels.by_overlap else threshold
    end = written + levels.top
    for level in range(low, depth + 1):
        heads[level] = 0
        scores[level] = _score(levels, level, 0, size)
    while written < end:
        best, second = 0, 0  # level 0 always scores 0
        for level in range(low, depth + 1):
            if _precedes(levels, level, best):
                best, second = level, best
            elif _precedes(levels, level, second):
                second = level
        if not best or scores[best] < least_score:
            break
        head, score, second_score = heads[best], scores[best], scores[second]
        while True:  # take sessions from the best level while it stays the best
            session = ~levels.keys[best, head & ID_BITS] & ID_BITS
            jaccard = best / (size + levels.sizes[session] - best) if levels.by_overlap else score
            is_current = levels.accumulator[session] == base + best  # else it has moved up a level
            at = written & ID_BITS
            out.ids[at], out.overlaps[at], out.jaccards[at] = session, best, jaccard
            written += is_current & (jaccard >= threshold)
            end -= is_current & (jaccard < threshold)
            head += 1
            score = _score(levels, best, head, size)
            if written == end or score <= second_score or score < least_score:
                break
        heads[best], scores[best] = head, score
    out.offsets[row + 1] = written


@inlined
def _score(levels: Levels, level: int, at: int, size: int) -> float:
    """The score of a level's session, taking the level for its overlap. It is 0 past the end."""
    if at >= levels.filled[level]:
        return 0.0
    session_size = levels.keys[level, at & ID_BITS] >> 32
    return float(level) if levels.by_overlap else level / (size + session_size - level)


@inlined
def _precedes(levels: Levels, one: int, other: int) -> bool:
    """Whether one level's head ranks before another's. Ties go to the later session."""
    score, other_score = levels.scores[one], levels.scores[other]
    if score != other_score or not score:
        return score > other_score
    key, other_key = levels.keys[one, levels.heads[one]], levels.keys[other, levels.heads[other]]
    return key & ID_BITS < other_key & ID_BITS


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
    """Whether the click at `at` is on an item that was clicked since `start`."""
    found = False
    for earlier in range(start, at):
        found |= prefixes.values[earlier] == prefixes.values[at]
    return found


@inlined
def seek(keys: np.ndarray, at: int, end: int, wanted: int) -> int:
    """Galloping search: the first position past `at` whose key is at least `wanted`, or `end`."""
    step = 1
    while at + step < end and keys[at + step] < wanted:
        at, step = at + step, 4 * step
    span = min(step, end - at)
    while span > 1:
        half = span >> 1
        at, span = at + half * (keys[at + half] < wanted), span - half
    return at + 1
