"""The batches that the re-scorer is fitted on: samples that the network has not learnt.

Each is ranked as it would have been served: with the counts of the history's end, however stale
those are by then, or with those that `observe` would have kept up to date.
"""

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from gsla4rec.model.batch import Queries, round_up
from gsla4rec.model.device import parallel_map
from gsla4rec.model.rescorer import MEMBERS
from gsla4rec.ranking.counts import Counts
from gsla4rec.ranking.ranker import Ranker, folds
from gsla4rec.ranking.shortlist import Prefixes
from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.clicks import Clicks, read_sessions, read_single_clicks
from gsla4rec.tables.held_out import TargetTimes, read_items, read_scored

MOST_SAMPLES = 80_000
MOST_NEW_CLICKS = 0.25  # as a share of a usable prefix
BATCH_SIZE = 128
IGNORED = -100  # the target of a padding sample, which `nll_loss` skips
OBSERVED_FILES = 4  # of validation sessions: nobody observes for longer without an update
OBSERVED_BATCHES = 64


class RescorerBatch(NamedTuple):
    names: list[str]
    features: np.ndarray  # [B, L, F]
    is_padding: np.ndarray  # [B, L]
    targets: np.ndarray  # [B] among the L
    fold: int | None  # of all its samples, if they are of the validation split


def make_batches(
    ranker: Ranker, queries: Queries, targets: np.ndarray, counts: Counts | None
) -> list[RescorerBatch]:
    """Those of the samples whose target is on the shortlist."""
    shortlist, features = ranker.shortlist(queries, counts)
    table = torch.stack([torch.from_numpy(x).half() for x in features.values()]).T.contiguous()
    hits = np.flatnonzero(shortlist.items == shortlist.repeat(targets))
    hits = hits[shortlist.sizes[shortlist.samples[hits]].argsort(kind="stable")]  # less padding
    by_fold: dict[int | None, np.ndarray] = {None: hits}
    if queries.session_ids is not None:
        own = folds(queries)[shortlist.samples[hits]]
        by_fold = {fold: hits[own == fold] for fold in range(MEMBERS)}
    batches = []
    for fold, rows in by_fold.items():
        for own in np.array_split(rows, math.ceil(len(rows) / BATCH_SIZE)) if len(rows) else []:
            padded = np.resize(own, round_up(len(own)))
            grid, is_padding = shortlist.grid(shortlist.samples[padded])
            labels = np.where(np.arange(len(padded)) < len(own), padded - grid[:, 0], IGNORED)
            batches.append(
                RescorerBatch(list(features), table.numpy()[grid], is_padding, labels, fold)
            )
    return batches


class Replay:
    """Counts that move on through later clicks, as those of a `Recommender` that observes them."""

    def __init__(self, counts: Counts, clicks: Clicks) -> None:
        self.counts, self.clicks, self._done = counts, clicks, 0

    def before(self, time: int) -> Counts:
        """The counts of every click before `time`, which is no earlier than in the last call."""
        end = int(self.clicks.times.searchsorted(time))
        assert end >= self._done
        self.counts = self.counts.add(self.clicks.take(slice(self._done, end)))
        self._done = end
        return self.counts


def validation_batches(ranker: Ranker, data: Artifacts) -> Iterator[RescorerBatch]:
    """If the ranker has counts, the features include theirs."""
    hops = ranker.network.encoder.hops

    def stale(group: tuple[pa.Table, pa.Table]) -> list[RescorerBatch]:
        queries, targets = Queries.from_arrow(*group, hops), group[0]["target"].to_numpy()
        # A test or live session has lost its clicks on unknown items: learn from samples like it.
        prefixes = Prefixes(queries)
        is_new = ranker.is_new(prefixes.clicked)
        is_usable = prefixes.total(is_new) <= MOST_NEW_CLICKS * prefixes.lengths
        is_usable &= ~is_new[prefixes.last_clicks] & ~ranker.is_new(targets)
        return make_batches(ranker, queries, targets * is_usable, ranker.counts)

    def observed(chunk: tuple[pa.Table, pa.Table, Counts]) -> list[RescorerBatch]:
        queries = Queries.from_arrow(chunk[0], chunk[1], hops)
        return make_batches(ranker, queries, chunk[0]["target"].to_numpy(), chunk[2])

    yield from chain.from_iterable(parallel_map(stale, read_scored(data, "valid", MOST_SAMPLES)))
    if ranker.counts:
        chunks = _observed_chunks(data, ranker.counts)
        yield from chain.from_iterable(parallel_map(observed, chunks))


def _observed_chunks(
    data: Artifacts, counts: Counts
) -> Iterator[tuple[pa.Table, pa.Table, Counts]]:
    """Samples that are consecutive in time, their evidence, and the counts before the first."""
    files = data.parts("sessions", "valid")[:OBSERVED_FILES]
    groups = list(read_scored(data, "valid", OBSERVED_BATCHES * BATCH_SIZE * 4, files=len(files)))
    if not groups:
        return
    parts = [Clicks.of(*read_sessions(file)) for file in files]
    single = read_single_clicks(data.optional("dropped"), read_items(data), counts.facts.latest + 1)
    replay = Replay(counts, Clicks.in_time_order([*parts, single]))
    times = map(TargetTimes(files).of, (shard for shard, _ in groups))
    chunks = [
        (own[rows[0]], number, np.sort(rows))
        for number, own in enumerate(times)
        for rows in np.array_split(own.argsort(kind="stable"), math.ceil(len(own) / BATCH_SIZE))
    ]
    chunks.sort(key=lambda chunk: chunk[:2])
    for time, number, rows in chunks[:: math.ceil(len(chunks) / OBSERVED_BATCHES)]:
        shard, evidence = groups[number][0].take(rows), groups[number][1]
        is_own = pc.is_in(_sample_keys(evidence), _sample_keys(shard))
        yield shard, evidence.filter(is_own), replay.before(time)


def _sample_keys(table: pa.Table) -> pa.Array:
    return pa.array(
        table["session_id"].to_numpy().astype(np.int64) << 32 | table["length"].to_numpy()
    )
