"""Where each held-out sample's target is ranked, by a model and by the baselines."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch

from gsla4rec.common.progress import track
from gsla4rec.evaluation.baselines import Baselines
from gsla4rec.evaluation.metrics import target_ranks
from gsla4rec.model.device import side_by_side
from gsla4rec.model.queries import HeldOut, held_out, read_popularity, scored_samples
from gsla4rec.model.ranker import Ranker
from gsla4rec.model.ranking import Ranking
from gsla4rec.tables.artifacts import Artifacts

MODEL, NETWORK = "model", "network alone"


@dataclass(frozen=True)
class Outcomes:
    """One entry per sample, and for each recommender the best place that each item ever took."""

    session_ids: np.ndarray
    lengths: np.ndarray
    targets: np.ndarray
    is_repeat: np.ndarray
    ranks: dict[str, np.ndarray]
    best_places: dict[str, np.ndarray]


def rank_samples(ranker: Ranker | None, artifacts: Artifacts, split: str, deepest: int) -> Outcomes:
    """Ranks are exact up to `deepest`. With no `ranker`, only the baselines rank."""
    k = deepest + 1  # one more shows a tie across the cut-off
    popularity = ranker.popularity if ranker else read_popularity(artifacts, split)
    baselines = Baselines(popularity, k)

    def rank(group: HeldOut) -> tuple[HeldOut, dict[str, Ranking]]:
        ours = {}
        if ranker:
            model, network = ranker.rank(group.queries, k)
            ours = {MODEL: model} | ({NETWORK: network} if ranker.rescorer else {})
        return group, ours | baselines.rank(group.queries)

    facts, ranks = [], defaultdict(list)
    best_places: dict[str, torch.Tensor] = defaultdict(lambda: torch.full(popularity.shape[1:], k))
    n_groups = len(scored_samples(artifacts, split))
    ranked = side_by_side(rank, held_out(artifacts, split))
    for group, rankings in track(ranked, f"evaluate {split}", n_groups):
        batch, targets = group.queries.batch, group.targets
        for name, (items, scores) in rankings.items():
            ranking = Ranking(items.cpu(), scores.cpu())
            ranks[name].append(target_ranks(ranking, targets).numpy())
            places = torch.arange(1, items.shape[1] + 1).repeat(len(targets))
            best_places[name].scatter_reduce_(0, ranking.items.flatten(), places, "amin")
        is_repeat = np.zeros(len(targets), bool)
        is_repeat[batch.samples[batch.clicked == targets[batch.samples]].numpy()] = True
        facts.append((group.session_ids.numpy(), group.lengths.numpy(), targets.numpy(), is_repeat))
    session_ids, lengths, target_ids, is_repeat = map(np.concatenate, zip(*facts, strict=True))
    return Outcomes(
        session_ids,
        lengths,
        target_ids,
        is_repeat,
        {name: np.concatenate(parts) for name, parts in ranks.items()},
        {name: best[1:].numpy() for name, best in best_places.items()},
    )
