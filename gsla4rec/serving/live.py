"""Ranks live sessions of item ids, with the kernels that built the shards."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
import torch

from gsla4rec.model.batch import Batch, Queries
from gsla4rec.neighbors.evidence import gather_evidence
from gsla4rec.neighbors.graphs import build_graphs
from gsla4rec.neighbors.search import search_neighbors
from gsla4rec.pipeline.samples.indexing import run_history
from gsla4rec.ranking.counts import COUNTED_CLICKS, Counts
from gsla4rec.ranking.order import Excluded, Ranking, pair_keys
from gsla4rec.ranking.popular import fallback_shares
from gsla4rec.serving.vocabulary import Vocabulary
from gsla4rec.tables.clicks import latest_clicks
from gsla4rec.tables.ragged import Ragged, offsets_of
from gsla4rec.training.run import Run


class Sessions(NamedTuple):
    """Live sessions, of known items only. None is empty."""

    clicks: Ragged
    times: np.ndarray  # of each click, in microseconds; NaN where unknown

    def without_repeats(self) -> Sessions:
        """Of consecutive clicks on one item, only the first."""
        rows, items = self.clicks.rows, self.clicks.values
        kept = (np.diff(rows, prepend=-1) != 0) | (np.diff(items, prepend=0) != 0)
        return Sessions(Ragged(offsets_of(np.bincount(rows[kept])), items[kept]), self.times[kept])


class Request(NamedTuple):
    """What to recommend for each session."""

    k: int
    exclude_seen: bool
    allowed: np.ndarray | None  # bool by item id. The last entry is for items observed later


class LiveModel:
    """A run, loaded. Its scores are probabilities."""

    def __init__(self, run: Run, device: torch.device) -> None:
        self.run, self.settings, self.ranker = run, run.settings, run.ranker(device)
        self.vocabulary = Vocabulary(pq.ParquetFile(run.files("items")[0]).read(["item"])["item"])
        self.n_items = len(self.vocabulary)  # those with a higher id have only been observed
        self.history = run_history(run.files, self.n_items)

    @cached_property
    def history_counts(self) -> Counts:
        """The counts as of the history's end."""
        if self.ranker.counts:
            return self.ranker.counts
        files = self.run.stored("history")  # a run before format 4 stores none
        return Counts.of(latest_clicks(files, [], self.vocabulary.column, COUNTED_CLICKS))

    def counts(self) -> Counts | None:
        """The counts as of now."""
        return self.ranker.counts

    def rank(self, sessions: Sessions, request: Request) -> Ranking:
        excluded, (k, exclude_seen, allowed) = None, request
        if exclude_seen or allowed is not None:
            seen = pair_keys(sessions.clicks.rows, sessions.clicks.values)
            for_all = np.zeros(1, bool) if allowed is None else ~allowed
            excluded = Excluded(for_all, seen if exclude_seen else seen[:0])
        ranking = self.ranker.rank(self.queries(sessions), k, excluded, self.counts()).model
        return Ranking(ranking.items, np.exp(ranking.scores))

    def popular(self, request: Request) -> Ranking:
        """For a session with no known item: the most clicked, each with its share of the clicks."""
        shares = fallback_shares(self.ranker.popularity, self.counts())
        if request.allowed is not None:
            shares[~request.allowed.take(np.arange(len(shares)), mode="clip")] = -np.inf
        return Ranking.best_of(shares, request.k)

    def queries(self, sessions: Sessions) -> Queries:
        """What the pipeline would have stored for these sessions, had they been test prefixes."""
        settings, history = self.settings, self.history
        clicked, pauses = self.prefixes(sessions)
        prefixes, samples = self.searchable(clicked), np.arange(len(clicked.offsets) - 1)
        after_all = np.full(len(samples), history.n_sessions)
        found = search_neighbors(history, prefixes, after_all, settings.neighbors)
        graphs = build_graphs(history, prefixes, found.neighbor_ids, settings.neighbors.hops)
        batch = Batch.of(*graphs, settings.neighbors.hops)
        sizes, items, _, signals = gather_evidence(history, prefixes, settings.evidence)
        evidence = samples.repeat(sizes), items, signals
        return Queries(batch, pauses.astype(np.float32), *evidence, clicked.values.astype(np.int64))

    def searchable(self, prefixes: Ragged) -> Ragged:
        """With 0, which no session holds, for each item that the index lacks."""
        return prefixes._replace(
            values=prefixes.values * (prefixes.values <= self.n_items)
        ).frozen()

    def prefixes(self, sessions: Sessions) -> tuple[Ragged, np.ndarray]:
        """Each session's latest clicks, and the seconds before each."""
        if self.run.clicks["clean"]["collapse_repeats"]:
            sessions = sessions.without_repeats()
        clicks, longest = sessions.clicks, self.settings.prefixes.max_length
        values, pauses = clicks.values, np.diff(sessions.times, prepend=np.nan) / 1e6
        if len(values) > longest:
            kept = clicks.offsets[1:][clicks.rows] - np.arange(len(values)) <= longest
            clicks = Ragged(offsets_of(clicks.lengths.clip(max=longest)), values[kept])
            pauses = pauses[kept]
        return clicks, pauses
