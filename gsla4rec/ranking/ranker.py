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
from gsla4rec.model.rescorer import MEMBERS, Rescorer
from gsla4rec.ranking.count_features import count_candidates, count_features, rule_scores
from gsla4rec.ranking.counts import Counts
from gsla4rec.ranking.features import Features, compute_features
from gsla4rec.ranking.order import Excluded, Ranking, Scored
from gsla4rec.ranking.retrieval import Retrieved, retrieve
from gsla4rec.ranking.shortlist import NETWORK_CANDIDATES, Items, Prefixes, Shortlist
from gsla4rec.tables.signals import POPULARITY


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
        counts: Counts | None = None,
    ) -> None:
        self.network, self.rescorer, self.popularity = network.eval(), rescorer, popularity
        self.vectors, self.contexts = network.item_vectors().detach(), contexts
        self.counts = counts  # as of the history's end
        self.reads_counts = rescorer is not None and "observed" in rescorer.features
        self.is_cross_fitted = False  # if so, each member has seen no sample of its own fold
        keep_freed_memory()
        if contexts is not None:
            self.items = Items.of(network.items.weight, self.vectors, contexts, popularity)

    @torch.inference_mode()
    def rank(
        self,
        queries: Queries,
        k: int,
        excluded: Excluded | None = None,
        counts: Counts | None = None,
    ) -> Rankings:
        """`counts` are those of a later moment than the history's end."""
        sessions, n_samples = self.encode(queries.batch), len(queries.batch.last_clicks)
        retrieved = retrieve(sessions, self.vectors, max(k, NETWORK_CANDIDATES), None)
        network = Ranking(*(column[:, :k] for column in retrieved.best))
        scored, floors = [], np.zeros((n_samples, 1), np.float32)
        if self.rescorer:
            # The shortlist ignores exclusions, so that they never re-order what is left.
            read = (counts or self.counts) if self.reads_counts else None
            shortlist, features = self.shortlist(queries, read, retrieved)
            scores = self._rescore(self.rescorer, shortlist, features, queries)
            floors[:, 0] = np.minimum.reduceat(scores, shortlist.starts)
            scored.append(Scored(shortlist.samples, shortlist.items, scores))
        if counts and counts.observed:
            both = Scored.union(*scored, self._new_items(queries, counts))
            totals = np.bincount(both.samples, np.exp(both.scores), n_samples) + (not scored)
            excess = np.log(totals, dtype=np.float32)  # so that the probabilities sum to 1 again
            scored = [both._replace(scores=both.scores - excess[both.samples])]
            floors -= excess[:, None]
        for samples, items, scores in scored if excluded else ():
            scores[excluded.mask(samples, items)] = -np.inf  # type: ignore[union-attr]
        if self.rescorer and (model := Ranking.of(n_samples, k, *scored)).items.all():
            return Rankings(model, network)
        items, scores = retrieve(sessions, self.vectors, k, excluded).best if excluded else network
        samples = np.arange(n_samples).repeat(items.shape[1])
        rest = Scored(samples, items.ravel(), (scores + floors).ravel())
        return Rankings(Ranking.merge(n_samples, k, *scored, rest), network)

    @torch.inference_mode()
    def encode(self, batch: Batch) -> Tensor:
        return self.network.encoder(to_device(batch, self.vectors.device), self.vectors)

    @torch.inference_mode()
    def shortlist(
        self, queries: Queries, counts: Counts | None = None, retrieved: Retrieved | None = None
    ) -> tuple[Shortlist, Features]:
        """Each sample's candidates and their features by name, with any that `counts` give."""
        if retrieved is None:
            retrieved = retrieve(self.encode(queries.batch), self.vectors, NETWORK_CANDIDATES, None)
        prefixes = Prefixes(queries)
        recent = [count_candidates(counts, prefixes)] if counts else []
        shortlist = Shortlist(queries, prefixes, retrieved, self.items, recent)
        features = compute_features(shortlist, self.items, self.network.encoder.settings)
        if counts:
            features |= count_features(counts, shortlist, self.is_new(shortlist.items))
        return shortlist, features

    def is_new(self, items: np.ndarray) -> np.ndarray:
        """Whether the history has no click on each item."""
        clicks = self.popularity[POPULARITY.index("clicks")]
        return clicks[items * (items < len(clicks))] == 0

    def _new_items(self, queries: Queries, counts: Counts) -> Scored:
        """Observed items score at least what the counts give, however few the re-scorer has met."""
        prefixes = Prefixes(queries)
        scored = rule_scores(counts, prefixes.clicked[prefixes.last_clicks])
        is_new = self.is_new(scored.items)
        return Scored(*(column[is_new] for column in scored))

    def _rescore(
        self, rescorer: Rescorer, shortlist: Shortlist, features: Features, queries: Queries
    ) -> np.ndarray:
        """[C]: the log of the members' mean probability for each candidate."""
        scores, device = [], rescorer.mean.device
        for block, grid, is_padding in shortlist.blocks:
            first, end = grid[0, 0], grid[-1, -1] + 1
            table = np.array([features[name][first:end] for name in rescorer.features])
            x = F.embedding(torch.from_numpy(grid - first), torch.from_numpy(table).T.contiguous())
            log_probs = rescorer(x.to(device), torch.from_numpy(is_padding).to(device))
            if self.is_cross_fitted:
                log_probs = log_probs[folds(queries)[block], np.arange(len(grid))][None]
            mean = log_probs.logsumexp(0) - math.log(len(log_probs))
            scores.append(mean.numpy(force=True)[~is_padding])
        return np.concatenate(scores)


def folds(queries: Queries) -> np.ndarray:
    """For each validation sample, the member of the re-scorer that is at first not fitted on it."""
    assert queries.session_ids is not None
    return queries.session_ids.astype(np.int64) % MEMBERS
