"""Simple recommenders that see the same prefixes and the same history as the model."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.model.queries import Queries
from gsla4rec.model.ranking import Ranking, Scored
from gsla4rec.signals import POPULARITY


class Baselines:
    def __init__(self, popularity: Tensor, k: int) -> None:
        self.k, self.by_clicks = k, most_clicked(popularity)
        # A sliver of popularity breaks every tie, which would otherwise count against a baseline.
        slivers = torch.linspace(1e-7, 5e-8, len(self.by_clicks), dtype=torch.float64)
        self.slivers = F.pad(slivers.to(popularity.device)[self.by_clicks.argsort()], (1, 0))

    def rank(self, queries: Queries) -> dict[str, Ranking]:
        batch, n_samples = queries.batch, len(queries.batch.last_clicks)
        top = self.by_clicks[: self.k].expand(n_samples, -1)
        popular = Ranking(top, self.slivers[top]).flatten()

        def by_signal(name: str) -> Ranking:
            scores = queries.signal(name) + self.slivers[queries.items]
            voted = Scored(queries.samples, queries.items, scores)
            return Ranking.merge(n_samples, self.k, voted, popular)

        viewed = Scored(batch.samples, batch.clicked, -batch.from_end.float())
        return {
            "popularity": Ranking.merge(n_samples, self.k, popular),
            "recently viewed": Ranking.merge(n_samples, self.k, viewed),
            "sequential rules": by_signal("rules"),
            "session kNN": by_signal("votes"),
        }


def most_clicked(popularity: Tensor) -> Tensor:
    """Every item id, most clicked first."""
    return popularity[POPULARITY.index("clicks"), 1:].argsort(descending=True, stable=True) + 1
