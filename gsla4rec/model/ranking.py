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
    def merge(cls, n_samples: int, k: int, *parts: Scored) -> Self:
        """An item that is scored twice keeps its higher score. Ties go to the lower item id."""
        given = Scored(*map(np.concatenate, zip(*parts, strict=True)))
        keys, places = distinct(given.keys)
        samples, items = split_keys(keys)
        starts = samples.searchsorted(np.arange(n_samples))
        columns = np.arange(len(keys)) - starts[samples]
        width = max(k, columns.max() + 1)
        costs = np.full((n_samples, width), np.inf, given.scores.dtype)
        np.minimum.at(costs.ravel(), (samples * width + columns)[places], -given.scores)
        order = costs.argsort(kind="stable")[:, :k]
        best = -costs[np.arange(n_samples)[:, None], order]
        items = items.take(starts[:, None] + order, mode="clip") * (best != -np.inf)
        return cls(torch.from_numpy(items), torch.from_numpy(best))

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


def distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct keys, and each given key's place among them."""
    return np.unique(keys, return_inverse=True)
