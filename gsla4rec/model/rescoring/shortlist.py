"""Each sample's candidates: the evidence's, the prefix's own, the network's and the trending."""

from functools import cached_property

import numpy as np
import torch

from gsla4rec.model.catalogue import Guess
from gsla4rec.model.queries import Queries
from gsla4rec.model.ranking import on_host, pair_keys, split_keys
from gsla4rec.tables.signals import SIGNALS

NETWORK_CANDIDATES = 60
BLOCK_SAMPLES = 32  # whose candidates' vectors fit in cache


class Prefixes:
    """The T clicks of B samples."""

    def __init__(self, queries: Queries) -> None:
        batch = queries.batch
        self.clicked, self.samples = on_host(batch.clicked), on_host(batch.samples)
        self.pauses, self.last_clicks = on_host(queries.pauses), on_host(batch.last_clicks)
        # Each click's place from 1, counted from the start and from the end.
        self.place = on_host(batch.from_start).astype(np.float32) + 1
        self.back = on_host(batch.from_end).astype(np.float32) + 1
        self.lengths = self.place[self.last_clicks]
        self.first_clicks = (self.place == 1).nonzero()[0]

    def total(self, values: np.ndarray) -> np.ndarray:
        """[T] to [B]: the sum over each prefix."""
        return np.add.reduceat(values, self.first_clicks, dtype=np.float32)

    def at_last(self, values: np.ndarray) -> np.ndarray:
        """[T] to [T]: the value at the last click of each click's prefix."""
        return values[self.last_clicks][self.samples]


class Shortlist:
    """C candidates in all, grouped by sample.

    All is NumPy, on the host: a small operation costs a third of what it does in torch.
    """

    def __init__(self, queries: Queries, guess: Guess, trending: np.ndarray) -> None:
        self.prefixes = prefixes = Prefixes(queries)
        self.sessions, self.log_totals = on_host(guess.sessions), on_host(guess.log_totals)
        self.best_scores = on_host(guess.best.scores)[:, 0]
        best, rows = (
            on_host(guess.best.items)[:, :NETWORK_CANDIDATES],
            np.arange(len(self.sessions)),
        )
        nominated = [
            pair_keys(on_host(queries.samples), on_host(queries.items)),
            pair_keys(prefixes.samples, prefixes.clicked),
            pair_keys(rows[:, None], best).ravel(),
            pair_keys(rows[:, None], trending).ravel(),
        ]
        keys, places = np.unique(np.concatenate(nominated), return_inverse=True)
        self.samples, self.items = split_keys(keys)
        self.offsets = self.samples.searchsorted(np.arange(len(rows) + 1))
        self.starts = self.offsets[:-1]
        self.sizes = self.offsets[1:] - self.starts
        # Which candidate each click is, and each of the network's best.
        n_evidence, n_clicks = len(nominated[0]), len(nominated[1])
        self.of_clicks = places[n_evidence:][:n_clicks]
        self.of_last = self.of_clicks[prefixes.last_clicks]
        self.of_best = places[n_evidence + n_clicks :][: best.size].reshape(best.shape)
        self.signals = np.zeros((len(SIGNALS), len(keys)), np.float32)
        self.signals[:, places[:n_evidence]] = on_host(queries.signals)

    def spread(self, by_sample: np.ndarray) -> np.ndarray:
        """[..., B] to [..., C]."""
        return by_sample.repeat(self.sizes, -1)

    def over_clicks(self, values: np.ndarray, reduce: np.ufunc = np.add) -> np.ndarray:
        """[T] to [C]: gathered over each candidate's clicks in its prefix, and 0 with none."""
        gathered = np.zeros(len(self.items), np.float32)
        reduce.at(gathered, self.of_clicks, values.astype(np.float32, copy=False))
        return gathered

    def products(self, table: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """[P, C]: each candidate's row of `table` times each of its sample's probes [B, P, d]."""
        products = []
        for block, items, is_used in self._blocks:
            rows = torch.from_numpy(table.take(items, 0).mT)
            found = torch.bmm(torch.from_numpy(probes[block]), rows).numpy()
            products.append(found.transpose(1, 0, 2).reshape(probes.shape[1], -1).take(is_used, 1))
        return np.concatenate(products, 1)

    @cached_property
    def _blocks(self) -> list[tuple[slice, np.ndarray, np.ndarray]]:
        """A few samples, their candidates padded into a grid, and the cells that are no padding."""
        blocks = []
        for start in range(0, len(self.sizes), BLOCK_SAMPLES):
            block = slice(start, start + BLOCK_SAMPLES)
            columns = np.arange(self.sizes[block].max())
            items = self.items.take(self.starts[block, None] + columns, mode="clip")
            blocks.append((block, items, np.flatnonzero(columns < self.sizes[block, None])))
        return blocks
