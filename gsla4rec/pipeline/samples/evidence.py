"""What earlier sessions say about the next click: candidate items, each with its signals.

A prefix matches the latest sessions that hold one of its latest items. A match is anchored at
the latest prefix item that it shares, and votes for the clicks around that anchor.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gsla4rec.pipeline.samples.history import History
from gsla4rec.pipeline.samples.jit import inlined, kernel, prefetch, uncounted_kernel
from gsla4rec.pipeline.samples.shelf import Arrays
from gsla4rec.ragged import Ragged, offsets_of
from gsla4rec.settings.samples import Evidence
from gsla4rec.signals import SIGNALS, Signals

S = Signals()
N_SIGNALS = len(SIGNALS)
PREFIX_ITEMS = 40  # distinct items, from the end, that match and are candidates themselves
RECENCY_DECAY = 0.7  # the nth click from the end weighs n to the minus this
REACH = 40  # clicks on either side of an anchor; it bounds the cost of a robot's session
RULE_REACH = 10
# The signals that nominate candidates, and each one's share of `evidence.candidates`.
NOMINATING = (S.votes, S.rare_votes, S.votes_after, S.rules, S.fresh_votes)
SHARES = (0.5, 0.5, 0.3, 0.25, 0.25)

MATCH = np.dtype(
    [
        ("session", np.int32),
        ("anchor", np.int32),  # its place in the history's clicks, counted from the session's first
        ("recency", np.int32),  # of the anchor's item in the prefix: 0 for the last
        ("overlap", np.int32),
        ("weight", np.float32),
        ("rarity", np.float32),
    ]
)


class Past(NamedTuple):
    clicks: Ragged
    sizes: np.ndarray
    freshness: np.ndarray
    postings: Ragged  # each item's latest sessions, latest first
    positions: np.ndarray  # of the item's last click in each


class _Desk(NamedTuple):
    """Working arrays, reused from prefix to prefix.

    Each item that gets a vote has a slot; the prefix's own take the first, latest first.
    `slot_of` and `match_of` are believed only where `items` and `matches` point back, so they are
    never cleared.
    """

    match_of: np.ndarray  # by session
    matches: np.ndarray
    similarities: np.ndarray  # by match
    slot_of: np.ndarray  # by item; the rest are by slot
    items: np.ndarray
    weights: np.ndarray
    tally: np.ndarray
    last_voter: np.ndarray
    best_voter: np.ndarray
    chosen: np.ndarray
    scratch: np.ndarray


class Candidates(NamedTuple):
    """The rows of `evidence` for some prefixes."""

    sizes: np.ndarray  # how many rows each prefix has
    items: np.ndarray
    neighbors: np.ndarray  # −1 where no session voted
    signals: np.ndarray  # [len(SIGNALS), rows]

    def to_arrow(self) -> dict[str, pa.Array]:
        return {
            "item_id": pa.array(self.items),
            "neighbor_id": pa.array(self.neighbors, mask=self.neighbors < 0),
            **dict(zip(SIGNALS, map(pa.array, self.signals), strict=True)),
        }


def gather_evidence(history: History, prefixes: Ragged, settings: Evidence) -> Candidates:
    quotas = np.ceil(np.multiply(SHARES, settings.candidates)).astype(np.int64)
    with _borrow_desk(history, settings) as desk:
        counts, items, neighbors, signals = _gather(
            recent_past(history, settings), desk, prefixes, settings.neighbors, quotas
        )
    return Candidates(counts, items, neighbors, signals[:, : len(items)])


def voters(
    history: History, prefix: np.ndarray, settings: Evidence
) -> Iterator[tuple[int, float, np.ndarray]]:
    """A prefix's matches, best first: the session, its similarity, and the clicks it votes for."""
    with _borrow_desk(history, settings) as desk:
        count = _match(recent_past(history, settings), desk, _seat_prefix(desk, prefix))
        for index in np.argsort(-desk.similarities[:count], kind="stable"):
            session, anchor = desk.matches[index].item()[:2]
            first, _, last = _window(history.clicks.offsets, session, anchor)
            yield session, float(desk.similarities[index]), history.clicks.values[first:last]


def recent_past(history: History, settings: Evidence) -> Past:
    def invert() -> Iterator[Arrays]:
        starts = offsets_of(history.frequencies.clip(max=settings.sessions_per_item))
        yield {"starts": starts}
        latest_first = np.arange(history.n_sessions - 1, -1, -1, dtype=np.int32)
        for _, sessions, positions in history.postings(latest_first, starts):
            yield {"sessions": sessions, "positions": positions}

    latest = history.shelf.group(f"latest_{settings.sessions_per_item}", invert)
    postings = Ragged(latest["starts"], latest["sessions"])
    return Past(history.clicks, history.sizes, history.freshness, postings, latest["positions"])


def _borrow_desk(history: History, settings: Evidence) -> AbstractContextManager[_Desk]:
    return history.borrow(settings, lambda: _make_desk(history, settings))


def _make_desk(history: History, settings: Evidence) -> _Desk:
    matches, slots = PREFIX_ITEMS * settings.sessions_per_item, history.n_items + 1
    return _Desk(
        match_of=np.empty(history.n_sessions, np.int32),
        matches=np.empty(matches, MATCH),
        similarities=np.empty(matches, np.float32),
        slot_of=np.empty(slots, np.int32),
        items=np.empty(slots, np.int32),
        weights=np.empty(PREFIX_ITEMS, np.float32),
        tally=np.empty((slots, N_SIGNALS), np.float32),
        last_voter=np.empty(slots, np.int32),
        best_voter=np.empty(slots, np.int32),
        chosen=np.empty(slots, np.bool_),
        scratch=np.empty(max(matches, slots), np.float32),
    )


@kernel
def _gather(
    past: Past, desk: _Desk, prefixes: Ragged, n_neighbors: int, quotas: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    counts = np.zeros(len(prefixes.offsets) - 1, np.int64)
    capacity = len(counts) * (PREFIX_ITEMS + quotas.sum())
    items, neighbors = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    # Signals are rounded to 8 significant bits, which halves the table on disk.
    signals, bits = np.empty((N_SIGNALS, capacity), np.int32), desk.tally.view(np.int32)
    written = 0
    for row in range(len(counts)):
        prefix = prefixes.values[prefixes.offsets[row] : prefixes.offsets[row + 1]]
        n_own = _seat_prefix(desk, prefix)
        n_matches = _match(past, desk, n_own)
        second_last = prefix[-2] if len(prefix) > 1 else 0
        n_slots = _vote(past, desk, n_own, n_matches, n_neighbors, second_last)
        _nominate(desk, n_own, n_slots, quotas)
        for slot in range(n_slots):
            if desk.chosen[slot]:
                items[written], neighbors[written] = desk.items[slot], desk.best_voter[slot]
                for signal in range(N_SIGNALS):
                    signals[signal, written] = (bits[slot, signal] + 0x8000) & -0x10000
                written += 1
                counts[row] += 1
    return counts, items[:written], neighbors[:written], signals.view(np.float32)


@uncounted_kernel
def _seat_prefix(desk: _Desk, prefix: np.ndarray) -> int:
    """Give the prefix's latest distinct items their slots and weights, and count them."""
    n_own = 0
    for back in range(1, len(prefix) + 1):
        if n_own < PREFIX_ITEMS and _slot(desk, prefix[-back], n_own) == n_own:
            desk.weights[n_own] = back**-RECENCY_DECAY
            n_own += 1
    return n_own


@uncounted_kernel
def _match(past: Past, desk: _Desk, n_own: int) -> int:
    """Fill `matches`. Similarity is the shared items' part of the prefix's weight, over √size."""
    count, total_weight = 0, np.float32(0)
    for recency in range(n_own):
        item, weight = desk.items[recency], desk.weights[recency]
        first, last = past.postings.offsets[item], past.postings.offsets[item + 1]
        total_weight += weight
        for at in range(first, last):
            session = past.postings.values[at]
            index = desk.match_of[session]
            if not 0 <= index < count or desk.matches[index].session != session:
                index = desk.match_of[session] = count
                count += 1
                match = desk.matches[index]
                match.session, match.anchor, match.recency = session, past.positions[at], recency
                match.overlap, match.weight, match.rarity = 0, 0, 0
            match = desk.matches[index]
            match.overlap += 1
            match.weight += weight
            match.rarity += weight / (last - first + 2)
    for index in range(count):
        match = desk.matches[index]
        root_size = np.sqrt(np.float32(past.sizes[match.session]))
        desk.similarities[index] = match.weight / (total_weight * root_size)
        match.rarity /= root_size
        prefetch(past.clicks.offsets, match.session)
    return count


@uncounted_kernel
def _vote(
    past: Past, desk: _Desk, n_own: int, n_matches: int, n_neighbors: int, second_last: int
) -> int:
    """Fill `tally`, and count the slots in use."""
    tally, clicks, n_slots = desk.tally, past.clicks.values, n_own
    bar, ties = _cutoff(desk.similarities[:n_matches], n_neighbors, desk.scratch)
    for index in range(n_matches):
        ahead = desk.matches[min(index + 4, n_matches - 1)].session
        prefetch(clicks, past.clicks.offsets[ahead])
        prefetch(past.freshness, ahead * past.freshness.shape[1])
        match, similarity = desk.matches[index], desk.similarities[index]
        session, on_last = match.session, match.recency == 0
        ties -= similarity == bar
        vote = (
            similarity if similarity > bar or (similarity == bar and ties >= 0) else np.float32(0)
        )
        jaccard = np.float32(match.overlap / (n_own + past.sizes[session] - match.overlap))
        first, anchor, last = _window(past.clicks.offsets, session, match.anchor)
        since, previous = 0, -1  # clicks since the anchor's item; the slot of the click before
        for at in range(first, last):
            slot = _slot(desk, clicks[at], n_slots)
            n_slots += slot == n_slots
            if desk.last_voter[slot] != session:
                desk.last_voter[slot] = session
                tally[slot, S.votes] += vote
                tally[slot, S.rare_votes] += match.rarity
                tally[slot, S.jaccard_votes] += jaccard * jaccard
                tally[slot, S.fresh_votes] += similarity * past.freshness[session, 0]
                tally[slot, S.recent_votes] += similarity * past.freshness[session, 1]
                tally[slot, S.together] += np.float32(on_last)
                tally[slot, S.latest] = max(tally[slot, S.latest], past.freshness[session, 2])
                if similarity > tally[slot, S.similarity]:
                    tally[slot, S.similarity], desk.best_voter[slot] = similarity, session
            if since:
                nearness = np.float32(1) / np.float32(since)
                tally[slot, S.votes_after] += similarity * nearness
                if on_last and since <= RULE_REACH:
                    tally[slot, S.rules] += nearness
                since += 1
            if at < anchor:
                tally[slot, S.votes_before] += similarity / np.float32(anchor - at)
            if 0 <= previous < n_own:
                tally[slot, S.followed_any] += desk.weights[previous]
                if previous == 0:
                    tally[slot, S.followed] += 1
                    tally[slot, S.continued] += at - first > 1 and clicks[at - 2] == second_last
            if previous >= 0 and slot < n_own:
                tally[previous, S.preceded_any] += desk.weights[slot]
                tally[previous, S.preceded] += slot == 0
            if slot == match.recency:
                since = 1
            previous = slot
    return n_slots


@uncounted_kernel
def _nominate(desk: _Desk, n_own: int, n_slots: int, quotas: np.ndarray) -> None:
    """Mark as `chosen` the prefix's items, and the best of the others by each signal."""
    for slot in range(n_slots):
        desk.chosen[slot] = slot < n_own
    for nominator in range(len(NOMINATING)):
        votes = desk.tally[n_own:n_slots, NOMINATING[nominator]]
        bar, ties = _cutoff(votes, quotas[nominator], desk.scratch)
        for at in range(len(votes)):
            is_tied = (votes[at] == bar) & (bar > 0)
            ties -= is_tied
            desk.chosen[n_own + at] |= (votes[at] > bar) | (is_tied & (ties >= 0))


@inlined
def _slot(desk: _Desk, item: int, n_slots: int) -> int:
    """The item's slot. If it has none, it gets slot `n_slots`, cleared."""
    slot = desk.slot_of[item]
    if not 0 <= slot < n_slots or desk.items[slot] != item:
        slot = n_slots
        desk.slot_of[item], desk.items[slot] = slot, item
        desk.last_voter[slot] = desk.best_voter[slot] = -1
        for signal in range(N_SIGNALS):
            desk.tally[slot, signal] = 0
    return slot


@inlined
def _window(offsets: np.ndarray, session: int, position: int) -> tuple[int, int, int]:
    """Where the clicks that a match votes for begin, its anchor, and where they end."""
    anchor = offsets[session] + position
    return (
        max(offsets[session], anchor - REACH),
        anchor,
        min(offsets[session + 1], anchor + REACH + 1),
    )


@uncounted_kernel
def _cutoff(values: np.ndarray, count: int, scratch: np.ndarray) -> tuple[Any, Any]:
    """The least of the `count` largest positive values, and how many equal to it are among them.

    Non-negative floats order as their bits do, so the answer is built bit by bit, each bit by a
    count that has no branch and runs in vector registers.
    """
    size = 0
    for value in values:
        scratch[size] = value
        size += value > 0
    if size <= count:
        return np.float32(0), count
    bits, bar = scratch.view(np.int32), np.int32(0)
    for place in range(30, -1, -1):
        trial = np.int32(bar | 1 << place)
        if _count_from(bits, size, trial) >= count:
            bar = trial
    above = _count_from(bits, size, np.int32(bar + 1))
    bits[0] = bar
    return scratch[0], count - above


@inlined
def _count_from(bits: np.ndarray, size: int, lowest: np.int32) -> np.int32:
    count = np.int32(0)
    for at in range(size):
        count = np.int32(count + (bits[at] >= lowest))
    return count
