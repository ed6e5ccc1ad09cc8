"""The values of `source.time_format`, and how the data settles whether days come first."""

from collections.abc import Mapping

from gsla4rec.common.errors import InputError

UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}  # in nanoseconds
DAY_FIRST, MONTH_FIRST, SPREADSHEET = "day-first", "month-first", "spreadsheet"
EITHER = "either"


def check_time_format(time_format: str | None) -> None:
    named = [DAY_FIRST, MONTH_FIRST, *UNITS, SPREADSHEET]
    if time_format and time_format not in named and "%" not in time_format:
        raise InputError(
            f"source.time_format must be one of {', '.join(named)}, or a pattern such as "
            f"'%d/%m/%y %H:%M', not '{time_format}'."
        )


def settle_day_order(examples: Mapping[str, str]) -> str:
    """The one order that fits the whole log, given an example of each kind of date in it."""
    advice = (
        f"Say which comes first with --set source.time_format={DAY_FIRST} or --set "
        f"source.time_format={MONTH_FIRST}."
    )
    if DAY_FIRST in examples and MONTH_FIRST in examples:
        raise InputError(
            f"The day comes first in {examples[DAY_FIRST]}, and the month in "
            f"{examples[MONTH_FIRST]}. {advice}"
        )
    if set(examples) == {EITHER}:
        raise InputError(
            f"The date {examples[EITHER]} can be read day first or month first, and no other "
            f"date settles it. {advice}"
        )
    return MONTH_FIRST if MONTH_FIRST in examples else DAY_FIRST
