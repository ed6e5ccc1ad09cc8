"""Reads a held-out split: the samples that have evidence, and each item's popularity."""

import json
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gsla4rec.tables.artifacts import Artifacts, Part
from gsla4rec.tables.signals import POPULARITY, SCORED_GROUPS, subsample_groups


class ScoredGroup(NamedTuple):
    """A row group of a shard, and the row group of `evidence` that goes with it."""

    files: tuple[Part, Part]
    in_shard: int
    in_evidence: int
    samples: int
    is_one_session: bool


def scored_groups(artifacts: Artifacts, split: str) -> Iterator[ScoredGroup]:
    shards = artifacts.parts("shards", split)
    evidence = artifacts.parts("evidence", split) if shards else []
    for files in zip(shards, evidence, strict=True):
        if not files[1].rows:
            continue
        footer, notes = files[0].parquet().metadata, files[1].parquet().metadata.metadata
        listed = notes.get(SCORED_GROUPS.encode())
        for index, at in enumerate(json.loads(listed) if listed else range(footer.num_row_groups)):
            group = footer.row_group(at)
            ids = group.column(0).statistics
            yield ScoredGroup(files, at, index, group.num_rows, at > 0 and ids.min == ids.max)


def count_scored(artifacts: Artifacts, split: str) -> int:
    return sum(group.samples for group in scored_groups(artifacts, split))


def read_scored(
    artifacts: Artifacts, split: str, at_most: int | None = None, share: slice = slice(None)
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """A `share` of the groups, in order, each as its rows of `shards` and of `evidence`.

    `at_most` picks about that many samples, evenly over the split, to make a choice with. It leaves
    out a session that fills whole groups, which is probably a robot's.
    """
    groups = [g for g in scored_groups(artifacts, split) if not (at_most and g.is_one_session)]
    for files, chosen in groupby(subsample_groups(groups, at_most)[share], attrgetter("files")):
        with files[0].parquet() as shard, files[1].parquet() as rows:
            for group in chosen:
                yield shard.read_row_group(group.in_shard), rows.read_row_group(group.in_evidence)


def read_popularity(artifacts: Artifacts, split: str) -> np.ndarray:
    """[len(POPULARITY), n_items + 1]: what was known of each item when `split` began."""
    (part,) = artifacts.parts("popularity", split)
    part.verify()
    table = part.parquet().read()
    return np.stack([np.pad(table[name], (1, 0)) for name in POPULARITY])
