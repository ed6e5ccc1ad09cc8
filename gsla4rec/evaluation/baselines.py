"""Simple recommenders that see the same prefixes and the same history as the model."""

import numpy as np

from gsla4rec.model.batch import Queries
from gsla4rec.ranking.counts import Counts
from gsla4rec.ranking.order import Ranking, Scored
from gsla4rec.ranking.popular import overall_shares, recent_shares
from gsla4rec.tables.signals import SIGNALS

POPULAR, RECENT, DECAYED = "popularity", "recent popularity", "time-decayed rules"


class Baselines:
    def __init__(self, popularity: np.ndarray, counts: Counts, k: int) -> None:
        self.counts, self.k = counts, k
        # One of these breaks every tie, which would otherwise count against a baseline.
        self.overall = _TieBreaks(overall_shares(popularity), k)
        self.recent = _TieBreaks(recent_shares(popularity, counts), k)

    def rank(self, queries: Queries) -> dict[str, Ranking]:
        batch, n_samples = queries.batch, len(queries.batch.last_clicks)
        clicked = batch.clicked.numpy()
        viewed = Scored(batch.samples.numpy(), clicked, -1.0 * batch.from_end.numpy())
        last = clicked[batch.last_clicks.numpy()]

        def by_signal(name: str) -> Ranking:
            voted = Scored(queries.samples, queries.items, queries.signals[SIGNALS.index(name)])
            return self.overall.rank(n_samples, voted)

        followers = self.counts.followers(last, self.counts.facts.for_rules, 2 * self.k)
        return {
            POPULAR: self.overall.rank(n_samples),
            "recently viewed": Ranking.merge(n_samples, self.k, viewed),
            "sequential rules": by_signal("rules"),
            "session kNN": by_signal("votes"),
            RECENT: self.recent.rank(n_samples),
            DECAYED: self.recent.rank(n_samples, followers),
        }

    def rank_cold(self) -> dict[str, Ranking]:
        """What each gives a session with no known item."""
        overall, recent = self.overall.rank(1), self.recent.rank(1)
        return {
            POPULAR: overall,
            "recently viewed": Ranking.best_of(np.full(2, -np.inf), self.k),
            "sequential rules": overall,
            "session kNN": overall,
            RECENT: recent,
            DECAYED: recent,
        }


class _TieBreaks:
    """A small score for each item, which ranks them all as `shares` do."""

    def __init__(self, shares: np.ndarray, k: int) -> None:
        order = np.argsort(-shares[1:], kind="stable") + 1
        self.k, self.top, self.scores = k, order[:k], np.zeros(len(shares))
        self.scores[order] = np.linspace(1e-7, 5e-8, len(order))

    def rank(self, n_samples: int, *scored: Scored) -> Ranking:
        """`scored` first, and then the items with the highest shares."""
        top = np.tile(self.top, n_samples)
        rest = Scored(np.arange(n_samples).repeat(len(self.top)), top, np.zeros(len(top)))
        parts = (it._replace(scores=it.scores + self.scores[it.items]) for it in (*scored, rest))
        return Ranking.merge(n_samples, self.k, *parts)
