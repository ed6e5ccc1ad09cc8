"""Where each sample's target is ranked, by a model and by the baselines."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from gsla4rec.evaluation.baselines import Baselines
from gsla4rec.model.batch import Queries
from gsla4rec.model.device import parallel_map
from gsla4rec.ranking.counts import Counts
from gsla4rec.ranking.order import Ranking
from gsla4rec.ranking.popular import fallback_shares
from gsla4rec.ranking.ranker import Ranker

MODEL, NETWORK = "model", "network alone"


class Samples(NamedTuple):
    session_ids: np.ndarray
    lengths: np.ndarray
    targets: np.ndarray  # 0 for an unknown item
    times: np.ndarray  # of the targets, in microseconds


@dataclass(frozen=True)
class Outcomes:
    """One entry per sample, and for each recommender the best rank that each item ever had."""

    session_ids: np.ndarray
    lengths: np.ndarray
    targets: np.ndarray
    ages: np.ndarray | None  # seconds from the history's latest click to the target
    is_repeat: np.ndarray
    is_known: np.ndarray  # the target's item is, and so is an item before it
    ranks: dict[str, np.ndarray]
    best_ranks: dict[str, np.ndarray]

    def in_order(self) -> Self:
        """By session and then by length."""
        order = np.lexsort((self.lengths, self.session_ids))
        columns = {f.name: getattr(self, f.name) for f in fields(self)}
        return type(self)(
            **{k: v[order] if isinstance(v, np.ndarray) else v for k, v in columns.items()}
            | {"ranks": {name: ranks[order] for name, ranks in self.ranks.items()}}  # type: ignore[arg-type]
        )


class Scorer:
    """Collects outcomes. Ranks are exact up to `deepest`. With no `ranker`, the model ranks only
    the cold samples."""

    def __init__(
        self, ranker: Ranker | None, popularity: np.ndarray, counts: Counts, deepest: int
    ) -> None:
        self.ranker, self.popularity, self.counts = ranker, popularity, counts
        self.k = deepest + 1  # one more shows a tie across the cut-off
        self.baselines = Baselines(popularity, counts, self.k)
        self._facts = list[np.ndarray]()
        self._ranks = defaultdict[str, list[np.ndarray]](list)
        self._best = defaultdict[str, np.ndarray](lambda: np.full(popularity.shape[1], self.k))

    def rank[T](self, load: Callable[[T], tuple[Samples, Queries]], groups: Iterable[T]) -> None:
        """Score groups of samples whose targets and prefixes are known."""

        def rank(group: T) -> tuple[Samples, np.ndarray, dict[str, Ranking]]:
            (samples, queries), ours = load(group), {}
            if self.ranker:
                model, network = self.ranker.rank(queries, self.k)
                ours = {MODEL: model} | ({NETWORK: network} if self.ranker.rescorer else {})
            rows, clicked = queries.batch.samples.numpy(), queries.batch.clicked.numpy()
            is_repeat = np.bincount(rows, clicked == samples.targets[rows]) > 0
            return samples, is_repeat, ours | self.baselines.rank(queries)

        for samples, is_repeat, rankings in parallel_map(rank, groups):
            self._facts.append(np.array(np.broadcast_arrays(*samples, is_repeat, 1), np.int64))
            for name, ranking in rankings.items():
                self._add(name, ranking, ranking.target_ranks(samples.targets))

    def rank_cold(self, samples: Samples) -> None:
        """An unknown target is a miss, and a prefix of unknown items gets the popular ones."""
        # A run before format 4 has no counts to serve from.
        counts = self.ranker.counts if self.ranker else self.counts
        served = Ranking.best_of(fallback_shares(self.popularity, counts), self.k)
        ours = [MODEL, NETWORK] if self.ranker and self.ranker.rescorer else [MODEL]
        self._facts.append(np.array(np.broadcast_arrays(*samples, 0, 0), np.int64))
        for name, ranking in (dict.fromkeys(ours, served) | self.baselines.rank_cold()).items():
            by_item = np.full(self.popularity.shape[1], self.k)
            by_item[ranking.items[0]], by_item[0] = np.arange(1, self.k + 1), self.k
            shown = ranking if samples.targets.any() else Ranking(*(x[:0] for x in ranking))
            self._add(name, shown, by_item[samples.targets])

    def outcomes(self) -> Outcomes:
        session_ids, lengths, targets, times, is_repeat, is_known = np.concatenate(self._facts, 1)
        latest = self.counts.facts.latest
        return Outcomes(
            session_ids,
            lengths,
            targets,
            (times - latest) / 1e6 if latest and times.any() else None,
            is_repeat > 0,
            is_known > 0,
            {name: np.concatenate(parts) for name, parts in self._ranks.items()},
            {name: best[1:] for name, best in self._best.items()},
        )

    def _add(self, name: str, ranking: Ranking, ranks: np.ndarray) -> None:
        self._ranks[name].append(ranks)
        columns = np.indices(ranking.items.shape)[1]
        np.minimum.at(self._best[name], ranking.items.ravel(), columns.ravel() + 1)
