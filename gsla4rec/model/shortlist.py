"""Each sample's candidate items, and the features that the re-scorer judges them by."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.model.queries import Queries
from gsla4rec.model.ranking import Ranking, pair_keys, split_keys
from gsla4rec.signals import POPULARITY, SIGNALS

NETWORK_CANDIDATES = 60
TRENDING_CANDIDATES = 10
LAST_CLICKS = 3

# A signal is read on a log scale, which flattens out below its floor.
SIGNAL_FLOORS = (
    dict.fromkeys(SIGNALS, 0.003)
    | dict.fromkeys(("rules", "followed_any", "preceded_any"), 0.1)
    | dict.fromkeys(("together", "followed", "preceded", "continued"), 1.0)
)

Features = dict[str, Tensor]  # each [C]


class Shortlist:
    """C candidates in all, by sample: the evidence's, the prefix's, the network's, the trending."""

    def __init__(self, queries: Queries, network: Ranking, popularity: Tensor) -> None:
        self.queries, self.batch, self.popularity = queries, queries.batch, popularity
        self.network = network.first(NETWORK_CANDIDATES)
        self.clicked, self.n_samples = self.batch.clicked, len(network.items)
        fresh = popularity[POPULARITY.index("fresh_sessions"), 1:]
        trending = fresh.topk(min(TRENDING_CANDIDATES, len(fresh))).indices + 1
        rows = torch.arange(self.n_samples, device=fresh.device)[:, None]
        nominated = [
            pair_keys(queries.samples, queries.items),
            pair_keys(self.batch.samples, self.clicked),
            pair_keys(rows, self.network.items).flatten(),
            pair_keys(rows, trending).flatten(),
        ]
        keys, places = torch.cat(nominated).unique(return_inverse=True)
        self.samples, self.items = split_keys(keys)
        self.of_evidence, self.of_clicks, self.of_network, _ = places.split(
            list(map(len, nominated))
        )
        self.signals = queries.signals.new_zeros(len(SIGNALS), len(keys))
        self.signals.index_copy_(1, self.of_evidence, queries.signals)

    def features(self, sessions: Tensor, vectors: Tensor, log_totals: Tensor) -> Features:
        """None of them reads a target: they see the prefix, and the history before its split."""
        return (
            self._network_features(sessions, vectors, log_totals)
            | self._evidence_features()
            | self._prefix_features()
            | self._pause_features()
            | self._popularity_features()
        )

    def _network_features(self, sessions: Tensor, vectors: Tensor, log_totals: Tensor) -> Features:
        batch, earliest = self.batch, self.batch.lengths - 1
        probes = {
            f"like_click_{back + 1}": vectors[
                self.clicked[batch.last_clicks - earliest.clamp(max=back)]
            ]
            for back in range(LAST_CLICKS)
        }
        starts = batch.last_clicks - earliest
        probes["like_prefix"] = F.embedding_bag(self.clicked, vectors, starts, mode="sum")
        is_new = self._by_click(torch.ones_like(self.clicked)) == 0
        offsets = torch.searchsorted(self.samples, torch.arange(len(starts), device=starts.device))
        for name in ("rare_votes", "rules"):
            weights = self.signals[SIGNALS.index(name)] * is_new
            probes[f"like_{name}"] = F.embedding_bag(
                self.items, vectors, offsets, mode="sum", per_sample_weights=weights
            )
        directions = F.normalize(torch.stack(list(probes.values()), 1), dim=2)

        # Side by side in a rectangle, all of a sample's products are one matrix product.
        columns = torch.arange(len(self.items), device=offsets.device) - offsets[self.samples]
        grid = self.items.new_zeros(self.n_samples, int(columns.max()) + 1)
        grid[self.samples, columns] = self.items
        against = torch.cat([sessions[:, None], directions], 1).mT
        blocks = zip(grid.split(32), against.split(32), strict=True)
        products = torch.cat([F.embedding(items, vectors) @ probe for items, probe in blocks])
        logits, *likenesses = products[self.samples, columns].T

        log_probs = logits - log_totals[self.samples]
        ranks = torch.arange(1, self.network.items.shape[1] + 1, device=logits.device).log()
        rank = torch.full_like(logits, 4.5).index_copy_(0, self.of_network, ranks.repeat(len(grid)))
        coherence = torch.linalg.vecdot(directions, directions[:, :1])[self.samples]
        return dict(zip(probes, likenesses, strict=True)) | {
            "log_probability": log_probs.clamp(min=-25),
            "behind_best": (log_probs - self.network.scores[self.samples, 0]).clamp(min=-20),
            "network_rank": rank,
            "last_two_alike": coherence[:, 1],
            "last_like_prefix": coherence[:, LAST_CLICKS],
        }

    def _evidence_features(self) -> Features:
        floors = self.signals.new_tensor(list(SIGNAL_FLOORS.values()))[:, None]
        peaks = self.signals.new_zeros(len(SIGNALS), self.n_samples)
        peaks.scatter_reduce_(1, self.samples.expand_as(self.signals), self.signals, "amax")
        shares = (self.signals / (peaks + floors).index_select(1, self.samples)).sqrt()
        names = [*SIGNALS, *(f"{name}_share" for name in SIGNALS)]
        return dict(zip(names, [*(self.signals / floors + 1).log(), *shares], strict=True))

    def _prefix_features(self) -> Features:
        batch, back = self.batch, self.batch.from_end + 1.0
        on_last = self.clicked == self.clicked[batch.last_clicks][batch.samples]
        repeats = self._by_click(torch.ones_like(back))
        return {
            "repeats": repeats.log1p(),
            "recent_repeats": self._by_click(1 / back),
            "lately": self._by_click(back.rsqrt(), "amax"),
            "early": self._by_click((batch.from_start + 1.0).rsqrt(), "amax"),
            "is_last": self._by_click((back == 1).float()),
            "is_second_last": self._by_click((back == 2).float()),
            "came_after_last": self._by_click(
                1.0 * on_last.roll(1) * (batch.from_start > 0)
            ).log1p(),
            "came_before_last": self._by_click(1.0 * on_last.roll(-1) * (back > 1)).log1p(),
            "length": batch.lengths.log()[self.samples],
            "distinct": self._by_sample(self.samples, (repeats > 0).float()).log(),
            "last_repeats": self._by_sample(batch.samples, on_last.float()).log(),
            "just_repeated": self._by_sample(batch.samples, 1.0 * on_last * (back == 2)),
        }

    def _pause_features(self) -> Features:
        batch, pauses = self.batch, self.queries.pauses
        is_known = ~pauses.isnan() & (batch.from_start > 0)
        seconds = torch.where(is_known, pauses, 0).clamp(min=0)
        stay = seconds.log1p().roll(-1)  # on a click, until the next
        return {
            "is_timed": self._by_sample(batch.samples, is_known.float()).clamp(max=1),
            "last_pause": seconds[batch.last_clicks].log1p()[self.samples],
            "duration": self._by_sample(batch.samples, seconds).log1p(),
            "longest_stay": self._by_click(stay, "amax"),
        }

    def _popularity_features(self) -> Features:
        floors = self.popularity.new_tensor([0.002 if "seen" in n else 0.05 for n in POPULARITY])
        logs = (self.popularity.index_select(1, self.items) + floors[:, None]).log()
        last = self.clicked[self.batch.last_clicks]
        return dict(zip(POPULARITY, logs, strict=True)) | {
            "last_item_sessions": self.popularity[POPULARITY.index("sessions"), last].log1p()[
                self.samples
            ]
        }

    def _by_click(self, values: Tensor, reduce: str = "sum") -> Tensor:
        """[T] to [C]: gathered over each candidate's clicks in its prefix, and 0 with none."""
        return values.new_zeros(len(self.items)).scatter_reduce_(0, self.of_clicks, values, reduce)

    def _by_sample(self, samples: Tensor, values: Tensor) -> Tensor:
        """To [C]: the sum over each candidate's sample."""
        return values.new_zeros(self.n_samples).index_add_(0, samples, values)[self.samples]
