"""The finished model: the one path from queries to rankings, for evaluation and serving alike."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.model.batch import Batch, Queries
from gsla4rec.model.device import keep_freed_memory, to_device
from gsla4rec.model.network import Network
from gsla4rec.model.rescorer import Rescorer
from gsla4rec.ranking.features import Features, compute_features
from gsla4rec.ranking.order import Excluded, Ranking, Scored
from gsla4rec.ranking.retrieval import Retrieved, retrieve
from gsla4rec.ranking.shortlist import NETWORK_CANDIDATES, Items, Shortlist


class Rankings(NamedTuple):
    model: Ranking
    network: Ranking  # the network alone, with nothing excluded


class Ranker:
    """Scores are log-probabilities: the re-scorer's within the shortlist, or else the network's.

    An item outside the shortlist ranks behind it, by the network's log-probability plus the
    shortlist's lowest. This puts the network in evaluation mode.
    """

    def __init__(
        self,
        network: Network,
        popularity: np.ndarray,
        contexts: Tensor | None = None,
        rescorer: Rescorer | None = None,
    ) -> None:
        self.network, self.rescorer, self.popularity = network.eval(), rescorer, popularity
        self.vectors = network.item_vectors().detach()
        keep_freed_memory()
        if contexts is not None:
            self.items = Items.of(network.items.weight, self.vectors, contexts, popularity)

    @torch.inference_mode()
    def rank(self, queries: Queries, k: int, excluded: Excluded | None = None) -> Rankings:
        sessions, n_samples = self.encode(queries.batch), len(queries.batch.last_clicks)
        retrieved = retrieve(sessions, self.vectors, max(k, NETWORK_CANDIDATES), None)
        network = Ranking(*(column[:, :k] for column in retrieved.best))
        rescored, floors = [], np.zeros((n_samples, 1), np.float32)
        if self.rescorer:
            # The shortlist ignores exclusions, so that they never re-order what is left.
            shortlist, features = self.shortlist(queries, retrieved)
            scores = _rescore(self.rescorer, shortlist, features)
            floors[:, 0] = np.minimum.reduceat(scores, shortlist.starts)
            if excluded:
                scores[excluded.mask(shortlist.samples, shortlist.items)] = -np.inf
            rescored.append(Scored(shortlist.samples, shortlist.items, scores))
            if (model := Ranking.of(n_samples, k, *rescored)).items.all():
                return Rankings(model, network)
        items, scores = retrieve(sessions, self.vectors, k, excluded).best if excluded else network
        samples = np.arange(n_samples).repeat(items.shape[1])
        rest = Scored(samples, items.ravel(), (scores + floors).ravel())
        return Rankings(Ranking.merge(n_samples, k, *rescored, rest), network)

    @torch.inference_mode()
    def encode(self, batch: Batch) -> Tensor:
        return self.network.encoder(to_device(batch, self.vectors.device), self.vectors)

    @torch.inference_mode()
    def shortlist(
        self, queries: Queries, retrieved: Retrieved | None = None
    ) -> tuple[Shortlist, Features]:
        """Each sample's candidates, and their features by name."""
        if retrieved is None:
            retrieved = retrieve(self.encode(queries.batch), self.vectors, NETWORK_CANDIDATES, None)
        shortlist = Shortlist(queries, retrieved, self.items.trending)
        return shortlist, compute_features(shortlist, self.items, self.network.encoder.settings)


def _rescore(rescorer: Rescorer, shortlist: Shortlist, features: Features) -> np.ndarray:
    """[C]: the log of the members' mean probability for each candidate."""
    scores, device = [], rescorer.mean.device
    for _, grid, is_padding in shortlist.blocks:
        first, end = grid[0, 0], grid[-1, -1] + 1
        table = np.array([features[name][first:end] for name in rescorer.features])
        x = F.embedding(torch.from_numpy(grid - first), torch.from_numpy(table).T.contiguous())
        log_probs = rescorer(x.to(device), torch.from_numpy(is_padding).to(device))
        scores.append(log_probs.logsumexp(0).numpy(force=True)[~is_padding])
    return np.concatenate(scores) - math.log(len(rescorer.members))
