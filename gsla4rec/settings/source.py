"""Where the log is, and how to read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from gsla4rec.settings.section import Duration, Section, Share

PATH_KEYS = ("path", "train", "valid", "test")
DEFAULT_GAP = "30m"

MISSING_IDS = (
    *("null", "\\N", "undefined", "(not set)", "none", "nan", "nil", "n/a", "#N/A", "<NA>"),
    *("(null)", "<null>", "(none)", "<nil>", "unknown", "[object Object]"),
    "00000000-0000-0000-0000-000000000000",
)

# The literature's recipe takes a log as it is, so that it gives the published splits.
AS_PUBLISHED = {
    "source.missing_ids": (),
    "source.sessions_per_user": False,
    "source.reject_far_times": False,
    "source.newest_first": False,
}


@dataclass(frozen=True)
class Source(Section):
    path: tuple[str, ...] = ()
    train: tuple[str, ...] = ()
    valid: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    session: str | None = None
    item: str | None = None
    time: str | None = None
    user: str | None = None
    order: str | None = None
    target: str | None = None  # the next item, beside a list of the items before it
    unnest: str | None = None
    columns: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # further columns to store with each click, as text
    where: str | None = None
    gap: Duration | None = None  # 30m for a log with no session column
    time_format: str | None = None  # only for times that can be read in two ways
    encoding: str = "utf-8"
    quotes: Literal["auto", "double", "backslash", "none"] = "auto"
    missing_ids: tuple[str | int, ...] = MISSING_IDS  # in any letter case
    reject_far_times: bool = True
    # For these three, None leaves it to the data.
    sessions_per_user: bool | None = None
    newest_first: bool | None = None
    padding: tuple[str | int, ...] | None = None
    max_rejected: Share = 0.05
    download: str | None = None  # where to get the files, shown when one is absent


def session_gap(gap: str | None, columns: Mapping[str, Any]) -> str | None:
    """The pause that ends a session: `gap`, or the default for a log with users and no sessions."""
    is_by_user = columns.get("user") and not columns.get("session")
    return gap or (DEFAULT_GAP if is_by_user else None)
