"""Scored items, and how the best k of them are found."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

CPU_BLOCK_SCORES = 2**21  # per matrix product, so that the passes over its result stay in cache
GPU_BLOCK_SCORES = 2**27
GROUP = 16


class Scored(NamedTuple):
    """Some items of each sample, in any order."""

    samples: Tensor
    items: Tensor
    scores: Tensor

    @property
    def keys(self) -> Tensor:
        return pair_keys(self.samples, self.items)


class Ranking(NamedTuple):
    """Each sample's best k, best first. A place that nothing fills has item 0 and score −inf."""

    items: Tensor  # [B, k]
    scores: Tensor  # [B, k]

    @classmethod
    def merge(cls, n_samples: int, k: int, *parts: Scored) -> Self:
        """An item that is scored twice keeps its higher score. Ties go to the lower item id."""
        given = Scored(*map(torch.cat, zip(*parts, strict=True)))
        keys, places = given.keys.unique(return_inverse=True)
        samples, items = split_keys(keys)
        scores = given.scores.new_full(keys.shape, -torch.inf)
        scores.scatter_reduce_(0, places, given.scores, "amax")
        columns = torch.arange(len(keys), device=keys.device) - torch.searchsorted(samples, samples)
        shape = n_samples, max(k, int(columns.max()) + 1)
        best = scores.new_full(shape, -torch.inf).index_put_((samples, columns), scores)
        best, order = (x[:, :k] for x in best.sort(descending=True, stable=True))
        items = items.new_zeros(shape).index_put_((samples, columns), items).gather(1, order)
        return cls(items.masked_fill(best.isneginf(), 0), best)

    def first(self, k: int) -> Self:
        return type(self)(self.items[:, :k], self.scores[:, :k])

    def flatten(self) -> Scored:
        samples = torch.arange(len(self.items), device=self.items.device)
        samples = samples.repeat_interleave(self.items.shape[1])
        return Scored(samples, self.items.flatten(), self.scores.flatten())


class Barred(NamedTuple):
    """What must not be recommended: some items to anyone, and some to one sample."""

    to_all: Tensor  # [n_items + 1] bool
    pairs: Tensor  # keys of (sample, item)

    def strike(self, scored: Scored) -> Scored:
        struck = self.to_all[scored.items] | torch.isin(scored.keys, self.pairs)
        return scored._replace(scores=scored.scores.masked_fill(struck, -torch.inf))


def pair_keys(samples: Tensor, items: Tensor) -> Tensor:
    return samples << 32 | items


def split_keys(keys: Tensor) -> tuple[Tensor, Tensor]:
    return keys >> 32, keys & 0xFFFFFFFF


def rank_catalogue(
    sessions: Tensor, vectors: Tensor, k: int, barred: Barred | None = None
) -> tuple[Ranking, Tensor]:
    """Score every item: the best k by log-probability, and each sample's log Σ exp(logit)."""
    catalogue = vectors[1:]
    rows = max((CPU_BLOCK_SCORES if sessions.is_cpu else GPU_BLOCK_SCORES) // len(catalogue), 16)
    buffer = sessions.new_empty(min(rows, len(sessions)), len(catalogue))
    blocks = []
    for start in range(0, len(sessions), rows):
        block = sessions[start : start + rows]
        logits = torch.mm(block, catalogue.T, out=buffer[: len(block)])
        any_logit = logits[:, :1].clone()
        log_probs = torch.log_softmax(logits, 1, out=logits)
        log_total = (any_logit - log_probs[:, :1])[:, 0]
        if barred:
            samples, items = split_keys(barred.pairs)
            here = (start <= samples) & (samples < start + rows)
            log_probs[samples[here] - start, items[here] - 1] = -torch.inf
            log_probs.masked_fill_(barred.to_all[1:], -torch.inf)
        blocks.append((*_top(log_probs, min(k, len(catalogue))), log_total))
    scores, places, log_totals = map(torch.cat, zip(*blocks, strict=True))
    return Ranking(places + 1, scores), log_totals


def _top(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`scores.topk(k)`, several times faster: the best k lie in the k highest groups."""
    n_groups = scores.shape[1] // GROUP
    if n_groups < 4 * k:
        return scores.topk(k)
    places = torch.arange(scores.shape[1], device=scores.device)
    grouped = GROUP * n_groups
    peaks = scores[:, :grouped].unflatten(1, (GROUP, n_groups)).amax(1)
    members = peaks.topk(k, sorted=False).indices[:, None] + places[:grouped:n_groups, None]
    members = torch.cat([members.flatten(1), places[grouped:].expand(len(scores), -1)], 1)
    best, at = scores.gather(1, members).topk(k)
    return best, members.gather(1, at)
