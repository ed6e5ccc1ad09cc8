"""Prefixes to be ranked, with their evidence: from held-out shards, or from live sessions."""

import json
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gsla4rec.model.network.batch import Batch
from gsla4rec.tables.artifacts import Artifacts, Part
from gsla4rec.tables.signals import POPULARITY, SCORED_GROUPS, SIGNALS, spread_evenly


class Queries(NamedTuple):
    batch: Batch
    pauses: Tensor  # [T] seconds since the click before; NaN where unknown
    samples: Tensor  # [R] the rows of `evidence`: whose they are,
    items: Tensor  # [R] for which candidate,
    signals: Tensor  # [len(SIGNALS), R] and what they say

    @classmethod
    def of(
        cls,
        batch: Batch,
        pauses: np.ndarray,
        counts: np.ndarray,
        items: np.ndarray,
        signals: np.ndarray,
    ) -> Self:
        """`counts` is the number of `evidence` rows that each sample has."""
        samples = np.arange(len(counts)).repeat(counts)
        arrays = pauses.astype(np.float32), samples, items.astype(np.int64), signals
        return cls(batch, *map(torch.from_numpy, arrays))

    def signal(self, name: str) -> Tensor:
        return self.signals[SIGNALS.index(name)]


class HeldOut(NamedTuple):
    queries: Queries
    targets: Tensor
    session_ids: Tensor
    lengths: Tensor


class _Group(NamedTuple):
    """A row group of a shard, and the row group of `evidence` that goes with it."""

    shard: Part
    evidence: Part
    in_shard: int
    in_evidence: int
    samples: int
    is_robots: bool  # a session that fills whole row groups must not decide anything


def held_out(artifacts: Artifacts, split: str, at_most: int | None = None) -> Iterator[HeldOut]:
    """A split's scored samples in order, or about `at_most` of them spread evenly over it."""
    groups = [group for group in _groups(artifacts, split) if not (at_most and group.is_robots)]
    hops = artifacts.manifest["settings"]["neighbors"]["hops"]
    for (shard, evidence), chosen in groupby(spread_evenly(groups, at_most), itemgetter(0, 1)):
        with shard.parquet() as samples, evidence.parquet() as rows:
            for group in chosen:
                tables = (
                    samples.read_row_group(group.in_shard),
                    rows.read_row_group(group.in_evidence),
                )
                yield _held_out(*tables, hops)


def scored_samples(artifacts: Artifacts, split: str) -> list[int]:
    """How many samples each step of `held_out` has."""
    return [group.samples for group in _groups(artifacts, split)]


def read_popularity(artifacts: Artifacts, split: str) -> Tensor:
    """[len(POPULARITY), n_items + 1]: what was known of each item when `split` began."""
    (part,) = artifacts.parts("popularity", split)
    part.verify()
    table = part.parquet().read()
    return torch.from_numpy(np.stack([np.pad(table[name], (1, 0)) for name in POPULARITY]))


def _groups(artifacts: Artifacts, split: str) -> Iterator[_Group]:
    if not (shards := artifacts.parts("shards", split)):
        return
    for shard, evidence in zip(shards, artifacts.parts("evidence", split), strict=True):
        if not evidence.rows:
            continue
        footer, notes = shard.parquet().metadata, evidence.parquet().metadata.metadata
        listed = notes.get(SCORED_GROUPS.encode())
        for place, at in enumerate(json.loads(listed) if listed else range(footer.num_row_groups)):
            group = footer.row_group(at)
            session_ids = group.column(0).statistics
            is_robots = at > 0 and session_ids.min == session_ids.max
            yield _Group(shard, evidence, at, place, group.num_rows, is_robots)


def _held_out(shard: pa.Table, evidence: pa.Table, hops: int) -> HeldOut:
    sample_keys, row_keys = (
        table["session_id"].to_numpy().astype(np.int64) << 32 | table["length"].to_numpy()
        for table in (shard, evidence)
    )
    counts = np.diff(np.searchsorted(row_keys, sample_keys, "right"), prepend=0)
    columns = (
        shard[name].to_numpy().astype(np.int64) for name in ("target", "session_id", "length")
    )
    queries = Queries.of(
        Batch.from_arrow(shard, hops),
        shard["pauses"].combine_chunks().flatten().to_numpy(zero_copy_only=False),
        counts,
        evidence["item_id"].to_numpy(),
        np.stack([evidence[name].to_numpy() for name in SIGNALS], dtype=np.float32),
    )
    return HeldOut(queries, *map(torch.from_numpy, columns))
