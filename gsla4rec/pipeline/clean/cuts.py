"""Finds where the test period, the window and the validation period begin.

A cut is a value of `split_time`. That is a click's time in nanoseconds; under the literature
recipe its session's date; and in a log with no time its session's first position in the files.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.settings.cleaning import Split
from gsla4rec.settings.section import is_moment, to_datetime, to_timedelta
from gsla4rec.tables.artifacts import Part
lazy from gsla4rec.pipeline.clean.queries import select
lazy from gsla4rec.pipeline.runner.store import Workspace

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ALWAYS = -(2**63) + 1  # a cut that every session is past
NEVER = 2**63 - 1  # a cut that no session reaches

# A period with no more than this share of the sessions usual for its length is all but empty.
SPARSE = 0.05
SPARSE_AFTER_SILENCE = 0.5  # when no session starts in as long a time before it


@dataclass(frozen=True)
class Cuts:
    """The first `split_time` of the validation period, and of the test period."""

    valid: int = NEVER
    test: int = NEVER
    drop_on_cut: bool = False  # the literature recipe drops the sessions dated `test` - 1
    random_valid: float = 0.0  # the share of training sessions to draw for validation
    seed: int = 0
    window: int = ALWAYS  # a session that ends before this is dropped

    def within(self, given: str | None) -> Cuts:
        """The cuts for files that came as the split `given`, whose sessions stay in it."""
        return {"valid": Cuts(valid=ALWAYS), "test": Cuts(ALWAYS, ALWAYS)}.get(given or "", self)


def to_time(cut: int) -> str:
    return str(EPOCH + timedelta(microseconds=cut // 1000))


def find_test_cut(
    workspace: Workspace, starts: Sequence[Part], split: Split, recipe: str
) -> dict[str, Any]:
    """`Cuts` with the test cut, and the window that is measured back from it."""
    is_duration = isinstance(split.test, str) and not is_moment(split.test)
    test = _cut(workspace, starts, "test", split.test, before=NEVER)
    cuts = Cuts(test=test, drop_on_cut=recipe == "literature" and is_duration)
    if split.window:
        end = _log_end(workspace, starts) if test == NEVER else test - cuts.drop_on_cut
        cuts = replace(cuts, window=max(end - _nanoseconds(to_timedelta(split.window)), ALWAYS))
    return asdict(cuts)


def find_valid_cut(
    workspace: Workspace, starts: Sequence[Part], split: Split, cuts: Cuts
) -> dict[str, Any]:
    """`cuts` with validation added. `starts` lacks the sessions before the window."""
    if split.valid_from == "random":
        return asdict(replace(cuts, random_valid=float(split.valid), seed=split.seed))
    if isinstance(split.valid, str):
        _check_valid(split.valid, split, cuts)
    valid = _cut(workspace, starts, "valid", split.valid, before=cuts.test - cuts.drop_on_cut)
    return asdict(replace(cuts, valid=valid))


def _check_valid(valid: str, split: Split, cuts: Cuts) -> None:
    """Refuse a date or duration that does not lie between the window's start and the test cut."""
    if is_moment(valid):
        cut = _nanoseconds(to_datetime(valid) - EPOCH)
        if cuts.test != NEVER and cut >= cuts.test:
            raise InputError(
                f"split.valid={valid} is not before the test period, which split.test="
                f"{split.test} begins at {to_time(cuts.test)}. Give split.valid an earlier date."
            )
        fills_window = cuts.window != ALWAYS and cut <= cuts.window
    else:
        fills_window = bool(split.window and to_timedelta(valid) >= to_timedelta(split.window))
    if fills_window:
        raise InputError(
            f"split.valid={valid} takes all of split.window={split.window}, which leaves no "
            "session to train on. Make the window longer, or validation shorter."
        )


def _nanoseconds(span: timedelta) -> int:
    return span // timedelta(microseconds=1) * 1000


def _log_end(workspace: Workspace, starts: Sequence[Part]) -> int:
    with select(workspace, "last_start", starts) as found:
        [(last_start,)] = found.fetchall()
    return ALWAYS if last_start is None else last_start + 1


def _cut_at(workspace: Workspace, starts: Sequence[Part], name: str, moment: str) -> int:
    """The cut at `moment`, if sessions start on both sides of it."""
    cut = _nanoseconds(to_datetime(moment) - EPOCH)
    with select(workspace, "start_range", starts) as found:
        [(earliest, latest)] = found.fetchall()
    if earliest is None:
        return NEVER
    if not earliest < cut <= latest:
        fault = "is after the log" if cut > latest else "leaves no session to train on"
        raise InputError(
            f"split.{name}={moment} {fault}: the sessions start from {to_time(earliest)} to "
            f"{to_time(latest)}. Give a date between those, or a share such as split.{name}=0.1."
        )
    return cut


def _cut(
    workspace: Workspace, starts: Sequence[Part], name: str, size: float | str, before: int
) -> int:
    """Where a period begins. `size` is its date, its duration, or its share of the sessions."""
    if not size:
        return NEVER
    if is_moment(size):
        return _cut_at(workspace, starts, name, size)
    share, duration = size, None
    if isinstance(size, str):
        share, duration = 0, _nanoseconds(to_timedelta(size))
    end = None if before == NEVER else before
    with select(workspace, "period", starts, end=end, share=share, duration=duration) as period:
        [(cut, sessions, inside, just_before, early, late)] = period.fetchall()
    if not sessions:
        return NEVER
    if inside == sessions:
        raise InputError(
            f"split.{name}={size} leaves no session to train on: none of the {sessions:,} "
            f"before it starts earlier than the {name} period. Make split.{name} smaller, or "
            "0 for none. If the sessions all share one time, name a finer column with --time."
        )
    # The middle 80% of the sessions set the usual rate, which strays therefore cannot move.
    usual = min(0.8 * sessions * (duration or 0) / max(late - early, 1), sessions)
    if inside <= min(usual * (SPARSE if just_before else SPARSE_AFTER_SILENCE), SPARSE * sessions):
        raise InputError(
            f"split.{name}={size} holds only {inside:,} of {sessions:,} sessions, where about "
            f"{usual:,.0f} are usual for that long. The period begins at {to_time(cut)}, but "
            f"nine sessions in ten start by {to_time(late)}: a few stray timestamps probably "
            f"run past the rest. Leave them out with --where, or give a share such as "
            f"split.{name}=0.1. If session ids are reused, cut them at pauses with --gap 30m."
        )
    return cut
