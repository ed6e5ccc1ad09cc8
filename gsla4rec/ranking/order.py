"""Scored items and their order, as NumPy arrays, and the accuracy of a ranking."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np


class Scored(NamedTuple):
    """Some items of each sample, in any order."""

    samples: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def union(cls, *parts: Self) -> Self:
        """By sample and then by item. An item that is scored twice keeps its higher score."""
        given = cls(*map(np.concatenate, zip(*parts, strict=True)))
        keys, indices = np.unique(pair_keys(given.samples, given.items), return_inverse=True)
        scores = np.full(len(keys), -np.inf, given.scores.dtype)
        np.maximum.at(scores, indices, given.scores)
        return cls(*split_keys(keys), scores)


class Ranking(NamedTuple):
    """Each sample's best k, best first. An empty rank has item 0 and score −inf."""

    items: np.ndarray  # [B, k]
    scores: np.ndarray  # [B, k]

    @classmethod
    def of(cls, n_samples: int, k: int, scored: Scored) -> Self:
        """`scored` is sorted by sample, and then by item. Ties go to the lower item id."""
        rows = np.arange(n_samples)
        starts = scored.samples.searchsorted(rows)
        columns = np.arange(len(scored.samples)) - starts[scored.samples]
        costs = np.full((n_samples, max(k, columns.max() + 1)), np.inf, scored.scores.dtype)
        costs[scored.samples, columns] = -scored.scores
        order = costs.argsort(kind="stable")[:, :k]
        best = -costs[rows[:, None], order]
        items = scored.items.take(starts[:, None] + order, mode="clip")
        return cls(items * (best != -np.inf), best)

    @classmethod
    def merge(cls, n_samples: int, k: int, *parts: Scored) -> Self:
        return cls.of(n_samples, k, Scored.union(*parts))

    @classmethod
    def best_of(cls, scores: np.ndarray, k: int) -> Self:
        """One sample's, from a score for each item id. Ties go to the lower."""
        least = np.partition(scores[1:], -k)[-k] if k < len(scores) else -np.inf
        items = np.flatnonzero(scores[1:] >= least) + 1
        return cls.of(1, k, Scored(np.zeros_like(items), items, scores[items]))

    def target_ranks(self, targets: np.ndarray) -> np.ndarray:
        """From 1, behind every item of equal score. Exact up to k − 1, and otherwise k."""
        own = np.where(self.items == targets[:, None], self.scores, -np.inf)
        return (~(self.scores < own.max(1, keepdims=True))).sum(1)


class Excluded(NamedTuple):
    """What must not be recommended: some items to anyone, and some to one sample."""

    for_all: np.ndarray  # bool, by item id. The last entry holds for every higher id too
    pairs: np.ndarray  # keys of (sample, item)

    def mask(self, samples: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.for_all.take(items, mode="clip") | np.isin(
            pair_keys(samples, items), self.pairs
        )


def gains(ranks: np.ndarray, cutoffs: Sequence[int]) -> dict[str, np.ndarray]:
    """Each sample's value of each measure, in percent."""
    worth = {"P": np.ones(len(ranks)), "MRR": 1 / ranks, "NDCG": 1 / np.log2(ranks + 1.0)}
    return {f"{name}@{k}": 100 * worth[name] * (ranks <= k) for name in worth for k in cutoffs}


def means(gains: dict[str, np.ndarray]) -> dict[str, float]:
    return {name: float(values.mean()) for name, values in gains.items()}


def pair_keys(samples: np.ndarray, items: np.ndarray) -> np.ndarray:
    """One integer for each (sample, item), which sorts as the pair does."""
    return samples << 32 | items


def split_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF
