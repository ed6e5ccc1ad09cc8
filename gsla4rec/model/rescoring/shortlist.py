"""Each sample's candidates: the evidence's, the prefix's own, the network's and the trending."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.model.queries import Queries
from gsla4rec.model.ranking import Ranking, pair_keys, split_keys
from gsla4rec.signals import POPULARITY, SIGNALS

NETWORK_CANDIDATES = 60
TRENDING_CANDIDATES = 10
BLOCK_SAMPLES = 32  # whose candidates' vectors fit in cache


class Guess(NamedTuple):
    """What the network alone makes of B samples."""

    sessions: Tensor  # [B, d]
    best: Ranking
    log_totals: Tensor  # [B] log Σ exp(logit) over the catalogue


class Shortlist:
    """C candidates in all, grouped by sample."""

    def __init__(self, queries: Queries, guess: Guess, popularity: Tensor) -> None:
        self.queries, self.batch, self.clicked = queries, queries.batch, queries.batch.clicked
        self.guess = guess._replace(best=guess.best.first(NETWORK_CANDIDATES))
        self.n_samples = len(guess.sessions)
        fresh = popularity[POPULARITY.index("fresh_sessions"), 1:]
        trending = fresh.topk(min(TRENDING_CANDIDATES, len(fresh))).indices + 1
        rows = torch.arange(self.n_samples, device=fresh.device)
        nominated = [
            pair_keys(queries.samples, queries.items),
            pair_keys(self.batch.samples, self.clicked),
            pair_keys(rows[:, None], self.guess.best.items).flatten(),
            pair_keys(rows[:, None], trending).flatten(),
        ]
        keys, places = torch.cat(nominated).unique(return_inverse=True)
        self.samples, self.items = split_keys(keys)
        self.starts = torch.searchsorted(self.samples, rows)
        of_evidence, self.of_clicks, self.of_best, _ = places.split(list(map(len, nominated)))
        self.signals = queries.signals.new_zeros(len(SIGNALS), len(keys))
        self.signals.index_copy_(1, of_evidence, queries.signals)

    def spread(self, by_sample: Tensor) -> Tensor:
        """[B] to [C]."""
        return by_sample.index_select(0, self.samples)

    def over_clicks(self, values: Tensor, reduce: str = "sum") -> Tensor:
        """[T] to [C]: gathered over each candidate's clicks in its prefix, and 0 with none."""
        nothing = torch.zeros_like(self.items, dtype=torch.float32)
        return nothing.scatter_reduce_(0, self.of_clicks, values.float(), reduce)

    def over_prefix(self, values: Tensor) -> Tensor:
        """[T] to [B]: the sum over each prefix."""
        nothing = torch.zeros_like(self.starts, dtype=torch.float32)
        return nothing.index_add_(0, self.batch.samples, values.float())

    def products(self, table: Tensor, probes: Tensor) -> Tensor:
        """[P, C]: each candidate's row of `table` times each of its sample's probes [B, P, d]."""
        columns = torch.arange(len(self.items), device=table.device) - self.spread(self.starts)
        grid = self.items.new_zeros(self.n_samples, int(columns.max()) + 1)
        grid[self.samples, columns] = self.items
        blocks = zip(grid.split(BLOCK_SAMPLES), probes.split(BLOCK_SAMPLES), strict=True)
        products = torch.cat([F.embedding(items, table) @ probe.mT for items, probe in blocks])
        return products.flatten(0, 1).index_select(0, self.samples * grid.shape[1] + columns).T
