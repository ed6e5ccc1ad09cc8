"""The kernel behind `evidence`: a prefix's matches, their votes, and the candidates.

Most items that get a vote are no candidates. So one pass over the matches' clicks sums just the
signals that select candidates, and a second, over the candidates' clicks, the rest. Neither
branches on a click, because such branches cannot be predicted: they multiply by 0 or 1 instead.
Indexes are unsigned to spare numba's check for negative ones.
"""

from typing import NamedTuple

import numpy as np

from gsla4rec.neighbors.jit import borrowing_kernel, inlined, kernel, prefetch
from gsla4rec.neighbors.selection import mark_largest
from gsla4rec.tables.ragged import Ragged
from gsla4rec.tables.signals import SIGNALS, Signals

S = Signals()
N_SIGNALS = len(SIGNALS)
PREFIX_ITEMS = 40  # distinct items, from the end, that match and are candidates themselves
RECENCY_DECAY = 0.7  # the nth click from the end weighs n to the minus this
WINDOW = 40  # clicks on either side of an anchor; it bounds the cost of a robot's session
RULE_WINDOW = 10
# The signals that select candidates, and each one's share of `evidence.candidates`.
SELECTING = (S.votes, S.rare_votes, S.votes_after, S.rules, S.fresh_votes)
SHARES = (0.5, 0.5, 0.3, 0.25, 0.25)

# A click's weight by its distance after the anchor's item. Before that item, distances start at:
FAR = 2 * WINDOW + 1
NEARNESS = (1 / np.arange(2 * FAR).clip(min=1)).astype(np.float32)
NEARNESS[FAR:] = 0
RULE_NEARNESS = NEARNESS * (np.arange(2 * FAR) <= RULE_WINDOW)

MATCH = np.dtype(
    [
        ("session", np.int32),
        ("anchor", np.int32),  # its position in the session, and after `_vote`, in `Buffers.slots`
        ("recency", np.int32),  # of the anchor's item in the prefix: 0 for the last
        ("overlap", np.int32),
        ("weight", np.float32),  # of the shared items
        ("rarity", np.float32),  # the same, each over its number of postings
        ("jaccard", np.float32),  # squared
        ("recent", np.float32),  # its similarity, decayed
        ("freshness", np.float32),
    ]
)


class RecentIndex(NamedTuple):
    clicks: Ragged  # this and the next two are the history's
    sizes: np.ndarray
    freshness: np.ndarray
    postings: Ragged  # each item's latest sessions, latest first
    positions: np.ndarray  # of the item's last click in each


class Buffers(NamedTuple):
    """Working arrays, reused from prefix to prefix.

    Each item that gets a vote has a *slot*, a dense number that keeps its sums in the CPU's cache.
    The prefix's own items take the first slots, latest first.
    """

    match_of: np.ndarray  # by session. Never cleared: it is valid where `matches` points back
    matches: np.ndarray
    similarities: np.ndarray  # by match, as is the next
    is_neighbor: np.ndarray
    slot_of: np.ndarray  # by item: its slot plus 1, or 0
    items: np.ndarray  # by slot, as are the next five
    weights: np.ndarray  # 0 past the prefix's own
    last_voter: np.ndarray
    sums: np.ndarray  # [len(SELECTING), slot]; 0 between prefixes
    is_candidate: np.ndarray
    row_of: np.ndarray  # among the prefix's candidates
    slots: np.ndarray  # of the matches' clicks, with an unused slot as a separator between matches
    voters: np.ndarray  # beside `slots`: twice the match, plus 1 at the item's first click in it
    scratch: np.ndarray

    @classmethod
    def of(cls, n_sessions: int, n_items: int, sessions_per_item: int) -> Buffers:
        matches = min(PREFIX_ITEMS * sessions_per_item, n_sessions)
        clicks = matches * (2 * WINDOW + 2) + 2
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
            sums=np.zeros((len(SELECTING), slots), np.float32),
            is_candidate=np.zeros(slots, np.bool_),
            row_of=np.empty(slots, np.uint32),
            slots=np.empty(clicks, np.uint32),
            voters=np.empty(clicks, np.uint32),
            scratch=np.empty(2 * max(clicks, slots), np.int32),
        )


@kernel
def gather(
    index: RecentIndex, work: Buffers, prefixes: Ragged, n_neighbors: int, quotas: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Candidates per prefix, and each candidate's item, best voter (or −1) and signals."""
    counts, most = np.zeros(len(prefixes.offsets) - 1, np.int64), PREFIX_ITEMS + quotas.sum()
    columns = np.empty((N_SIGNALS + 2, len(counts) * most), np.int32)
    signals, items, best_voters = columns[:N_SIGNALS], columns[-2], columns[-1]
    table = np.empty((most, N_SIGNALS), np.float32)  # the signals of one prefix's candidates
    bits, starts, written = table.view(np.int32), np.empty_like(counts), 0
    for row, original in enumerate(_earlier_duplicates(prefixes)):
        starts[row] = written
        if original < row:
            count = counts[row] = counts[original]
            for column in columns:
                source, copy = column[starts[original] :], column[written:]
                for at in range(count):
                    copy[at] = source[at]
            written += count
            continue
        prefix = prefixes.values[prefixes.offsets[row] : prefixes.offsets[row + 1]]
        n_own, n_matches = find_matches(index, work, prefix)
        n_slots, n_clicks = _vote(index, work, n_own, n_matches, n_neighbors)
        count = counts[row] = _select(work, n_own, n_slots, quotas, items[written:], table)
        second_last = len(work.items) + 1 if len(prefix) == 1 else int(prefix[-2] != prefix[-1])
        _other_signals(work, n_clicks, second_last, table, best_voters[written : written + count])
        clear(work, n_slots)
        for signal in range(N_SIGNALS):
            rounded = signals[signal, written : written + count]
            for at in range(count):  # to 8 significant bits, which halves the table on disk
                rounded[at] = (bits[at, signal] + 0x8000) & -0x10000
        written += count
    return counts, items[:written], best_voters[:written], signals.view(np.float32)


@kernel
def _earlier_duplicates(prefixes: Ragged) -> np.ndarray:
    """For each prefix, an earlier row that is the same, or its own. In news logs most have one."""
    originals = np.arange(len(prefixes.offsets) - 1)
    latest = np.zeros(4 * len(originals) + 1, np.int64)  # by hash; a collision only costs time
    for row in range(len(originals)):
        prefix, digest = prefixes.values[prefixes.offsets[row] : prefixes.offsets[row + 1]], 0
        for item in prefix:
            digest = (digest * 1_000_003 + item) % len(latest)
        earlier, latest[digest] = latest[digest], row
        start = prefixes.offsets[earlier]
        is_same = prefixes.offsets[earlier + 1] - start == len(prefix)
        for at in range(len(prefix) * is_same):
            is_same &= prefixes.values[start + at] == prefix[at]
        originals[row] = earlier if is_same else row
    return originals


@borrowing_kernel
def find_matches(index: RecentIndex, work: Buffers, prefix: np.ndarray) -> tuple[int, int]:
    """Give slots to the prefix's latest distinct items and fill `matches`. Return both counts.

    Similarity is the shared items' part of the prefix's weight, over √(the match's size).
    """
    n_own = count = 0
    work.weights[:], total_weight = 0, np.float32(0)
    for back in range(1, len(prefix) + 1):
        if n_own < PREFIX_ITEMS and not work.slot_of[prefix[-back]]:
            work.items[n_own], work.last_voter[n_own] = prefix[-back], -1
            work.weights[n_own] = back**-RECENCY_DECAY
            work.slot_of[prefix[-back]] = n_own = n_own + 1
    for recency in range(n_own):
        item, weight = work.items[recency], work.weights[recency]
        first, last = index.postings.offsets[item], index.postings.offsets[item + 1]
        total_weight += weight
        for at in range(first, last):
            session = index.postings.values[at]
            prefetch(work.match_of, index.postings.values[min(at + 16, last - 1)])
            number = work.match_of[session]
            if not 0 <= number < count or work.matches[number].session != session:
                number = work.match_of[session] = count
                count += 1
                match = work.matches[number]
                match.session, match.anchor, match.recency = session, index.positions[at], recency
                match.overlap, match.weight, match.rarity = 0, 0, 0
            match = work.matches[number]
            match.overlap += 1
            match.weight += weight
            match.rarity += weight / (last - first + 2)
    for number in range(count):
        match = work.matches[number]
        size = index.sizes[match.session]
        work.similarities[number] = match.weight / (total_weight * np.sqrt(np.float32(size)))
        match.rarity /= np.sqrt(np.float32(size))
        match.jaccard = np.float32(match.overlap / (n_own + size - match.overlap)) ** 2
        prefetch(index.clicks.offsets, match.session)
    return n_own, count


@borrowing_kernel
def _vote(index: RecentIndex, work: Buffers, n_own: int, count: int, top: int) -> tuple[int, int]:
    """Fill `sums`, `slots` and `voters` from `count` matches, of which the `top` are neighbours.

    Return how many slots and clicks there are.
    """
    work.is_neighbor[:count] = False
    mark_largest(work.similarities[:count], top, work.is_neighbor, work.scratch)
    votes, rare_votes, votes_after = work.sums[0], work.sums[1], work.sums[2]
    rules, fresh_votes = work.sums[3], work.sums[4]
    n_slots, n_clicks, separator = np.uint32(n_own), np.uint32(1), len(work.items) - 1
    work.slots[0] = separator
    for number in range(count):
        ahead = work.matches[min(number + 6, count - 1)].session
        prefetch(index.clicks.values, index.clicks.offsets[ahead])
        prefetch(index.freshness, ahead * index.freshness.shape[1])
        match, similarity = work.matches[number], work.similarities[number]
        vote, rarity = similarity * work.is_neighbor[number], match.rarity
        fresh = similarity * index.freshness[match.session, 0]
        match.recent = similarity * index.freshness[match.session, 1]
        match.freshness = index.freshness[match.session, 2]
        first, anchor, last = window(index.clicks.offsets, match.session, match.anchor)
        match.anchor = n_clicks + anchor - first
        distance, recency, on_last = np.uint32(FAR), match.recency, np.float32(not match.recency)
        for click in index.clicks.values[first:last]:
            item = np.uint32(click)
            # For a new item 0 − 1 wraps round, so it takes the next free slot.
            slot = min(np.uint32(work.slot_of[item] - np.uint32(1)), n_slots)
            work.items[n_slots], work.last_voter[n_slots] = item, -1
            work.slot_of[item] = slot + np.uint32(1)
            n_slots = np.uint32(n_slots + (slot == n_slots))
            is_first = work.last_voter[slot] != number
            work.last_voter[slot], once = number, np.float32(is_first)
            votes[slot] += vote * once
            rare_votes[slot] += rarity * once
            fresh_votes[slot] += fresh * once
            votes_after[slot] += similarity * NEARNESS[distance]
            rules[slot] += on_last * RULE_NEARNESS[distance]
            distance = np.uint32(distance * (slot != recency) + np.uint32(1))
            work.slots[n_clicks], work.voters[n_clicks] = slot, 2 * number + is_first
            n_clicks = np.uint32(n_clicks + 1)
        work.slots[n_clicks] = separator
        n_clicks = np.uint32(n_clicks + 1)
    return int(n_slots), int(n_clicks)


@borrowing_kernel
def _select(
    work: Buffers, n_own: int, n_slots: int, quotas: np.ndarray, out: np.ndarray, table: np.ndarray
) -> int:
    """Write the candidates to `out` and start their rows of `table`. Return how many there are.

    They are the prefix's items, and the best by each selecting signal.
    """
    work.is_candidate[:n_own] = True
    for at, quota in enumerate(quotas):
        mark_largest(work.sums[at, n_own:n_slots], quota, work.is_candidate[n_own:], work.scratch)
    count = 0
    for slot in range(n_slots):
        work.scratch[count] = slot
        count += work.is_candidate[slot]
    table[:count] = 0
    for row, slot in enumerate(work.scratch[:count]):
        work.row_of[slot], out[row] = row, work.items[slot]
        for at in range(len(SELECTING)):
            table[row, SELECTING[at]] = work.sums[at, slot]
    return count


@borrowing_kernel
def _other_signals(
    work: Buffers, n_clicks: int, second_last: int, table: np.ndarray, best_voters: np.ndarray
) -> None:
    """Complete `table`. `second_last` is the slot of the prefix's second last click."""
    best_voters[:], n_picked, picked = -1, np.uint32(0), work.scratch.view(np.uint32)
    for at in range(n_clicks):  # keep the clicks on candidates
        picked[n_picked] = at
        n_picked = np.uint32(n_picked + work.is_candidate[work.slots[at]])
    one, most = np.uint32(1), np.uint32(PREFIX_ITEMS)
    for at in picked[:n_picked]:
        row, number = work.row_of[work.slots[at]], work.voters[at] >> one
        match, similarity = work.matches[number], work.similarities[number]
        once, signals = np.float32(work.voters[at] & one), table[row]
        signals[S.jaccard_votes] += match.jaccard * once
        signals[S.recent_votes] += match.recent * once
        signals[S.together] += np.float32(not match.recency) * once
        signals[S.latest] = max(signals[S.latest], match.freshness)
        is_best = similarity > signals[S.similarity]
        best_voters[row] += is_best * (match.session - best_voters[row])
        signals[S.similarity] = max(signals[S.similarity], similarity)
        distance = match.anchor - np.int32(at)
        signals[S.votes_before] += similarity * (distance > 0) / np.float32(max(distance, 1))
        previous, following = work.slots[at - one], work.slots[at + one]
        signals[S.followed_any] += work.weights[min(previous, most)]
        signals[S.preceded_any] += work.weights[min(following, most)]
        signals[S.followed] += np.float32(previous == 0)  # slot 0 is the prefix's last item
        signals[S.preceded] += np.float32(following == 0)
        earlier = work.slots[max(at, np.uint32(2)) - np.uint32(2)]
        signals[S.continued] += np.float32((previous == 0) & (earlier == second_last))


@borrowing_kernel
def clear(work: Buffers, n_slots: int) -> None:
    """Reset the buffers for the next prefix."""
    for item in work.items[:n_slots]:
        work.slot_of[item] = 0
    work.is_candidate[:n_slots] = False
    for at in range(len(SELECTING)):
        work.sums[at, :n_slots] = 0


@inlined
def window(offsets: np.ndarray, session: int, position: int) -> tuple[int, int, int]:
    """Where the clicks that a match votes for begin, its anchor, and where they end."""
    start, anchor, end = offsets[session], offsets[session] + position, offsets[session + 1]
    return max(start, anchor - WINDOW), anchor, min(end, anchor + WINDOW + 1)
