"""Raw ids in, raw ids out."""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from itertools import compress
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow.parquet as pq
import torch

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.evaluation.baselines import most_clicked
from gsla4rec.model.device import choose_device, one_thread
from gsla4rec.model.network.batch import Batch
from gsla4rec.model.queries import Queries
from gsla4rec.model.ranking import Barred, Ranking, pair_keys
from gsla4rec.neighbors.evidence import gather_evidence
from gsla4rec.neighbors.graphs import build_graphs
from gsla4rec.neighbors.search import search_neighbors
from gsla4rec.pipeline.samples.indexing import run_history
from gsla4rec.serving.vocabulary import Vocabulary
from gsla4rec.tables.ragged import Ragged, offsets_of
from gsla4rec.tables.signals import POPULARITY
from gsla4rec.training.run import Run

RawId = str | int


class Recommendations(list[dict[str, Any]]):
    """`{"item": raw id, "score": number}`, best first."""

    unknown: list[str]  # the session's items that the model has never seen, and skipped
    is_popular: bool  # no item was known, so these are simply the most clicked


class Sessions(NamedTuple):
    """Live sessions, of known items only. None is empty."""

    clicks: Ragged
    times: np.ndarray  # of each click, in microseconds; NaN where unknown

    def without_repeats(self) -> Sessions:
        """Of consecutive clicks on one item, only the first."""
        rows, items = self.clicks.rows, self.clicks.values
        kept = (np.diff(rows, prepend=-1) != 0) | (np.diff(items, prepend=0) != 0)
        return Sessions(Ragged(offsets_of(np.bincount(rows[kept])), items[kept]), self.times[kept])


class Recommender:
    def __init__(self, run: Run, device: torch.device) -> None:
        self.run, self.settings, self.ranker = run, run.settings, run.ranker(device)
        self.vocabulary = Vocabulary(pq.ParquetFile(run.files("items")[0]).read(["item"])["item"])
        self.history = run_history(run.files, len(self.vocabulary))

    @classmethod
    def load(cls, run: Run | str | os.PathLike[str], device: str = "cpu") -> Self:
        return cls(run if isinstance(run, Run) else Run.load(run), choose_device(device))

    def recommend(
        self,
        items: Sequence[RawId],
        k: int = 20,
        *,
        times: Sequence[datetime | float] | None = None,
        exclude_seen: bool = False,
        allow: Iterable[RawId] | None = None,
        explain: bool = False,
    ) -> Recommendations:
        """The k items most likely to be clicked next after `items`, which are in click order.

        `times` are the clicks' times, as datetimes or epoch seconds. `allow` lists the only items
        that may be returned. `explain` adds the signals and the sessions behind each one.
        """
        names = _texts(items, "items")
        clicks = self.vocabulary.encode_texts(names)
        known, k, barred = clicks > 0, self.cap(k), self.barred_by(allow)
        result = Recommendations()
        result.unknown = list(dict.fromkeys(compress(names, ~known)))
        result.is_popular = not known.any()
        if result.unknown:
            log.warning("Skipped unknown items: %s.", ", ".join(map(repr, result.unknown)))
        if times is None and self.settings.model.pauses:
            log.warning("This model reads the pauses between clicks, but was given no times.")
        session = Sessions(
            Ragged(np.array([0, known.sum()]), clicks[known]),
            _microseconds(times, len(names))[known],
        )
        if result.is_popular:
            log.warning("The session has no known item, so these are the most popular items.")
            ranking = self.popular(k, barred)
        else:
            # Products this small gain nothing from threads, and would round differently with them.
            with one_thread:
                ranking = self.rank(session, k, barred, exclude_seen)
        is_filled = ranking.items.numpy() > 0
        best, scores = (column.numpy()[is_filled] for column in ranking)
        found = zip(self.vocabulary.decode_texts(best), scores.tolist(), strict=True)
        result.extend({"item": item, "score": score} for item, score in found)
        if explain and not result.is_popular:
            from gsla4rec.serving.explanation import explain_items

            for entry, reason in zip(
                result, explain_items(self, session, best.tolist()), strict=True
            ):
                entry.update(reason)
        return result

    def recommend_sessions(self, *sources: Any, **options: Any) -> int:
        """Recommend for every session of a log: see `serving.bulk.recommend_sessions`."""
        from gsla4rec.serving.bulk import recommend_sessions

        return recommend_sessions(self, *sources, **options)

    def rank(
        self, sessions: Sessions, k: int, barred_items: np.ndarray | None, exclude_seen: bool
    ) -> Ranking:
        barred = None
        if exclude_seen or barred_items is not None:
            seen = pair_keys(sessions.clicks.rows, sessions.clicks.values)
            to_all = (
                np.zeros(len(self.vocabulary) + 1, bool) if barred_items is None else barred_items
            )
            barred = Barred(to_all, seen if exclude_seen else seen[:0])
        return self.ranker.rank(self.queries(sessions), k, barred).model

    def queries(self, sessions: Sessions) -> Queries:
        """What the pipeline would have stored for these sessions, had they been test prefixes."""
        settings, history = self.settings, self.history
        prefixes, pauses = self.prefixes(sessions)
        after_all = np.full(len(prefixes.offsets) - 1, history.n_sessions)
        found = search_neighbors(history, prefixes, after_all, settings.neighbors)
        graphs = build_graphs(history, prefixes, found.neighbor_ids, settings.neighbors.hops)
        batch = Batch.of(*graphs, settings.neighbors.hops)
        counts, items, _, signals = gather_evidence(history, prefixes, settings.evidence)
        return Queries.of(batch, pauses, counts, items, signals)

    def prefixes(self, sessions: Sessions) -> tuple[Ragged, np.ndarray]:
        """Each session's latest clicks, and the seconds before each."""
        if self.run.record["clicks"]["collapse_repeats"]:
            sessions = sessions.without_repeats()
        clicks, longest = sessions.clicks, self.settings.prefixes.max_length
        values, pauses = clicks.values, np.full(len(clicks.values), np.nan)
        pauses[1:] = (sessions.times[1:] - sessions.times[:-1]) / 1e6
        if len(values) > longest:
            kept = clicks.offsets[1:][clicks.rows] - np.arange(len(values)) <= longest
            clicks = Ragged(offsets_of(clicks.lengths.clip(max=longest)), values[kept])
            pauses = pauses[kept]
        # As Arrow's are, so that the pipeline's compiled kernels serve.
        clicks.values.flags.writeable = False
        return clicks, pauses

    def popular(self, k: int, barred_items: np.ndarray | None) -> Ranking:
        """The most clicked items, each scored by its share of all clicks."""
        clicks, items = self.ranker.popularity[POPULARITY.index("clicks")], self._most_clicked
        items = items if barred_items is None else items[~barred_items[items]]
        best = torch.from_numpy(items[None, :k])
        return Ranking(best, clicks[best] / clicks.sum())

    @cached_property
    def history_files(self) -> list[Path]:
        """Checked once, and only if an explanation needs the sessions' raw ids."""
        return self.run.files("history")

    @cached_property
    def _most_clicked(self) -> np.ndarray:
        return most_clicked(self.ranker.popularity)

    def cap(self, k: int) -> int:
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        return min(k, len(self.vocabulary))

    def barred_by(self, allow: Iterable[RawId] | None) -> np.ndarray | None:
        """A mask of the item ids that are not on an allow-list."""
        if allow is None:
            return None
        barred = np.ones(len(self.vocabulary) + 1, bool)
        barred[self.vocabulary.encode_texts(_texts(allow, "allow"))] = False
        if barred[1:].all():
            raise InputError(
                "The allow-list holds no item that the model knows. "
                f"Its ids look like {self.vocabulary.column[0].as_py()!r}."
            )
        return barred


def _texts(ids: Iterable[RawId], argument: str) -> list[str]:
    if isinstance(ids, str):
        raise InputError(f"`{argument}` must be a list of ids. Write [{ids!r}].")
    return [str(raw) for raw in ids]


def _microseconds(times: Sequence[datetime | float] | None, count: int) -> np.ndarray:
    if times is None:
        return np.full(count, np.nan)
    if len(times) != count:
        raise InputError(f"There are {count} items but {len(times)} times. Give one for each.")
    if (given := np.asarray(times)).dtype.kind == "M":
        return given.astype("datetime64[us]").astype(np.float64)
    if wrong := [time for time in times if not isinstance(time, datetime | Real)]:
        raise InputError(f"A time must be a datetime or epoch seconds, not {wrong[0]!r}.")
    return np.round([1e6 * (t.timestamp() if isinstance(t, datetime) else t) for t in times])
