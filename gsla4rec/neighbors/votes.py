"""The kernel behind `evidence`: a prefix's matches, their votes, and the candidates.

Most items that get a vote are no candidates. So one pass over the matches' clicks works out just
the signals that nominate, and a second, over the candidates' clicks, the rest. Neither branches on
a click, because such branches cannot be predicted. Indexes are unsigned to spare a check for sign.
"""

from typing import NamedTuple

import numpy as np

from gsla4rec.neighbors.jit import inlined, kernel, prefetch, uncounted_kernel
from gsla4rec.neighbors.selection import mark_largest
from gsla4rec.tables.ragged import Ragged
from gsla4rec.tables.signals import SIGNALS, Signals

S = Signals()
N_SIGNALS = len(SIGNALS)
PREFIX_ITEMS = 40  # distinct items, from the end, that match and are candidates themselves
RECENCY_DECAY = 0.7  # the nth click from the end weighs n to the minus this
REACH = 40  # clicks on either side of an anchor; it bounds the cost of a robot's session
RULE_REACH = 10
# The signals that nominate candidates, and each one's share of `evidence.candidates`.
NOMINATING = (S.votes, S.rare_votes, S.votes_after, S.rules, S.fresh_votes)
SHARES = (0.5, 0.5, 0.3, 0.25, 0.25)

NOT_YET = 2 * REACH + 1  # the clicks since an item that has not come
NEARNESS = (1 / np.arange(2 * NOT_YET).clip(min=1)).astype(np.float32)
NEARNESS[NOT_YET:] = 0
RULE_NEARNESS = NEARNESS * (np.arange(2 * NOT_YET) <= RULE_REACH)

MATCH = np.dtype(
    [
        ("session", np.int32),
        ("anchor", np.int32),  # its place in the session, and later among the desk's `slots`
        ("recency", np.int32),  # of the anchor's item in the prefix: 0 for the last
        ("overlap", np.int32),
        ("weight", np.float32),
        ("rarity", np.float32),
        ("jaccard", np.float32),  # squared
        ("recent", np.float32),  # its similarity, decayed
        ("freshness", np.float32),
    ]
)


class Past(NamedTuple):
    clicks: Ragged
    sizes: np.ndarray
    freshness: np.ndarray
    postings: Ragged  # each item's latest sessions, latest first
    positions: np.ndarray  # of the item's last click in each


class Desk(NamedTuple):
    """Working arrays, reused from prefix to prefix.

    Each item that gets a vote has a slot; the prefix's own take the first, latest first.
    """

    match_of: np.ndarray  # by session; believed only where `matches` points back
    matches: np.ndarray
    similarities: np.ndarray  # by match
    is_neighbor: np.ndarray
    slot_of: np.ndarray  # by item: its slot plus 1, or 0
    items: np.ndarray  # by slot, as are the next five
    weights: np.ndarray  # 0 past the prefix's own
    last_voter: np.ndarray
    nominations: np.ndarray  # [len(NOMINATING), slot]; 0 between prefixes
    chosen: np.ndarray
    row_of: np.ndarray
    slots: np.ndarray  # of the matches' clicks, with a slot that no item has between matches
    voters: np.ndarray  # beside `slots`: twice the match, plus 1 at the item's first click in it
    scratch: np.ndarray

    @classmethod
    def of(cls, n_sessions: int, n_items: int, sessions_per_item: int) -> Desk:
        matches = min(PREFIX_ITEMS * sessions_per_item, n_sessions)
        clicks = matches * (2 * REACH + 2) + 2
        slots = min(n_items, clicks + PREFIX_ITEMS) + 1
        return cls(
            match_of=np.empty(n_sessions, np.int32),
            matches=np.empty(matches, MATCH),
            similarities=np.empty(matches, np.float32),
            is_neighbor=np.empty(matches, np.bool_),
            slot_of=np.zeros(n_items + 1, np.uint32),
            items=np.empty(slots, np.uint32),
            weights=np.empty(PREFIX_ITEMS + 1, np.float32),
            last_voter=np.empty(slots, np.int32),
            nominations=np.zeros((len(NOMINATING), slots), np.float32),
            chosen=np.zeros(slots, np.bool_),
            row_of=np.empty(slots, np.uint32),
            slots=np.empty(clicks, np.uint32),
            voters=np.empty(clicks, np.uint32),
            scratch=np.empty(2 * max(clicks, slots), np.int32),
        )


@kernel
def gather(
    past: Past, desk: Desk, prefixes: Ragged, n_neighbors: int, quotas: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Candidates per prefix, and each candidate's item, best voter (or −1) and signals."""
    counts, most = np.zeros(len(prefixes.offsets) - 1, np.int64), PREFIX_ITEMS + quotas.sum()
    items, best_voters = np.empty((2, len(counts) * most), np.int32)
    signals = np.empty((N_SIGNALS, len(items)), np.int32)
    tally = np.empty((most, N_SIGNALS), np.float32)
    bits, starts, written = tally.view(np.int32), np.empty_like(counts), 0
    for row, twin in enumerate(_earlier_twins(prefixes)):
        starts[row] = written
        if twin < row:
            counts[row] = counts[twin]
            for column in (items, best_voters):
                _copy(column, starts[twin], written, counts[row])
            for signal in range(N_SIGNALS):
                _copy(signals[signal], starts[twin], written, counts[row])
            written += counts[row]
            continue
        prefix = prefixes.values[prefixes.offsets[row] : prefixes.offsets[row + 1]]
        n_own, n_matches = find_matches(past, desk, prefix)
        n_slots, n_clicks = _vote(past, desk, n_own, n_matches, n_neighbors)
        count = counts[row] = _nominate(desk, n_own, n_slots, quotas, items[written:], tally)
        second_last = len(desk.items) + 1 if len(prefix) == 1 else int(prefix[-2] != prefix[-1])
        _describe(desk, n_clicks, second_last, tally, best_voters[written : written + count])
        forget(desk, n_slots)
        for signal in range(N_SIGNALS):
            rounded = signals[signal, written : written + count]
            for at in range(count):  # to 8 significant bits, which halves the table on disk
                rounded[at] = (bits[at, signal] + 0x8000) & -0x10000
        written += count
    return counts, items[:written], best_voters[:written], signals.view(np.float32)


@kernel
def _earlier_twins(prefixes: Ragged) -> np.ndarray:
    """For each prefix, an earlier row that is the same, or its own. In the news most have one."""
    twins = np.arange(len(prefixes.offsets) - 1)
    latest = np.zeros(4 * len(twins) + 1, np.int64)  # by hash; a collision only costs a twin
    for row in range(len(twins)):
        prefix, digest = prefixes.values[prefixes.offsets[row] : prefixes.offsets[row + 1]], 0
        for item in prefix:
            digest = (digest * 1_000_003 + item) % len(latest)
        earlier, latest[digest] = latest[digest], row
        start = prefixes.offsets[earlier]
        is_same = prefixes.offsets[earlier + 1] - start == len(prefix)
        for at in range(len(prefix) * is_same):
            is_same &= prefixes.values[start + at] == prefix[at]
        twins[row] = earlier if is_same else row
    return twins


@inlined
def _copy(column: np.ndarray, source: int, target: int, count: int) -> None:
    for at in range(count):
        column[target + at] = column[source + at]


@uncounted_kernel
def find_matches(past: Past, desk: Desk, prefix: np.ndarray) -> tuple[int, int]:
    """Seat the prefix's latest distinct items and fill `matches`. Return how many of each.

    Similarity is the shared items' part of the prefix's weight, over √size.
    """
    n_own = count = 0
    desk.weights[:], total_weight = 0, np.float32(0)
    for back in range(1, len(prefix) + 1):
        if n_own < PREFIX_ITEMS and not desk.slot_of[prefix[-back]]:
            desk.items[n_own], desk.last_voter[n_own] = prefix[-back], -1
            desk.weights[n_own] = back**-RECENCY_DECAY
            desk.slot_of[prefix[-back]] = n_own = n_own + 1
    for recency in range(n_own):
        item, weight = desk.items[recency], desk.weights[recency]
        first, last = past.postings.offsets[item], past.postings.offsets[item + 1]
        total_weight += weight
        for at in range(first, last):
            session = past.postings.values[at]
            prefetch(desk.match_of, past.postings.values[min(at + 16, last - 1)])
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
        size = past.sizes[match.session]
        desk.similarities[index] = match.weight / (total_weight * np.sqrt(np.float32(size)))
        match.rarity /= np.sqrt(np.float32(size))
        match.jaccard = np.float32(match.overlap / (n_own + size - match.overlap)) ** 2
        prefetch(past.clicks.offsets, match.session)
    return n_own, count


@uncounted_kernel
def _vote(past: Past, desk: Desk, n_own: int, n_matches: int, n_neighbors: int) -> tuple[int, int]:
    """Fill `nominations`, `slots` and `voters`. Return how many slots and clicks there are."""
    desk.is_neighbor[:n_matches] = False
    mark_largest(desk.similarities[:n_matches], n_neighbors, desk.is_neighbor, desk.scratch)
    votes, rare_votes, votes_after = desk.nominations[0], desk.nominations[1], desk.nominations[2]
    rules, fresh_votes = desk.nominations[3], desk.nominations[4]
    n_slots, n_clicks, between = np.uint32(n_own), np.uint32(1), len(desk.items) - 1
    desk.slots[0] = between
    for index in range(n_matches):
        ahead = desk.matches[min(index + 6, n_matches - 1)].session
        prefetch(past.clicks.values, past.clicks.offsets[ahead])
        prefetch(past.freshness, ahead * past.freshness.shape[1])
        match, similarity = desk.matches[index], desk.similarities[index]
        vote, rarity = similarity * desk.is_neighbor[index], match.rarity
        fresh, on_last = (
            similarity * past.freshness[match.session, 0],
            np.float32(not match.recency),
        )
        match.recent = similarity * past.freshness[match.session, 1]
        match.freshness = past.freshness[match.session, 2]
        first, anchor, last = window(past.clicks.offsets, match.session, match.anchor)
        match.anchor = n_clicks + anchor - first
        since, recency = np.uint32(NOT_YET), match.recency  # clicks since the anchor's item
        for click in past.clicks.values[first:last]:
            item = np.uint32(click)
            slot = min(np.uint32(desk.slot_of[item] - np.uint32(1)), n_slots)
            desk.items[n_slots], desk.last_voter[n_slots] = item, -1
            desk.slot_of[item] = slot + np.uint32(1)
            n_slots = np.uint32(n_slots + (slot == n_slots))
            is_first = desk.last_voter[slot] != index
            desk.last_voter[slot], once = index, np.float32(is_first)
            votes[slot] += vote * once
            rare_votes[slot] += rarity * once
            fresh_votes[slot] += fresh * once
            votes_after[slot] += similarity * NEARNESS[since]
            rules[slot] += on_last * RULE_NEARNESS[since]
            since = np.uint32(since * (slot != recency) + np.uint32(1))
            desk.slots[n_clicks], desk.voters[n_clicks] = slot, 2 * index + is_first
            n_clicks = np.uint32(n_clicks + 1)
        desk.slots[n_clicks] = between
        n_clicks = np.uint32(n_clicks + 1)
    return int(n_slots), int(n_clicks)


@uncounted_kernel
def _nominate(
    desk: Desk, n_own: int, n_slots: int, quotas: np.ndarray, items: np.ndarray, tally: np.ndarray
) -> int:
    """Give a row of `items` and `tally` to the prefix's items, and to the best by each signal."""
    desk.chosen[:n_own] = True
    for at in range(len(NOMINATING)):
        others = desk.nominations[at, n_own:n_slots]
        mark_largest(others, quotas[at], desk.chosen[n_own:], desk.scratch)
    count = 0
    for slot in range(n_slots):
        desk.scratch[count] = slot
        count += desk.chosen[slot]
    tally[:count] = 0
    for row, slot in enumerate(desk.scratch[:count]):
        desk.row_of[slot], items[row] = row, desk.items[slot]
        for at in range(len(NOMINATING)):
            tally[row, NOMINATING[at]] = desk.nominations[at, slot]
    return count


@uncounted_kernel
def _describe(
    desk: Desk, n_clicks: int, second_last: int, tally: np.ndarray, best_voters: np.ndarray
) -> None:
    """Add the signals that do not nominate. `second_last` is the slot of that click."""
    best_voters[:], n_picked, picked = -1, np.uint32(0), desk.scratch.view(np.uint32)
    for at in range(n_clicks):
        picked[n_picked] = at
        n_picked = np.uint32(n_picked + desk.chosen[desk.slots[at]])
    one, most = np.uint32(1), np.uint32(PREFIX_ITEMS)
    for at in picked[:n_picked]:
        row, index = desk.row_of[desk.slots[at]], desk.voters[at] >> one
        match, similarity = desk.matches[index], desk.similarities[index]
        once, signals = np.float32(desk.voters[at] & one), tally[row]
        signals[S.jaccard_votes] += match.jaccard * once
        signals[S.recent_votes] += match.recent * once
        signals[S.together] += np.float32(not match.recency) * once
        signals[S.latest] = max(signals[S.latest], match.freshness)
        is_best = similarity > signals[S.similarity]
        best_voters[row] += is_best * (match.session - best_voters[row])
        signals[S.similarity] = max(signals[S.similarity], similarity)
        distance = match.anchor - np.int32(at)
        signals[S.votes_before] += similarity * (distance > 0) / np.float32(max(distance, 1))
        previous, following = desk.slots[at - one], desk.slots[at + one]
        signals[S.followed_any] += desk.weights[min(previous, most)]
        signals[S.preceded_any] += desk.weights[min(following, most)]
        signals[S.followed] += np.float32(previous == 0)
        signals[S.preceded] += np.float32(following == 0)
        earlier = desk.slots[max(at, np.uint32(2)) - np.uint32(2)]
        signals[S.continued] += np.float32((previous == 0) & (earlier == second_last))


@uncounted_kernel
def forget(desk: Desk, n_slots: int) -> None:
    for item in desk.items[:n_slots]:
        desk.slot_of[item] = 0
    desk.chosen[:n_slots] = False
    for at in range(len(NOMINATING)):
        desk.nominations[at, :n_slots] = 0


@inlined
def window(offsets: np.ndarray, session: int, position: int) -> tuple[int, int, int]:
    """Where the clicks that a match votes for begin, its anchor, and where they end."""
    anchor = offsets[session] + position
    return (
        max(offsets[session], anchor - REACH),
        anchor,
        min(offsets[session + 1], anchor + REACH + 1),
    )
