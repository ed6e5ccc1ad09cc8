"""What the tasks are told: the rules to apply, and the cuts.

A cut is a *moment*, the number that places a click on the time line. It is the click's time in
nanoseconds; under the literature recipe its session's date; and in a log with no time its
session's first place in the files.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from gsla4rec.settings.cleaning import Clean, Split

ALWAYS = -(2**63) + 1  # a cut that every session is past
NEVER = 2**63 - 1  # a cut that no session reaches


@dataclass(frozen=True)
class Cuts:
    """The first moment of the validation period, and of the test period."""

    valid: int = NEVER
    test: int = NEVER
    drop_on_cut: bool = False  # the literature recipe drops the moment before the test period
    random_valid: float = 0.0  # the share of training sessions to draw for validation
    seed: int = 0

    def within(self, given: str | None) -> Cuts:
        """The cuts for files that came as the split `given`, whose sessions stay in it."""
        if given == "valid":
            return Cuts(valid=ALWAYS)
        return Cuts(ALWAYS, ALWAYS) if given == "test" else self


def resolve_defaults(clean: Clean, split: Split, given: set[str | None]) -> tuple[Clean, Split]:
    """The settings in force, for a log whose files came as the splits `given`."""
    is_split = None not in given
    if clean.min_item_clicks is None:
        clean = replace(clean, min_item_clicks=1 if is_split else 5)
    if is_split:
        split = replace(split, test=0, valid=0 if "valid" in given else split.valid)
    return clean, split


def to_time(moment: int) -> str:
    return str(datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=moment // 1000))
