"""Simple recommenders that see the same prefixes and the same history as the model."""

import numpy as np
from torch import Tensor

from gsla4rec.model.queries import Queries
from gsla4rec.model.ranking import Ranking, Scored
from gsla4rec.tables.signals import POPULARITY


class Baselines:
    def __init__(self, popularity: Tensor, k: int) -> None:
        by_clicks = most_clicked(popularity)
        self.k, self.top = k, by_clicks[:k]
        # A sliver of popularity breaks every tie, which would otherwise count against a baseline.
        self.slivers = np.zeros(len(by_clicks) + 1)
        self.slivers[by_clicks] = np.linspace(1e-7, 5e-8, len(by_clicks))

    def rank(self, queries: Queries) -> dict[str, Ranking]:
        batch, n_samples = queries.batch, len(queries.batch.last_clicks)
        samples, items, top = (
            queries.samples.numpy(),
            queries.items.numpy(),
            np.tile(self.top, n_samples),
        )
        popular = Scored(np.arange(n_samples).repeat(len(self.top)), top, self.slivers[top])

        def by_signal(name: str) -> Ranking:
            voted = Scored(samples, items, queries.signal(name).numpy() + self.slivers[items])
            return Ranking.merge(n_samples, self.k, voted, popular)

        viewed = Scored(
            *(x.numpy() for x in (batch.samples, batch.clicked, -batch.from_end.float()))
        )
        return {
            "popularity": Ranking.merge(n_samples, self.k, popular),
            "recently viewed": Ranking.merge(n_samples, self.k, viewed),
            "sequential rules": by_signal("rules"),
            "session kNN": by_signal("votes"),
        }


def most_clicked(popularity: Tensor) -> np.ndarray:
    """Every item id, most clicked first."""
    return np.argsort(-popularity[POPULARITY.index("clicks"), 1:].numpy(), kind="stable") + 1
