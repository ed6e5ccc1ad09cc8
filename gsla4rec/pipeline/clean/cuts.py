"""Finds where the test and validation periods begin."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.clean.clicks import Clicks
from gsla4rec.pipeline.clean.policy import ALWAYS, NEVER, Cuts, to_time
from gsla4rec.pipeline.clean.rules import judge
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.cleaning import Clean, Split
from gsla4rec.settings.section import to_timedelta
from gsla4rec.tables.artifacts import Part

# A period with no more than this share of the sessions usual for its length is all but empty.
SPARSE = 0.05
SPARSE_AFTER_SILENCE = 0.5  # when no session starts in as long a time before it
_STRETCHES = 2048


def surviving_starts(
    workspace: Workspace, bucket: Sequence[Part], clean: Clean, item_counts: Part
) -> dict[str, Any]:
    """The starts of the sessions that pass the filters, for a recipe that filters first."""
    clicks = Clicks.read(bucket)
    return clicks.filter(judge(clicks, clean, Cuts(), item_counts).kept).write_starts(workspace)


def find_cuts(
    workspace: Workspace, starts: Sequence[Part], latest: int, split: Split, recipe: str
) -> dict[str, Any]:
    drop_on_cut = recipe == "literature" and isinstance(split.test, str)
    test = _Starts(starts, latest, before=NEVER).cut("test", split.test)
    if split.valid_from == "random":
        return asdict(Cuts(NEVER, test, drop_on_cut, float(split.valid), split.seed))
    valid = _Starts(starts, latest, before=test - drop_on_cut).cut("valid", split.valid)
    return asdict(Cuts(valid, test, drop_on_cut))


@dataclass(frozen=True)
class _Starts:
    """The sessions that start before a moment."""

    starts: Sequence[Part]  # each bucket's, sorted
    latest: int  # the log's last click
    before: int

    def cut(self, name: str, size: float | str) -> int:
        """The first moment of the latest period of `size`: a share of sessions, or a duration."""
        sessions = self._count(self.before)
        if not size or not sessions:
            return NEVER
        earliest = self._nth_latest(sessions)
        if isinstance(size, str):
            duration = to_timedelta(size) // timedelta(microseconds=1) * 1000
            end = self.latest + 1 if self.before == NEVER else self.before
            cut = max(earliest, end - duration)
        else:
            cut = self._nth_latest(size * sessions)
        if cut == earliest:
            raise InputError(
                f"split.{name}={size} leaves no session to train on: none of the {sessions:,} "
                f"before it starts earlier than the {name} period. Make split.{name} smaller, or "
                "0 for none. If the sessions all share one time, name a finer column with --time."
            )
        if isinstance(size, str):
            self._refuse_sparse(name, size, cut, duration, sessions)
        return cut

    def _refuse_sparse(self, name: str, size: str, cut: int, duration: int, sessions: int) -> None:
        earlier = self._count(cut)
        held = sessions - earlier
        follows_silence = self._count(max(cut - duration, ALWAYS)) == earlier
        # The middle 80% of the sessions set the usual rate, which strays therefore cannot move.
        early, late = self._nth_latest(0.9 * sessions), self._nth_latest(0.1 * sessions)
        usual = min(0.8 * sessions * duration / max(late - early, 1), sessions)
        bar = usual * (SPARSE_AFTER_SILENCE if follows_silence else SPARSE)
        if held <= min(bar, SPARSE * sessions):
            raise InputError(
                f"split.{name}={size} holds only {held:,} of {sessions:,} sessions, where about "
                f"{usual:,.0f} are usual for that long. The period begins at {to_time(cut)}, but "
                f"nine sessions in ten start by {to_time(late)}: a few stray timestamps probably "
                f"run past the rest. Leave them out with --where, or give a share such as "
                f"split.{name}=0.1."
            )

    def _nth_latest(self, n: float) -> int:
        """Each pass over the buckets narrows the time line down to one of many stretches."""
        earlier = self._count(self.before) - max(1, round(n))
        low, high = ALWAYS, NEVER
        while high - low > 1:
            moments = [*range(low, high, 1 + (high - low) // _STRETCHES), high]
            past = int(self._counts(moments).searchsorted(earlier, "right"))
            low, high = moments[past - 1 : past + 1]
        return low

    def _count(self, before: int) -> int:
        return int(self._counts([before])[0])

    def _counts(self, before: Sequence[int]) -> np.ndarray:
        counts, moments = np.zeros(len(before), np.int64), np.array(before)
        for part in self.starts:  # one mapped at a time, which bounds memory and open files
            counts += np.load(part.path, mmap_mode="r").searchsorted(moments)
        return counts
