"""What earlier sessions say about the next click: candidate items, each with its signals.

A prefix matches the latest sessions that hold one of its latest items. A match is anchored at
the latest prefix item that it shares, and votes for the clicks around that anchor.
"""

import numpy as np
import pyarrow as pa

from gsla4rec.pipeline.samples.history import History
from gsla4rec.pipeline.samples.jit import inlined, kernel
from gsla4rec.ragged import Ragged
from gsla4rec.settings.samples import Evidence
from gsla4rec.signals import SIGNALS, Signals

S = Signals()
N_SIGNALS = len(SIGNALS)
PREFIX_ITEMS = 40  # distinct items, from the end, that match and are candidates themselves
REACH = 40  # clicks on either side of an anchor; it bounds the cost of a robot's session
RULE_REACH = 10
# The signals that nominate candidates, and each one's share of `evidence.candidates`.
NOMINATING = (S.votes, S.rare_votes, S.votes_after, S.rules, S.fresh_votes)
SHARES = (0.5, 0.5, 0.3, 0.25, 0.25)

MATCH = np.dtype(
    [
        ("session", np.int32),
        ("anchor", np.int32),  # position in the session
        ("recency", np.int32),  # of the anchor's item in the prefix: 0 for the last
        ("overlap", np.int32),
        ("weight", np.float32),
        ("rarity", np.float32),
    ]
)


def gather_evidence(
    history: History, prefixes: Ragged, settings: Evidence
) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """How many candidates each prefix has, and the candidates' columns of `evidence`."""
    quotas = np.ceil(np.multiply(SHARES, settings.candidates)).astype(np.int64)
    counts, items, neighbors, signals = _gather(
        history.clicks,
        history.sizes,
        history.index(History.freshness),
        *history.index(History.latest_first),
        prefixes,
        settings.sessions_per_item,
        settings.neighbors,
        quotas,
    )
    columns = {"item_id": pa.array(items), "neighbor_id": pa.array(neighbors, mask=neighbors < 0)}
    return counts, columns | {
        name: pa.array(signals[at, : len(items)]) for at, name in enumerate(SIGNALS)
    }


@kernel
def _gather(
    clicks: Ragged,
    sizes: np.ndarray,
    freshness: np.ndarray,
    postings: Ragged,
    positions: np.ndarray,
    prefixes: Ragged,
    per_item: int,
    n_neighbors: int,
    quotas: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    n_prefixes, n_items = len(prefixes.offsets) - 1, len(postings.offsets) - 1
    capacity = n_prefixes * (PREFIX_ITEMS + quotas.sum())
    counts = np.zeros(n_prefixes, np.int64)
    out_items, out_neighbors = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    out_signals = np.empty((N_SIGNALS, capacity), np.float32)
    written = 0

    matches = np.empty(PREFIX_ITEMS * per_item, MATCH)
    match_of = np.empty(len(sizes), np.int32)
    similarities = np.empty(len(matches), np.float32)
    # Every item that gets a vote has a slot. The prefix's own take the first, latest first.
    slot_of, items = np.empty(n_items, np.int32), np.empty(n_items, np.int32)
    tally = np.empty((n_items, N_SIGNALS), np.float32)
    voter, best_voter = np.empty(n_items, np.int32), np.empty(n_items, np.int32)
    chosen = np.empty(n_items, np.bool_)
    weights = np.empty(PREFIX_ITEMS, np.float32)
    heap = np.empty(max(n_neighbors, quotas.max()), np.float32)

    for row in range(n_prefixes):
        start, end = prefixes.offsets[row], prefixes.offsets[row + 1]
        n_own = 0
        for at in range(end - 1, start - 1, -1):
            item = prefixes.values[at]
            if n_own < PREFIX_ITEMS and not _has_slot(item, slot_of, items, n_own):
                _open_slot(item, n_own, slot_of, items, tally, voter, best_voter)
                weights[n_own] = (end - at) ** -0.7
                n_own += 1
        n_slots = n_own

        n_matches, total_weight = 0, np.float32(0)
        for recency in range(n_own):
            first, last = postings.offsets[items[recency]], postings.offsets[items[recency] + 1]
            last = min(last, first + per_item)
            total_weight += weights[recency]
            for at in range(first, last):
                session = postings.values[at]
                index = match_of[session]
                if not (0 <= index < n_matches and matches[index].session == session):
                    index = match_of[session] = n_matches
                    n_matches += 1
                    match = matches[index]
                    match.session, match.anchor, match.recency = session, positions[at], recency
                    match.overlap, match.weight, match.rarity = 0, 0, 0
                match = matches[index]
                match.overlap += 1
                match.weight += weights[recency]
                match.rarity += weights[recency] / (last - first + 2)
        for index in range(n_matches):
            match = matches[index]
            similarities[index] = match.weight / total_weight / np.sqrt(sizes[match.session])
        bar, ties = _cutoff(similarities[:n_matches], n_neighbors, heap)

        for index in range(n_matches):
            match, similarity = matches[index], similarities[index]
            session, size = match.session, sizes[match.session]
            ties -= similarity == bar
            is_neighbor = similarity > bar or (similarity == bar and ties >= 0)
            jaccard = match.overlap / (n_own + size - match.overlap)
            on_last = match.recency == 0
            anchor = clicks.offsets[session] + match.anchor
            first = max(clicks.offsets[session], anchor - REACH)
            last = min(clicks.offsets[session + 1], anchor + REACH + 1)
            since, previous = 0, -1  # clicks since the anchor's item; the slot of the last click
            for at in range(first, last):
                item = clicks.values[at]
                if not _has_slot(item, slot_of, items, n_slots):
                    _open_slot(item, n_slots, slot_of, items, tally, voter, best_voter)
                    n_slots += 1
                slot = slot_of[item]
                if voter[slot] != session:
                    voter[slot] = session
                    tally[slot, S.votes] += similarity * is_neighbor
                    tally[slot, S.rare_votes] += match.rarity / np.sqrt(size)
                    tally[slot, S.jaccard_votes] += jaccard * jaccard
                    tally[slot, S.fresh_votes] += similarity * freshness[session, 0]
                    tally[slot, S.recent_votes] += similarity * freshness[session, 1]
                    tally[slot, S.together] += on_last
                    tally[slot, S.latest] = max(tally[slot, S.latest], freshness[session, 2])
                    if similarity > tally[slot, S.similarity]:
                        tally[slot, S.similarity], best_voter[slot] = similarity, session
                if since:
                    tally[slot, S.votes_after] += similarity / since
                    if on_last and since <= RULE_REACH:
                        tally[slot, S.rules] += 1 / since
                    since += 1
                if at < anchor:
                    tally[slot, S.votes_before] += similarity / (anchor - at)
                if 0 <= previous < n_own:
                    tally[slot, S.followed_any] += weights[previous]
                    if previous == 0:
                        tally[slot, S.followed] += 1
                        if end - start > 1 and at - first > 1:
                            tally[slot, S.continued] += (
                                clicks.values[at - 2] == prefixes.values[end - 2]
                            )
                if previous >= 0 and slot < n_own:
                    tally[previous, S.preceded_any] += weights[slot]
                    tally[previous, S.preceded] += slot == 0
                if slot == match.recency:
                    since = 1
                previous = slot

        for slot in range(n_slots):
            chosen[slot] = slot < n_own
        for nominator in range(len(NOMINATING)):
            votes = tally[n_own:n_slots, NOMINATING[nominator]]
            bar, ties = _cutoff(votes, quotas[nominator], heap)
            for at in range(len(votes)):
                ties -= votes[at] == bar
                chosen[n_own + at] |= votes[at] > bar or (votes[at] == bar > 0 and ties >= 0)
        for slot in range(n_slots):
            if chosen[slot]:
                out_items[written], out_neighbors[written] = items[slot], best_voter[slot]
                for signal in range(N_SIGNALS):
                    out_signals[signal, written] = tally[slot, signal]
                written += 1
                counts[row] += 1
    return counts, out_items[:written], out_neighbors[:written], out_signals


@inlined
def _has_slot(item: int, slot_of: np.ndarray, items: np.ndarray, n_slots: int) -> bool:
    """A sparse set: `slot_of` is believed only where `items` agrees, so it is never cleared."""
    slot = slot_of[item]
    return 0 <= slot < n_slots and items[slot] == item


@inlined
def _open_slot(
    item: int,
    slot: int,
    slot_of: np.ndarray,
    items: np.ndarray,
    tally: np.ndarray,
    voter: np.ndarray,
    best_voter: np.ndarray,
) -> None:
    slot_of[item], items[slot] = slot, item
    voter[slot] = best_voter[slot] = -1
    for signal in range(N_SIGNALS):
        tally[slot, signal] = 0


@kernel
def _cutoff(values: np.ndarray, count: int, heap: np.ndarray) -> tuple[float, int]:
    """The least of the `count` largest values, and how many values equal to it are among them."""
    if len(values) <= count:
        return np.float32(0), count
    heap[:count] = 0
    for value in values:
        if value > heap[0]:
            at = 0
            while 2 * at + 1 < count:
                child = 2 * at + 1
                child += child + 1 < count and heap[child + 1] < heap[child]
                if heap[child] >= value:
                    break
                heap[at], at = heap[child], child
            heap[at] = value
    ties = 0
    for at in range(count):
        ties += heap[at] == heap[0]
    return heap[0], ties
