"""Reads a held-out split: the samples that have evidence, and each item's popularity."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gsla4rec.tables.artifacts import Artifacts, Part
from gsla4rec.tables.clicks import read_sessions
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
    artifacts: Artifacts,
    split: str,
    at_most: int | None = None,
    share: slice = slice(None),
    files: int | None = None,
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """A `share` of the groups, in order, each as its rows of `shards` and of `evidence`.

    `at_most` picks about that many samples, evenly over the split, to make a choice with. It leaves
    out a session that fills whole groups, which is probably a robot's. `files` keeps to the
    first few files.
    """
    groups = [g for g in scored_groups(artifacts, split) if not (at_most and g.is_one_session)]
    if files:
        groups = [g for g in groups if g.files[0] in artifacts.parts("shards", split)[:files]]
    for pair, chosen in groupby(subsample_groups(groups, at_most)[share], attrgetter("files")):
        with pair[0].parquet() as shard, pair[1].parquet() as rows:
            for group in chosen:
                yield shard.read_row_group(group.in_shard), rows.read_row_group(group.in_evidence)


class TargetTimes:
    """When samples' targets were clicked, in microseconds."""

    def __init__(self, sessions: Sequence[Part]) -> None:
        footers = (file.parquet().metadata for file in sessions)
        self._files, self._read = sessions, lru_cache(4)(read_sessions)
        self._first_ids = [footer.row_group(0).column(0).statistics.min for footer in footers]

    def of(self, shard: pa.Table) -> np.ndarray:
        """For rows of one file of `shards`, whose sessions are those of one file of `sessions`."""
        ids, lengths = (shard[name].to_numpy() for name in ("session_id", "length"))
        at = bisect_right(self._first_ids, ids[0]) - 1
        clicks, times = self._read(self._files[at])
        return times[clicks.offsets[ids - self._first_ids[at]] + lengths]


def read_items(artifacts: Artifacts) -> pa.Array:
    """The raw id of item i is at i − 1."""
    (part,) = artifacts.parts("items")
    part.verify()
    return part.parquet().read(["item"])["item"].combine_chunks()


def read_popularity(artifacts: Artifacts, split: str) -> np.ndarray:
    """[len(POPULARITY), n_items + 1]: what was known of each item when `split` began."""
    (part,) = artifacts.parts("popularity", split)
    part.verify()
    table = part.parquet().read()
    return np.stack([np.pad(table[name], (1, 0)) for name in POPULARITY])
