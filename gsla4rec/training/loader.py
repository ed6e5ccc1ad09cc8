"""Streams shards as shuffled batches, in constant memory."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa

from gsla4rec.common.threads import prefetch
from gsla4rec.storage.requests import map_requests
from gsla4rec.tables.artifacts import Part
from gsla4rec.tables.ragged import offsets_of
from gsla4rec.tables.signals import GROUP_SAMPLES

MIXED_FILES = 64  # whose footers are kept at once, at up to a megabyte each
WINDOW_SAMPLES = 32 * GROUP_SAMPLES  # shuffled together


class ShardLoader:
    """The row groups are put in a random order, and each rank reads its own part of that order.

    `batch_size` counts the samples of all ranks together. All take the same number of steps.
    """

    def __init__(
        self, shards: Sequence[Part], batch_size: int, rank: int = 0, world_size: int = 1
    ) -> None:
        self.shards, self.n_samples = shards, sum(shard.rows for shard in shards)
        own_size = math.ceil(batch_size / world_size)
        self.n_steps = math.ceil(self.n_samples // world_size / own_size)
        first, end = (at * self.n_samples // world_size for at in (rank, rank + 1))
        self.bounds = np.append(first + own_size * np.arange(self.n_steps), end)
        self.window_steps = math.ceil(WINDOW_SAMPLES / own_size)

    def batches(self, columns: list[str], seed: list[int], start: int = 0) -> Iterator[pa.Table]:
        """This rank's batches of one pass, from step `start` on."""
        groups = self._shuffled_groups(np.random.default_rng(seed))
        offsets = offsets_of(groups[:, 2])
        footer = lru_cache(2 * MIXED_FILES)(lambda file: self.shards[file].parquet().metadata)

        def read(group: np.ndarray) -> pa.Table:
            with self.shards[group[0]].parquet(footer(group[0])) as file:
                return file.read_row_group(group[1], columns, use_threads=False)

        def window(step: int) -> list[pa.Table]:
            bounds = self.bounds[step : step + self.window_steps + 1]
            first, end = offsets.searchsorted([bounds[0] + 1, bounds[-1]])
            table = pa.concat_tables(map_requests(read, groups[first - 1 : end]))
            order = np.random.default_rng([*seed, bounds[0]]).permutation(bounds[-1] - bounds[0])
            table = table.take(order + bounds[0] - offsets[first - 1])
            return [table[a:b] for a, b in pairwise(bounds - bounds[0])][max(start - step, 0) :]

        steps = range(start - start % self.window_steps, self.n_steps, self.window_steps)
        for tables in prefetch(map(window, steps), ahead=1):
            yield from tables

    def _shuffled_groups(self, random: np.random.Generator) -> np.ndarray:
        """Each row group's file, number and size. Those of a few files at a time are mixed."""
        groups = [
            (index // MIXED_FILES, file, at, min(self.shards[file].rows - first, GROUP_SAMPLES))
            for index, file in enumerate(random.permutation(len(self.shards)))
            for at, first in enumerate(range(0, self.shards[file].rows, GROUP_SAMPLES))
        ]
        shuffled = random.permutation(groups)
        return shuffled[shuffled[:, 0].argsort(kind="stable"), 1:]
