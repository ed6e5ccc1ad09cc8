"""Scored items, and their order. This is index work, which NumPy does quickest, on the host."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor


class Scored(NamedTuple):
    """Some items of each sample, in any order."""

    samples: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    @property
    def keys(self) -> np.ndarray:
        return pair_keys(self.samples, self.items)


class Ranking(NamedTuple):
    """Each sample's best k, best first. A place that nothing fills has item 0 and score −inf."""

    items: Tensor  # [B, k]
    scores: Tensor  # [B, k]

    @classmethod
    def of(cls, n_samples: int, k: int, scored: Scored) -> Self:
        """`scored` rises by sample, and then by item. Ties go to the lower item id."""
        rows = np.arange(n_samples)
        starts = scored.samples.searchsorted(rows)
        columns = np.arange(len(scored.samples)) - starts[scored.samples]
        costs = np.full((n_samples, max(k, columns.max() + 1)), np.inf, scored.scores.dtype)
        costs[scored.samples, columns] = -scored.scores
        order = costs.argsort(kind="stable")[:, :k]
        best = -costs[rows[:, None], order]
        items = scored.items.take(starts[:, None] + order, mode="clip") * (best != -np.inf)
        return cls(torch.from_numpy(items), torch.from_numpy(best))

    @classmethod
    def merge(cls, n_samples: int, k: int, *parts: Scored) -> Self:
        """An item that is scored twice keeps its higher score."""
        given = Scored(*map(np.concatenate, zip(*parts, strict=True)))
        keys, places = np.unique(given.keys, return_inverse=True)
        scores = np.full(len(keys), -np.inf, given.scores.dtype)
        np.maximum.at(scores, places, given.scores)
        return cls.of(n_samples, k, Scored(*split_keys(keys), scores))

    def first(self, k: int) -> Self:
        return type(self)(self.items[:, :k], self.scores[:, :k])

    def flatten(self) -> Scored:
        items, scores = map(on_host, self)
        return Scored(np.arange(len(items)).repeat(items.shape[1]), items.ravel(), scores.ravel())


class Barred(NamedTuple):
    """What must not be recommended: some items to anyone, and some to one sample."""

    to_all: np.ndarray  # [n_items + 1] bool
    pairs: np.ndarray  # keys of (sample, item)

    def strike(self, scored: Scored) -> Scored:
        struck = self.to_all[scored.items] | np.isin(scored.keys, self.pairs)
        return scored._replace(scores=np.where(struck, -np.inf, scored.scores))


def on_host(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


def pair_keys(samples: np.ndarray, items: np.ndarray) -> np.ndarray:
    return samples << 32 | items


def split_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF
