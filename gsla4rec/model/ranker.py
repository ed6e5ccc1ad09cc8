"""The finished model: the one path from queries to rankings, for evaluation and serving alike."""

from typing import NamedTuple

import torch
from torch import Tensor

from gsla4rec.model.network.architectures import Network
from gsla4rec.model.queries import Queries
from gsla4rec.model.ranking import Barred, Ranking, Scored, rank_catalogue
from gsla4rec.model.rescoring.features import Features, Items, describe
from gsla4rec.model.rescoring.rescorer import Rescorer
from gsla4rec.model.rescoring.shortlist import NETWORK_CANDIDATES, Guess, Shortlist


class Rankings(NamedTuple):
    model: Ranking
    network: Ranking  # the network alone


class Ranker:
    """Scores are log-probabilities from the network alone.

    With a re-scorer, a shortlisted item's score is its probability among the shortlist instead.
    That is never negative, so the rest of the catalogue follows in the network's order.
    """

    def __init__(
        self,
        network: Network,
        popularity: Tensor,
        contexts: Tensor | None = None,
        rescorer: Rescorer | None = None,
    ) -> None:
        self.network, self.rescorer = network.eval(), rescorer
        self.vectors, self.device = network.item_vectors().detach(), network.items.device
        self.popularity = popularity.to(self.device)
        if contexts is not None:
            norms, contexts = network.items.detach().norm(dim=1), contexts.to(self.device)
            self.items = Items(self.vectors, norms, self.popularity, contexts, contexts.norm(dim=1))

    @torch.inference_mode()
    def rank(self, queries: Queries, k: int, barred: Barred | None = None) -> Rankings:
        """`queries` and `barred` are on the ranker's device."""
        guess = self.guess(queries, max(k, NETWORK_CANDIDATES) if self.rescorer else k)
        n_samples = len(guess.sessions)
        best = rank_catalogue(guess.sessions, self.vectors, k, barred)[0] if barred else guess.best
        network = Ranking.merge(n_samples, k, best.first(k).flatten())
        if not self.rescorer:
            return Rankings(network, network)
        # The shortlist ignores what is barred, so that barring never re-orders what is left.
        shortlist, features = self.shortlist(queries, guess)
        chances = self.rescorer(features, shortlist.samples, n_samples)
        rescored = Scored(shortlist.samples, shortlist.items, chances)
        rescored = barred.strike(rescored) if barred else rescored
        return Rankings(Ranking.merge(n_samples, k, rescored, network.flatten()), network)

    def guess(self, queries: Queries, k: int = NETWORK_CANDIDATES) -> Guess:
        sessions = self.network(queries.batch, self.vectors)
        return Guess(sessions, *rank_catalogue(sessions, self.vectors, k))

    def shortlist(self, queries: Queries, guess: Guess) -> tuple[Shortlist, Features]:
        shortlist = Shortlist(queries, guess, self.popularity)
        return shortlist, describe(shortlist, self.items, self.network.settings.pauses)
