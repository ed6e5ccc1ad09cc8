"""Raw ids in, raw ids out."""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import compress
from numbers import Real
from threading import Lock
from typing import Any, Self

import numpy as np
import torch

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.model.device import choose_device
from gsla4rec.ranking.counts import Counts
from gsla4rec.serving.explanation import Explainer
from gsla4rec.serving.live import LiveModel, Request, Sessions
from gsla4rec.serving.observing import Observer
from gsla4rec.settings.source import MISSING_IDS
from gsla4rec.tables.ragged import Ragged
from gsla4rec.training.run import Run
lazy from gsla4rec.serving.bulk import recommend_sessions

type RawId = str | int


class Recommendations(list[dict[str, Any]]):
    """`{"item": raw id, "score": probability}`, best first."""

    unknown: list[str]  # the session's items that the model has never seen, and skipped
    is_popular: bool  # no item was known, so these are simply the most clicked


class Recommender(LiveModel):
    def __init__(self, run: Run, device: torch.device) -> None:
        super().__init__(run, device)
        self._explainer = Explainer(run)
        self._observer: Observer | None = None
        self._starting = Lock()
        missing_ids = run.clicks["source"].get("missing_ids", MISSING_IDS)
        self._missing_ids = {str(word).lower() for word in missing_ids}

    @classmethod
    def load(cls, run: Run | str | os.PathLike[str], device: str = "cpu") -> Self:
        run, where = run if isinstance(run, Run) else Run.load(run), choose_device(device)
        while True:
            try:
                return cls(run, where)
            except InputError, FileNotFoundError:
                # An update may have replaced the run, and deleted its files, meanwhile.
                if (now := Run.load(run.root)).record == run.record:
                    raise
                run = now

    def observe(self, session: RawId, item: RawId, time: datetime | float | None = None) -> None:
        """Count one click, in memory. Later recommendations reflect it, even if its item is new.

        `time` is a datetime or epoch seconds. With it, a click sent twice counts once, and a long
        pause ends a session as it did in the run's log. Any thread may call this.
        """
        for raw in (session, item):
            if raw is None or not (text := str(raw).strip()) or text.lower() in self._missing_ids:
                raise InputError(f"A click needs a session and an item, and {raw!r} is no id.")
        moment = np.nan if time is None else _microseconds([time], 1)[0]
        (self._observer or self._start()).add(str(session), self.vocabulary.add(str(item)), moment)

    def counts(self) -> Counts | None:
        return self._observer.counts() if self._observer else super().counts()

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
        names, request = _texts(items, "items"), self._request(k, exclude_seen, allow)
        clicks, result = self.vocabulary.encode_texts(names), Recommendations()
        known = clicks > 0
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
            ranking = self.popular(request)
        else:
            with _one_thread:
                ranking = self.rank(session, request)
        best, scores = (column[ranking.items > 0] for column in ranking)
        found = zip(self.vocabulary.decode_texts(best), scores.tolist(), strict=True)
        result.extend({"item": item, "score": score} for item, score in found)
        if explain and not result.is_popular:
            reasons = self._explainer.explain(self, session, best.tolist())
            for entry, reason in zip(result, reasons, strict=True):
                entry.update(reason)
        return result

    def recommend_sessions(
        self,
        *sources: Any,
        k: int = 20,
        exclude_seen: bool = False,
        allow: Iterable[RawId] | None = None,
        **options: Any,
    ) -> int:
        """Write `session, rank, item, score` for every session of a log to the file `out`.

        The other options are those of `prepare`. Returns the number of sessions.
        """
        return recommend_sessions(self, self._request(k, exclude_seen, allow), sources, **options)

    def _start(self) -> Observer:
        gap, clean = self.run.gap, self.run.clicks["clean"]
        longest = 1e6 * gap.total_seconds() if gap else np.inf
        with self._starting:
            if not self._observer:
                self._observer = Observer(self.history_counts, clean["collapse_repeats"], longest)
            return self._observer

    def _request(self, k: int, exclude_seen: bool, allow: Iterable[RawId] | None) -> Request:
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        allowed = None if allow is None else self._allowed(_texts(allow, "allow"))
        return Request(min(k, len(self.vocabulary)), exclude_seen, allowed)

    def _allowed(self, names: list[str]) -> np.ndarray:
        ids = self.vocabulary.encode_texts(names)
        if names and not ids.any():
            raise InputError(
                "The allow-list holds no item that the model knows. "
                f"Its ids look like {self.vocabulary.column[0].as_py()!r}."
            )
        known = {name.strip() for name in compress(names, ids)}  # a file's lines come padded too
        if unknown := sorted({name.strip() for name in names} - known - {""}):
            message = "%s allowed items are unknown, and cannot be recommended. The first: %s."
            log.warning(message, f"{len(unknown):,}", ", ".join(map(repr, unknown[:10])))
        return np.bincount(ids[ids > 0], minlength=len(self.vocabulary) + 2) > 0


class _OneThread:
    """Runs torch on one thread: one session gains nothing from more, and would round differently.

    Calls may overlap. A new thread starts with the count set last, so only the first reads it.
    """

    def __init__(self) -> None:
        self._counting, self._calls, self._usual = Lock(), 0, 1

    def __enter__(self) -> None:
        with self._counting:
            own = torch.get_num_threads()  # a thread's first call would undo the setting below
            self._usual, self._calls = self._usual if self._calls else own, self._calls + 1
            torch.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self._counting:
            self._calls -= 1
            torch.set_num_threads(self._usual)


_one_thread = _OneThread()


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
        return (given - np.datetime64(0, "us")) / np.timedelta64(1, "us")  # NaT becomes NaN
    if wrong := [time for time in times if not isinstance(time, datetime | Real)]:
        raise InputError(f"A time must be a datetime or epoch seconds, not {wrong[0]!r}.")
    return np.round([1e6 * (t.timestamp() if isinstance(t, datetime) else t) for t in times])
