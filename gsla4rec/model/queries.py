"""Prefixes to be ranked, with their evidence: from held-out shards, or from live sessions."""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gsla4rec.artifacts import Artifacts, Part
from gsla4rec.model.network.batch import Batch
from gsla4rec.signals import GROUP_SAMPLES, POPULARITY, SIGNALS


class Queries(NamedTuple):
    batch: Batch
    pauses: Tensor  # [T] seconds since the click before; NaN where unknown
    samples: Tensor  # [R] the rows of `evidence`: whose they are,
    items: Tensor  # [R] for which candidate,
    signals: Tensor  # [len(SIGNALS), R] and what they say

    @classmethod
    def from_arrow(cls, shard: pa.Table, evidence: pa.Table, counts: np.ndarray, hops: int) -> Self:
        """`counts` is the number of `evidence` rows that each sample has."""
        pauses = shard["pauses"].combine_chunks().flatten().to_numpy(zero_copy_only=False)
        arrays = (
            pauses.astype(np.float32),
            np.repeat(np.arange(len(counts)), counts),
            evidence["item_id"].to_numpy().astype(np.int64),
            np.stack([evidence[name].to_numpy() for name in SIGNALS], dtype=np.float32),
        )
        return cls(Batch.from_arrow(shard, hops), *map(torch.from_numpy, arrays))

    def signal(self, name: str) -> Tensor:
        return self.signals[SIGNALS.index(name)]


class HeldOut(NamedTuple):
    queries: Queries
    targets: Tensor
    session_ids: Tensor
    lengths: Tensor


def held_out(artifacts: Artifacts, split: str, at_most: int | None = None) -> Iterator[HeldOut]:
    """A split's samples in order, or about `at_most` of them spread evenly over it."""
    if not (shards := artifacts.parts("shards", split)):
        return
    groups = [
        (parts, group)
        for parts in zip(shards, artifacts.parts("evidence", split), strict=True)
        for group in _row_groups(parts[0], without_robots=at_most is not None)
    ]
    if at_most and (wanted := math.ceil(at_most / GROUP_SAMPLES)) < len(groups):
        groups = [groups[at * len(groups) // wanted] for at in range(wanted)]
    hops = artifacts.manifest["settings"]["neighbors"]["hops"]
    for parts, chosen in groupby(groups, key=lambda pair: pair[0]):
        with parts[0].parquet() as samples, parts[1].parquet() as rows:
            for _, group in chosen:
                yield _held_out(samples.read_row_group(group), rows.read_row_group(group), hops)


def read_popularity(artifacts: Artifacts, split: str) -> Tensor:
    """[len(POPULARITY), n_items + 1]: what was known of each item when `split` began."""
    (part,) = artifacts.parts("popularity", split)
    part.verify()
    table = part.parquet().read()
    return torch.from_numpy(np.stack([np.pad(table[name], (1, 0)) for name in POPULARITY]))


def _row_groups(shard: Part, without_robots: bool) -> Iterator[int]:
    """A session that fills whole row groups is a robot's, and must not decide anything."""
    footer = shard.parquet().metadata
    for group in range(footer.num_row_groups):
        session_ids = footer.row_group(group).column(0).statistics
        if not (without_robots and group and session_ids.min == session_ids.max):
            yield group


def _held_out(shard: pa.Table, evidence: pa.Table, hops: int) -> HeldOut:
    sample_keys, row_keys = (
        table["session_id"].to_numpy().astype(np.int64) << 32 | table["length"].to_numpy()
        for table in (shard, evidence)
    )
    counts = np.diff(np.searchsorted(row_keys, sample_keys, "right"), prepend=0)
    columns = (
        shard[name].to_numpy().astype(np.int64) for name in ("target", "session_id", "length")
    )
    return HeldOut(
        Queries.from_arrow(shard, evidence, counts, hops), *map(torch.from_numpy, columns)
    )
