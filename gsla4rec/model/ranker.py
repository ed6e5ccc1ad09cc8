"""The finished model: the one path from queries to rankings, for evaluation and serving alike."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from gsla4rec.model.device import send
from gsla4rec.model.network import Network
from gsla4rec.model.queries import HeldOut, Queries
from gsla4rec.model.ranking import Barred, Ranking, Scored, rank_catalogue
from gsla4rec.model.rescorer import STEP_SAMPLES, Lesson, Rescorer
from gsla4rec.model.shortlist import NETWORK_CANDIDATES, Shortlist


class Rankings(NamedTuple):
    model: Ranking
    network: Ranking  # the network alone


class Ranker:
    """Scores are log-probabilities from the network alone.

    With a re-scorer, a shortlisted item's score is its probability among the shortlist instead.
    That is never negative, so the rest of the catalogue follows in the network's order.
    """

    def __init__(self, network: Network, popularity: Tensor, rescorer: Rescorer | None) -> None:
        self.network, self.rescorer = network.eval(), rescorer
        self.vectors = network.item_vectors().detach()
        self.device = self.vectors.device
        self.popularity = popularity.to(self.device)

    @torch.inference_mode()
    def rank(self, queries: Queries, k: int, barred: Barred | None = None) -> Rankings:
        """`queries` and `barred` are on the ranker's device."""
        sessions = self.network(queries.batch, self.vectors)
        depth = max(k, NETWORK_CANDIDATES) if self.rescorer else k
        best, log_totals = rank_catalogue(sessions, self.vectors, depth)
        allowed = rank_catalogue(sessions, self.vectors, k, barred)[0] if barred else best.first(k)
        network = Ranking.merge(len(sessions), k, allowed.flatten())
        if not self.rescorer:
            return Rankings(network, network)
        # The shortlist ignores what is barred, so that barring never re-orders what is left.
        shortlist, features = self._shortlist(queries, sessions, best, log_totals)
        log_probs = self.rescorer(
            self.rescorer.standardize(features), shortlist.samples, len(sessions)
        )
        rescored = Scored(shortlist.samples, shortlist.items, log_probs.exp())
        rescored = barred.strike(rescored) if barred else rescored
        return Rankings(Ranking.merge(len(sessions), k, rescored, network.flatten()), network)

    @torch.no_grad()
    def lessons(self, groups: Iterable[HeldOut], precision: torch.dtype) -> list[Lesson]:
        """What a re-scorer can learn from: the samples whose shortlist holds their target."""
        lessons = []
        for group in groups:
            queries, targets, *_ = send(group, self.device)
            sessions = self.network(queries.batch, self.vectors)
            best = rank_catalogue(sessions, self.vectors, NETWORK_CANDIDATES)
            shortlist, features = self._shortlist(queries, sessions, *best)
            is_target = shortlist.items == targets[shortlist.samples]
            # A session's samples are neighbours in the group; dealing them out mixes each lesson.
            answered = shortlist.samples[is_target]
            hands = -(-len(answered) // STEP_SAMPLES)
            for hand in range(hands):
                dealt = answered[hand::hands].contiguous()
                rows = torch.zeros_like(targets, dtype=torch.bool).index_fill_(0, dealt, True)
                rows = rows[shortlist.samples].nonzero()[:, 0]
                samples = torch.searchsorted(dealt, shortlist.samples[rows])
                answers = is_target[rows].nonzero()[:, 0]
                lessons.append(
                    Lesson(features.index_select(0, rows).to(precision), samples, answers)
                )
        return lessons

    def _shortlist(
        self, queries: Queries, sessions: Tensor, best: Ranking, log_totals: Tensor
    ) -> tuple[Shortlist, Tensor]:
        shortlist = Shortlist(queries, best, self.popularity)
        features = shortlist.features(sessions, self.vectors, log_totals)
        return shortlist, torch.stack(list(features.values())).T.contiguous()
