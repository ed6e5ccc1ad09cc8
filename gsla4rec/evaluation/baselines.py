"""Simple recommenders that see the same prefixes and the same history as the model."""

import numpy as np

from gsla4rec.model.batch import Queries
from gsla4rec.ranking.order import Ranking, Scored
from gsla4rec.tables.signals import POPULARITY, SIGNALS


class Baselines:
    def __init__(self, popularity: np.ndarray, k: int) -> None:
        by_clicks = most_clicked(popularity)
        self.k, self.top = k, by_clicks[:k]
        # Popularity breaks every tie, which would otherwise count against a baseline.
        self.tie_breaks = np.zeros(len(by_clicks) + 1)
        self.tie_breaks[by_clicks] = np.linspace(1e-7, 5e-8, len(by_clicks))

    def rank(self, queries: Queries) -> dict[str, Ranking]:
        batch, n_samples = queries.batch, len(queries.batch.last_clicks)
        top = np.tile(self.top, n_samples)
        popular = Scored(np.arange(n_samples).repeat(len(self.top)), top, self.tie_breaks[top])
        viewed = Scored(batch.samples.numpy(), batch.clicked.numpy(), -1.0 * batch.from_end.numpy())

        def by_signal(name: str) -> Ranking:
            scores = queries.signals[SIGNALS.index(name)] + self.tie_breaks[queries.items]
            voted = Scored(queries.samples, queries.items, scores)
            return Ranking.merge(n_samples, self.k, voted, popular)

        return {
            "popularity": Ranking.merge(n_samples, self.k, popular),
            "recently viewed": Ranking.merge(n_samples, self.k, viewed),
            "sequential rules": by_signal("rules"),
            "session kNN": by_signal("votes"),
        }


def most_clicked(popularity: np.ndarray) -> np.ndarray:
    """Every item id, most clicked first."""
    return np.argsort(-popularity[POPULARITY.index("clicks"), 1:], kind="stable") + 1
