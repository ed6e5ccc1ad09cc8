"""What the times of a whole log show: their resolution, their direction, and which lie far off."""

from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from math import sqrt

from gsla4rec.common.errors import InputError

MONTH = 30 * 86_400 * 10**9  # in nanoseconds. Clicks are counted by such months since 1970

_TAIL = 0.05  # at most this share of the clicks, at either end, can lie far off
_LEAST_GAP, _MOST_GAP = 6, 60  # months


def far_months(clicks: Mapping[str, int]) -> set[int]:
    """The months that lie beyond a gap longer than the bulk of the log spans."""
    counts = {int(month): count for month, count in clicks.items()}
    real = {month: count for month, count in counts.items() if month not in (-1, 0)}
    if sum(real.values()) <= _TAIL * sum(counts.values()):
        real = counts  # the times count from the log's own start
    months, total = sorted(real), sum(real.values())
    running = list(zip(months, accumulate(real[month] for month in months), strict=True))
    first = next((month for month, upto in running if upto > _TAIL * total), 0)
    last = next((month for month, upto in running if upto >= (1 - _TAIL) * total), 0)
    gap = min(max(last - first, _LEAST_GAP), _MOST_GAP)
    for month in sorted(counts, key=lambda month: max(first - month, month - last)):
        if first - gap <= month <= last + gap:
            first, last = min(first, month), max(last, month)
    return {month for month in counts if not first <= month <= last}


def are_coarse(resolution: Mapping[str, int]) -> bool:
    """Whether times are dates, or mostly shared by a session's clicks. See `count_resolution`."""
    counts = Counter(resolution)
    return counts["dates"] > 0.01 * counts["rows"] or counts["items"] > 10 * counts["times"]


def check_direction(steps: Mapping[str, int]) -> None:
    """`steps` counts how time moves from each row to the next. See `times.time_steps`."""
    rises, falls = steps.get("rises", 0), steps.get("falls", 0)
    is_falling = falls > 1.5 * rises and (not rises or falls - rises > 3 * sqrt(falls + rises))
    if is_falling and steps.get("ties") and not steps.get("with_seconds"):
        raise InputError(
            "The log has its newest rows first, and its times are too coarse to order the clicks "
            "of a session. Set source.newest_first=true if rows of equal time are newest first "
            "too, or else false. Or name a column that orders them with --order."
        )
