"""Where each held-out sample's target is ranked, by a model and by the baselines."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gsla4rec.common.progress import track
from gsla4rec.evaluation.baselines import Baselines
from gsla4rec.model.batch import Queries
from gsla4rec.model.device import parallel_map
from gsla4rec.ranking.order import Ranking
from gsla4rec.ranking.ranker import Ranker
from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.held_out import read_popularity, read_scored, scored_groups

MODEL, NETWORK = "model", "network alone"


@dataclass(frozen=True)
class Outcomes:
    """One entry per sample, and for each recommender the best rank that each item ever had."""

    session_ids: np.ndarray
    lengths: np.ndarray
    targets: np.ndarray
    is_repeat: np.ndarray
    ranks: dict[str, np.ndarray]
    best_ranks: dict[str, np.ndarray]


def rank_samples(ranker: Ranker | None, artifacts: Artifacts, split: str, deepest: int) -> Outcomes:
    """Ranks are exact up to `deepest`. With no `ranker`, only the baselines rank."""
    k = deepest + 1  # one more shows a tie across the cut-off
    popularity = ranker.popularity if ranker else read_popularity(artifacts, split)
    baselines, hops = Baselines(popularity, k), artifacts.manifest["settings"]["neighbors"]["hops"]

    def rank(group: tuple[pa.Table, pa.Table]) -> tuple[np.ndarray, dict[str, Ranking]]:
        queries, ours = Queries.from_arrow(*group, hops), {}
        if ranker:
            model, network = ranker.rank(queries, k)
            ours = {MODEL: model} | ({NETWORK: network} if ranker.rescorer else {})
        facts = [group[0][name].to_numpy() for name in ("session_id", "length", "target")]
        samples, clicked = queries.batch.samples.numpy(), queries.batch.clicked.numpy()
        repeats = np.bincount(samples, clicked == facts[-1][samples])
        return np.array([*facts, repeats], np.int64), ours | baselines.rank(queries)

    all_facts, ranks = [], defaultdict(list)
    best_ranks: dict[str, np.ndarray] = defaultdict(lambda: np.full(popularity.shape[1], k))
    ranked = parallel_map(rank, read_scored(artifacts, split))
    n_groups = len(list(scored_groups(artifacts, split)))
    for facts, rankings in track(ranked, f"evaluate {split}", n_groups):
        all_facts.append(facts)
        for name, ranking in rankings.items():
            ranks[name].append(ranking.target_ranks(facts[2]))
            columns = np.indices(ranking.items.shape)[1]
            np.minimum.at(best_ranks[name], ranking.items.ravel(), columns.ravel() + 1)
    session_ids, lengths, targets, repeats = np.concatenate(all_facts, 1)
    return Outcomes(
        session_ids,
        lengths,
        targets,
        repeats > 0,
        {name: np.concatenate(parts) for name, parts in ranks.items()},
        {name: best[1:] for name, best in best_ranks.items()},
    )
