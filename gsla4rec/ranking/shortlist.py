"""Each sample's candidates: the evidence's, the prefix's own, the network's and the recent.

All is NumPy, on the host: a small operation costs a third of what it does in torch.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gsla4rec.model.batch import Queries, round_up
from gsla4rec.ranking.order import pair_keys, split_keys
from gsla4rec.ranking.retrieval import Retrieved
from gsla4rec.tables.signals import POPULARITY, SIGNALS

NETWORK_CANDIDATES = 60
TRENDING_CANDIDATES = 10
BLOCK_SAMPLES = 32  # whose candidates fit in the CPU's cache


class Items(NamedTuple):
    """What the features know about each item, by item id."""

    vectors: np.ndarray
    norms: np.ndarray  # of the table's rows, which grow with each update
    contexts: np.ndarray  # the mean vector of the sessions that hold the item
    focus: np.ndarray  # the length of each context: high when those sessions are alike
    popularity: np.ndarray  # [len(POPULARITY), n_items + 1]
    trending: np.ndarray  # a few item ids

    @classmethod
    def of(cls, rows: Tensor, vectors: Tensor, contexts: Tensor, popularity: np.ndarray) -> Self:
        fresh = torch.from_numpy(popularity[POPULARITY.index("fresh_sessions"), 1:])
        trending = fresh.topk(min(TRENDING_CANDIDATES, len(fresh))).indices + 1
        tables = vectors, rows.norm(dim=1), contexts, contexts.norm(dim=1)
        return cls._make([*(x.numpy(force=True) for x in tables), popularity, trending.numpy()])


class Prefixes:
    """The T clicks of B samples. `rows` are their items' rows of the network's table."""

    def __init__(self, queries: Queries) -> None:
        batch, self.pauses = queries.batch, queries.pauses
        self.rows, self.samples = batch.clicked.numpy(), batch.samples.numpy()
        self.clicked = self.rows if queries.clicked is None else queries.clicked
        # Each click's position from 1, counted from the start and from the end.
        self.position = batch.from_start.numpy().astype(np.float32) + 1
        self.back = batch.from_end.numpy().astype(np.float32) + 1
        self.first_clicks = np.flatnonzero(self.position == 1)
        self.last_clicks = batch.last_clicks.numpy()
        self.lengths = self.position[self.last_clicks]

    def total(self, values: np.ndarray) -> np.ndarray:
        """[T] to [B]: the sum over each prefix."""
        return np.add.reduceat(values, self.first_clicks, dtype=np.float32)

    def at_last(self, values: np.ndarray) -> np.ndarray:
        """[T] to [T]: the value at the last click of each click's prefix."""
        return values[self.last_clicks][self.samples]


class Shortlist:
    """C candidates in all, sorted by sample and then by item.

    `rows` index the tables of `Items`. An item observed since they were made has row 0.
    """

    def __init__(
        self,
        queries: Queries,
        prefixes: Prefixes,
        retrieved: Retrieved,
        items: Items,
        further: Sequence[np.ndarray] = (),
    ) -> None:
        """`further` are more candidates, as keys of (sample, item)."""
        self.retrieved, self.prefixes = retrieved, prefixes
        evidence = np.flatnonzero(queries.items)  # row 0 stands for no item in particular
        best = retrieved.best.items[:, :NETWORK_CANDIDATES]
        rows = np.arange(len(best))
        sources = [
            pair_keys(queries.samples, queries.items)[evidence],
            pair_keys(self.prefixes.samples, self.prefixes.clicked),
            pair_keys(rows[:, None], best).ravel(),
            pair_keys(rows[:, None], items.trending).ravel(),
            *further,
        ]
        keys, indices = np.unique(np.concatenate(sources), return_inverse=True)
        self.samples, self.items = split_keys(keys)
        self.rows = self.items * (self.items < len(items.vectors))
        self.starts, self.sizes = self.samples.searchsorted(rows), np.bincount(self.samples)
        # Which candidate each click is, each last click, and each of the network's best.
        n_evidence, n_clicks = len(sources[0]), len(sources[1])
        self.of_clicks = indices[n_evidence:][:n_clicks]
        self.of_last = self.of_clicks[self.prefixes.last_clicks]
        self.of_best = indices[n_evidence + n_clicks :][: best.size].reshape(best.shape)
        self.signals = np.zeros((len(SIGNALS), len(keys)), np.float32)
        self.signals[:, indices[:n_evidence]] = queries.signals.take(evidence, 1)

    def repeat(self, by_sample: np.ndarray) -> np.ndarray:
        """[..., B] to [..., C]: each sample's value for each of its candidates."""
        return by_sample.repeat(self.sizes, -1)

    def over_clicks(self, values: np.ndarray, reduce: np.ufunc = np.add) -> np.ndarray:
        """[T] to [C]: reduced over each candidate's clicks in its prefix, and 0 with none."""
        reduced = np.zeros(len(self.items), np.float32)
        reduce.at(reduced, self.of_clicks, values.astype(np.float32, copy=False))
        return reduced

    def dot(self, table: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """[P, C]: each candidate's row of `table` times each of its sample's probes [B, P, d]."""
        products = []
        for block, grid, is_padding in self.blocks:
            rows = torch.from_numpy(table.take(self.rows[grid], 0).mT)
            found = torch.bmm(torch.from_numpy(probes[block]), rows).transpose(0, 1).flatten(1)
            products.append(found.numpy().take(np.flatnonzero(~is_padding), 1))
        return np.concatenate(products, 1)

    def grid(self, samples: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row of candidates' indices for each of `samples`, and which cells are padding."""
        sizes = self.sizes[samples, None]
        columns = np.arange(round_up(int(sizes.max())))
        return self.starts[samples, None] + np.minimum(columns, sizes - 1), columns >= sizes

    @cached_property
    def blocks(self) -> list[tuple[slice, np.ndarray, np.ndarray]]:
        """Every sample, a few at a time, each block with its `grid`."""
        blocks = (slice(at, at + BLOCK_SAMPLES) for at in range(0, len(self.sizes), BLOCK_SAMPLES))
        return [(block, *self.grid(block)) for block in blocks]
