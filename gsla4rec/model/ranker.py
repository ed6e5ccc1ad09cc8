"""The finished model: the one path from queries to rankings, for evaluation and serving alike."""

from typing import NamedTuple

import torch
from torch import Tensor

from gsla4rec.model.catalogue import Catalogue, Guess
from gsla4rec.model.device import keep_freed_memory, send
from gsla4rec.model.network.architectures import Network
from gsla4rec.model.queries import Queries
from gsla4rec.model.ranking import Barred, Ranking, Scored
from gsla4rec.model.rescoring.features import Features, describe
from gsla4rec.model.rescoring.items import Items
from gsla4rec.model.rescoring.rescorer import Rescorer
from gsla4rec.model.rescoring.shortlist import NETWORK_CANDIDATES, Shortlist


class Rankings(NamedTuple):
    model: Ranking
    network: Ranking  # the network alone, with nothing barred, and no longer than the catalogue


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
        self.network, self.rescorer, self.popularity = network.eval(), rescorer, popularity.cpu()
        self.vectors, self.device = network.item_vectors().detach(), network.items.device
        self.catalogue = Catalogue(self.vectors)
        keep_freed_memory()
        if contexts is not None:
            self.items = Items.of(network.items.detach(), self.vectors, contexts, self.popularity)

    @torch.inference_mode()
    def rank(self, queries: Queries, k: int, barred: Barred | None = None) -> Rankings:
        guess = self.guess(queries, max(k, NETWORK_CANDIDATES) if self.rescorer else k)
        n_samples, network = len(guess.sessions), guess.best.first(k)
        rescored = []
        if self.rescorer:
            # The shortlist ignores what is barred, so that barring never re-orders what is left.
            shortlist, features = self.shortlist(queries, guess)
            chances = self.rescorer.chances(features, shortlist.offsets)
            scored = Scored(shortlist.samples, shortlist.items, chances)
            rescored.append(barred.strike(scored) if barred else scored)
            model = Ranking.of(n_samples, k, *rescored)
            if model.items.numpy().all():
                return Rankings(model, network)
        rest = self.catalogue.rank(guess.sessions, k, barred).best if barred else network
        return Rankings(Ranking.merge(n_samples, k, *rescored, rest.flatten()), network)

    @torch.inference_mode()
    def guess(self, queries: Queries, k: int = NETWORK_CANDIDATES) -> Guess:
        batch = send(queries.batch, self.device)
        return self.catalogue.rank(self.network(batch, self.vectors), k)

    def shortlist(self, queries: Queries, guess: Guess) -> tuple[Shortlist, Features]:
        shortlist = Shortlist(queries, guess, self.items.trending)
        return shortlist, describe(shortlist, self.items, self.network.settings.pauses)
