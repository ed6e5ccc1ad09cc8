"""The way from raw rows to samples, with every drop in plain words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gsla4rec.pipeline.clean.rules import RULES

_STEPS = {"events": "events", "sessions": "clicks kept", "prefixes": "samples"}
_MEANINGS = {
    "malformed_row": "cannot be split into columns",
    "no_session": "has no session id",
    "no_user": "has no user id",
    "no_item": "has no item id",
    "rounded_id": "has an id that a spreadsheet rounded",
    "unreadable_time": "has no readable time",
    "far_time": "has a time far from the rest of the log",
    "unreadable_order": "has no readable order",
    "filtered_out": "does not meet source.where",
    "empty_list": "has no element to expand",
    "padding": "only pads its list",
    **{rule.reason: rule.meaning for rule in RULES},
    "first_click": "opens its session, so is never a target",
    "trained_on": "repeats a click of an earlier split, so is never a target",
}


class Stage(NamedTuple):
    """The rows left at a step, or those dropped for one reason, which has a `meaning`."""

    name: str
    rows: int
    meaning: str | None = None


def funnel_stages(funnel: dict[str, Any]) -> Iterator[Stage]:
    yield Stage("raw rows", funnel["events"]["read"])
    for step, name in _STEPS.items():
        for reason, rows in funnel[step]["dropped"].items():
            yield Stage(reason, rows, _MEANINGS.get(reason, "is dropped"))
        yield Stage(name, funnel[step]["kept"])
