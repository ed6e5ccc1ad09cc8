"""Counts of clicks and transitions as of a moment, decayed at several rates.

Age is measured in later clicks, not in seconds. So the same half-lives mean minutes on a news site
and weeks in a shop, and neither a quiet night nor a gap in the log empties the counts.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gsla4rec.ranking.order import Scored
from gsla4rec.tables.clicks import Clicks
from gsla4rec.tables.ragged import Ragged

HALF_LIVES = 4 ** np.arange(3, 9)  # from 64 to 65,536 clicks
COUNTED_CLICKS = 4 * int(HALF_LIVES[-1])
PACE_CLICKS = (1024, 16_384)
PRIOR_TRANSITIONS = 5  # a rate is shrunk towards popularity, as if by this many transitions
HELD_OUT_CLICKS = 4096  # the latest, which choose the half-lives
MOST_RECENT_KEYS = 2**14  # past which the table of observed clicks joins the main one
ID_BITS = 28


class Kind(IntEnum):
    CLICKS = 0
    ARRIVALS = 1  # clicks that are not their session's first
    DEPARTURES = 2  # clicks that another followed
    FOLLOWED = 3  # of a pair: the second item came straight after the first
    NEAR = 4  # of a pair in either order: they were at most `EARLIER` clicks apart


def keys_of(kind: Kind, items: Any, others: np.ndarray | None = None) -> np.ndarray:
    """One integer for each item, or for each pair (other, item). It sorts as they do."""
    first = np.int64(0) if others is None else others.astype(np.int64)
    if kind is Kind.NEAR:
        first, items = np.minimum(first, items), np.maximum(first, items)
    return (int(kind) << ID_BITS | first) << ID_BITS | items


def decay(ages: np.ndarray | int) -> np.ndarray:
    """[..., half-life]. The floor keeps sums clear of denormal floats, which are slow."""
    halvings = np.asarray(ages, np.float32)[..., None] / HALF_LIVES.astype(np.float32)
    return np.exp2(-np.minimum(halvings, 40))


@dataclass(frozen=True, eq=False)
class Table:
    """Sums by key, as they stood after `end` clicks. The last row is for absent keys."""

    keys: np.ndarray  # sorted
    sums: np.ndarray  # [key, half-life]
    firsts: np.ndarray  # the number of the first click that was counted
    end: int

    @classmethod
    def of(cls, keys: np.ndarray, weights: np.ndarray, numbers: np.ndarray, end: int) -> Self:
        """Adds up the rows that share a key. They must include the row for absent keys."""
        order = keys.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        sums = np.add.reduceat(weights.take(order, 0), starts)
        return cls(keys[order[starts]], sums, np.minimum.reduceat(numbers[order], starts), end)

    @classmethod
    def count(cls, clicks: Clicks, first: int) -> Self:
        """`clicks` are numbered from `first`."""
        items, at = clicks.items, np.arange(len(clicks.items))
        steps = np.flatnonzero(clicks.earlier[:, 0])
        near, back = clicks.earlier.nonzero()
        arrived, left = items[steps], clicks.earlier[steps, 0]
        keys = [
            keys_of(Kind.CLICKS, items),
            keys_of(Kind.ARRIVALS, arrived),
            keys_of(Kind.DEPARTURES, left),
            keys_of(Kind.FOLLOWED, arrived, left),
            keys_of(Kind.NEAR, items[near], clicks.earlier[near, back]),
            np.array([np.iinfo(np.int64).max]),
        ]
        rows = np.concatenate([at, steps, steps, steps, near, [len(at)]])
        weights = np.pad(decay(at[::-1]), [(0, 1), (0, 0)]).take(rows, 0)
        return cls.of(np.concatenate(keys), weights, rows + first, first + len(at))

    def followed_by(self, later: Self) -> Self:
        """Both together, less the keys that have faded away."""
        sums = self.sums * decay(later.end - self.end)
        kept = sums[:, -1] >= decay(COUNTED_CLICKS)[-1]
        own = self.keys[kept], sums[kept] * (sums[kept] > 1e-12), self.firsts[kept]
        both = zip(own, (later.keys, later.sums, later.firsts), strict=True)
        keys, sums, firsts = map(np.concatenate, both)
        return self.of(keys, sums, firsts, later.end)

    def find(self, keys: np.ndarray) -> np.ndarray:
        rows = self.keys.searchsorted(keys)
        return np.where(self.keys[rows] == keys, rows, -1)

    @cached_property
    def by_clicks(self) -> np.ndarray:
        """[half-life, rank]: the items, most clicked first."""
        end = self.keys.searchsorted(keys_of(Kind.ARRIVALS, 0))
        return self.keys[:end][(-self.sums[:end].T).argsort(kind="stable")]

    def followers(self, items: np.ndarray, half_life: int, k: int) -> Ragged:
        """For each item, the k that followed it most."""
        distinct, indices = np.unique(items, return_inverse=True)
        bounds = keys_of(Kind.FOLLOWED, 0, np.stack([distinct, distinct + 1]))
        starts, ends = self.keys.searchsorted(bounds)
        found = Ragged.of_slices(self.keys, starts, ends)
        sums, rows = Ragged.of_slices(self.sums[:, half_life], starts, ends).values, found.rows
        # Non-negative floats order as their bits do, so one sort of integers does for both keys.
        order = ((rows << 32) - sums.view(np.int32)).argsort(kind="stable")
        firsts = found.offsets[indices]
        lasts = np.minimum(firsts + k, found.offsets[indices + 1])
        return Ragged.of_slices(found.values[order] & (1 << ID_BITS) - 1, firsts, lasts)


class Facts(NamedTuple):
    """What was found when a history was counted. Observed clicks change none of it."""

    clicks: int
    latest: int  # the time of the last, in microseconds; 0 in a log with no time
    spans: list[int]  # the microseconds that the latest `PACE_CLICKS` took
    # The half-lives that best predicted the latest clicks, as indices into `HALF_LIVES`.
    for_popularity: int
    for_rules: int


@dataclass(frozen=True, eq=False)
class Counts:
    """Never changed in place, so that threads may read it while `add` makes its successor."""

    tables: tuple[Table, ...]  # the main one, and perhaps a small one of later clicks
    facts: Facts

    @classmethod
    def of(cls, clicks: Clicks) -> Self:
        count, times = len(clicks.items), clicks.times
        cut = count - min(HELD_OUT_CLICKS, count // 10)
        before, latest = Table.count(clicks.take(slice(cut)), 0), clicks.take(slice(cut, None))
        spans = [int(times[-1] - times[-min(n, count)]) for n in PACE_CLICKS]
        chosen = cls((before,), Facts(cut, 0, spans, 0, 0))._choose_half_lives(latest)
        facts = Facts(count, int(times[-1]), spans, *chosen)
        return cls((before.followed_by(Table.count(latest, cut)),), facts)

    def add(self, clicks: Clicks) -> Self:
        main, *recent = self.tables
        new = Table.count(clicks, self.end)
        new = recent[0].followed_by(new) if recent else new
        is_large = len(new.keys) > MOST_RECENT_KEYS
        return replace(self, tables=(main.followed_by(new),) if is_large else (main, new))

    @property
    def end(self) -> int:
        return self.tables[-1].end

    @property
    def observed(self) -> int:
        """The clicks added since the history was counted."""
        return self.end - self.facts.clicks

    @cached_property
    def totals(self) -> np.ndarray:
        """[half-life]: the decayed count of all clicks."""
        return ((1 - 0.5 ** (self.end / HALF_LIVES)) / (1 - 0.5 ** (1 / HALF_LIVES))).astype("f4")

    def sums(self, kind: Kind, items: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
        """[n, half-life]: the count of each item, or of each pair (other, item)."""
        keys, (main, *recent) = keys_of(kind, items, others), self.tables
        sums = main.sums.take(main.find(keys), 0)
        for table in recent:
            sums = sums * decay(self.end - main.end) + table.sums.take(table.find(keys), 0)
        return sums

    def ages(self, items: np.ndarray) -> np.ndarray:
        """The clicks since each item's first, up to `COUNTED_CLICKS`, as for an item with none."""
        ages = np.full(len(items), COUNTED_CLICKS)
        for table in reversed(self.tables):
            rows = table.find(keys_of(Kind.CLICKS, items))
            ages = np.where(rows >= 0, self.end - table.firsts[rows], ages)
        return ages.clip(max=COUNTED_CLICKS)

    def shares(self, items: np.ndarray) -> np.ndarray:
        """[n, half-life]: each item's share of the clicks."""
        return self.sums(Kind.CLICKS, items) / (self.totals + 1)

    def chances(self, items: np.ndarray, after: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """[n, half-life]: the share of the transitions from `after` that went to each item."""
        followed = self.sums(Kind.FOLLOWED, items, after) + PRIOR_TRANSITIONS * prior
        return followed / (self.sums(Kind.DEPARTURES, after) + PRIOR_TRANSITIONS)

    def popular(self, half_life: int, k: int | None) -> np.ndarray:
        """The k most clicked items of each table. An item may come twice."""
        return np.concatenate([table.by_clicks[half_life, :k] for table in self.tables])

    def followers(self, items: np.ndarray, half_life: int, k: int) -> Scored:
        """For each item, the k in each table that followed it most, with their counts."""
        found = [table.followers(items, half_life, k) for table in self.tables]
        rows, followers = np.concatenate([[one.rows, one.values] for one in found], 1)
        return Scored(
            rows, followers, self.sums(Kind.FOLLOWED, followers, items[rows])[:, half_life]
        )

    def _choose_half_lives(self, later: Clicks) -> tuple[int, int]:
        """For popularity and for rules, by the likelihood of `later`.

        Of those that are about as good, the longest."""

        def best(chances: np.ndarray) -> int:
            likelihoods = np.log(chances + 1e-4).sum(0) / max(len(chances), 1)
            return int(np.flatnonzero(likelihoods >= likelihoods.max() - 0.01)[-1])

        steps = later.take(later.earlier[:, 0] > 0)
        shares = self.shares(steps.items)
        chances = self.chances(steps.items, steps.earlier[:, 0], shares[:, [best(shares)]])
        return best(shares), best(chances)
