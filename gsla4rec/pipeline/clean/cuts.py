"""Finds where the test and validation periods begin.

A cut is a value of `split_time`. That is a click's time in nanoseconds; under the literature
recipe its session's date; and in a log with no time its session's first position in the files.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.settings.cleaning import Split
from gsla4rec.settings.section import to_timedelta
from gsla4rec.tables.artifacts import Part
lazy from gsla4rec.pipeline.clean.queries import select
lazy from gsla4rec.pipeline.runner.store import Workspace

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

    def within(self, given: str | None) -> Cuts:
        """The cuts for files that came as the split `given`, whose sessions stay in it."""
        return {"valid": Cuts(valid=ALWAYS), "test": Cuts(ALWAYS, ALWAYS)}.get(given or "", self)


def to_time(cut: int) -> str:
    return str(datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=cut // 1000))


def find_cuts(
    workspace: Workspace, starts: Sequence[Part], split: Split, recipe: str
) -> dict[str, Any]:
    drop_on_cut = recipe == "literature" and isinstance(split.test, str)
    test = _cut(workspace, starts, "test", split.test, before=NEVER)
    if split.valid_from == "random":
        return asdict(Cuts(NEVER, test, drop_on_cut, float(split.valid), split.seed))
    valid = _cut(workspace, starts, "valid", split.valid, before=test - drop_on_cut)
    return asdict(Cuts(valid, test, drop_on_cut))


def _cut(
    workspace: Workspace, starts: Sequence[Part], name: str, size: float | str, before: int
) -> int:
    """Where the latest period of `size`, a share of sessions or a duration, begins."""
    if not size:
        return NEVER
    share, duration = size, None
    if isinstance(size, str):
        share, duration = 0, to_timedelta(size) // timedelta(microseconds=1) * 1000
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
