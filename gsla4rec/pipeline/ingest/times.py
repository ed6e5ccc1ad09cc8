"""Reads times, however they are spelled, as UTC nanoseconds."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.database import select
from gsla4rec.pipeline.ingest.ids import is_rounded, to_text
from gsla4rec.pipeline.ingest.schemas import ORDER, TIME
from gsla4rec.pipeline.ingest.time_checks import MONTH
from gsla4rec.pipeline.ingest.time_formats import (
    DAY_FIRST,
    EITHER,
    MONTH_FIRST,
    SPREADSHEET,
    UNITS,
)
from gsla4rec.tables.database import query

_DAY_ORDERS = (DAY_FIRST, MONTH_FIRST, EITHER)
_UNIT_SIZES, _UNIT_LIMITS = np.array(list(UNITS.values())), np.array([10**11, 10**14, 10**17])
_SAMPLED = 1_000
_MINUTE = 60 * 10**9
_SPREADSHEET_1970 = 25_569
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


@dataclass(frozen=True)
class Times:
    values: pa.Array  # null where unreadable
    # For dates such as 01/02/2024: an example under DAY_FIRST or MONTH_FIRST if one can only be
    # read that way, and under EITHER if one can be read both ways.
    day_order: dict[str, str]


def read_times(column: pa.Array, time_format: str | None) -> Times:
    if time_format and "%" in time_format and not pa.types.is_temporal(column.type):
        return Times(_from_pattern(column, time_format), {})
    if (values := _cast_all(column, time_format)) is not None:
        return Times(values, {})
    _refuse_grouped_digits(column)
    text = to_text(column)
    batch = pa.table({"text": pc.if_else(is_rounded(text), None, text)})
    read = select(query("ingest/times.sql"), batch, month_first=time_format == MONTH_FIRST)
    whole, billionths = read["whole"].combine_chunks(), read["billionths"].fill_null(0).to_numpy()
    numbers = _from_numbers(whole, billionths, time_format)
    examples = {order: pc.index(read["day_order"], order).as_py() for order in _DAY_ORDERS}
    return Times(
        pc.coalesce(read["calendar"].combine_chunks().cast(TIME), numbers),
        {order: text[at].as_py() for order, at in examples.items() if at >= 0},
    )


def read_order(column: pa.Array, time_format: str | None) -> Times:
    """Numbers as they are, and times as their nanoseconds."""
    if (whole := _try_cast(column, pa.int64())) is not None:
        return Times(whole.cast(ORDER), {})
    _refuse_grouped_digits(column)
    batch = pa.table({"text": to_text(column)})
    numbers = select(f"SELECT TRY_CAST(text AS DECIMAL(38, {ORDER.scale})) FROM batch", batch)[0]
    if numbers.null_count < len(numbers):
        return Times(numbers.combine_chunks(), {})
    times = read_times(column, time_format)
    return Times(times.values.cast(pa.int64()).cast(ORDER), times.day_order)


def count_months(times: np.ndarray) -> dict[str, int]:
    """The clicks in each month since 1970."""
    if len(times) and (first := times.min() // MONTH) == times.max() // MONTH:
        return {str(first): len(times)}
    months, counts = np.unique(times // MONTH, return_counts=True)
    return dict(zip(map(str, months), counts.tolist(), strict=True))


def time_steps(times: np.ndarray) -> dict[str, int]:
    """How often time rises, falls and ties from row to row, unless it is finer than minutes."""
    if (times[:100] % _MINUTE).any() or (times % _MINUTE).any():
        return {"with_seconds": 1}
    later, earlier = times[1:], times[:-1]
    steps = {"rises": later > earlier, "falls": later < earlier, "ties": later == earlier}
    return {name: int(step.sum()) for name, step in steps.items()}


def count_resolution(events: pa.Table, groups: np.ndarray | None = None) -> dict[str, int]:
    """How finely time and order tell a batch's first rows apart, within `groups` or sessions.

    `items` and `times` count the distinct ones past each group's first. `dates` counts the rows
    if they have no order, and no time of day but a midnight, which summer time may move.
    """
    events = events[:_SAMPLED]
    keys = (events["session"].to_numpy() if groups is None else groups[:_SAMPLED]).tolist()
    times = events["time"].cast(pa.int64()).fill_null(0).to_numpy()
    orders, items = (events[name].cast(pa.string()).to_pylist() for name in ("order", "item"))
    clock, firsts = np.unique(times % (24 * 60 * _MINUTE)), len(set(keys))
    are_dates = len(clock) <= 2 and not (clock % (15 * _MINUTE)).any() and not any(orders)
    return {
        "rows": len(events),
        "dates": len(events) * are_dates,
        "items": len(set(zip(keys, items, strict=True))) - firsts,
        "times": len(set(zip(keys, times.tolist(), orders, strict=True))) - firsts,
    }


def _refuse_grouped_digits(column: pa.Array) -> None:
    """Among 5, 900 and 1.200, the last may be a fraction or twelve hundred."""
    if column.type != pa.string():
        return
    for values in (column[:100], column):  # the first few nearly always rule it out
        if pc.match_substring_regex(values, r"^(0|[1-9]\d{0,2}([.,]\d{3})*)$").false_count:
            return
    grouped = pc.greater(pc.binary_length(column), 3)
    if grouped.true_count and grouped.false_count:
        raise InputError(
            f"The time or order {column.filter(grouped)[0]} may be a fraction, or have its "
            "thousands marked. Name its column as column::DOUBLE for the first, or as "
            "translate(column, '.,', '') for the second."
        )


def _cast_all(column: pa.Array, time_format: str | None) -> pa.Array | None:
    """The times by Arrow's fast cast, if all are timestamps, whole numbers or ISO 8601."""
    if (whole := _try_cast(column, pa.int64())) is not None:
        return _from_numbers(whole, None, time_format)
    if column.type == pa.string() and pc.ends_with(column[:1], " UTC").true_count:
        column = pc.replace_substring(column, " UTC", "")
    for kind in (pa.timestamp("ns"), TIME):
        if (times := _try_cast(column, kind)) is not None:
            return times.cast(TIME)
    return None


def _try_cast(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """None unless every value is exactly of that kind. Times are not numbers, nor the reverse."""
    if column.type == pa.string() or pa.types.is_temporal(column.type) == (kind != pa.int64()):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            column[:16].cast(kind)  # a failing cast is slow, so fail early
            return column.cast(kind)
    return None


def _from_numbers(
    column: pa.Array, billionths: np.ndarray | None, time_format: str | None
) -> pa.Array:
    """Time since 1970. Unless it is given, each number's unit is told from its size."""
    if column.null_count == len(column):
        return pa.nulls(len(column), TIME)
    whole = column.fill_null(0).to_numpy()
    if time_format == SPREADSHEET:
        # A spreadsheet keeps milliseconds: the digits beyond are noise from its division.
        days = whole - _SPREADSHEET_1970 + (0 if billionths is None else billionths / 1e9)
        whole = np.rint(days.clip(-1e9, 1e9) * 86_400e3).astype(np.int64)
        billionths, time_format = None, "ms"
    size = np.abs(whole)
    if time_format in UNITS:
        unit = np.int64(UNITS[time_format])
    elif pattern := _calendar_pattern(column):
        return _from_pattern(column, pattern)
    elif (unit := _unit_of(size.min())) != _unit_of(size.max()):
        unit = _unit_of(size)
    nanoseconds = whole * unit
    if billionths is not None:
        nanoseconds += billionths * unit // 10**9
    unreadable = size >= np.iinfo(np.int64).max // unit
    if column.null_count:
        unreadable |= column.is_null().to_numpy(zero_copy_only=False)
    return pa.array(nanoseconds, TIME, mask=unreadable if unreadable.any() else None)


def _unit_of(size: Any) -> Any:
    return _UNIT_SIZES[_UNIT_LIMITS.searchsorted(size, "right")]


def _calendar_pattern(numbers: pa.Array) -> str | None:
    """The pattern, if the numbers are dates such as 20240131: as epochs they would be absurd."""
    sample = numbers.drop_null()
    sample = np.sort(sample[:: len(sample) // 100 + 1].to_numpy())
    low, high = (int(sample[len(sample) * tenth // 10]) for tenth in (1, 9))
    if 36_526 <= low <= high < 54_789:  # the years 2000 to 2049
        raise InputError(
            f"Times such as {low} may be a spreadsheet's days, or seconds. Say which with --set "
            f"source.time_format={SPREADSHEET} or --set source.time_format=s."
        )
    digits = len(str(low))
    if (
        digits in _COMPACT
        and 1990 <= low // 10 ** (digits - 4) <= high // 10 ** (digits - 4) < 2100
    ):
        return _COMPACT[digits]
    return None


def _from_pattern(column: pa.Array, pattern: str) -> pa.Array:
    batch = pa.table({"text": to_text(column)})
    try:
        times = select(query("ingest/patterned_times.sql"), batch, pattern=pattern)[0]
    except duckdb.InvalidInputException as error:
        reason = str(error).split("\n")[0]
        raise InputError(f"source.time_format '{pattern}' is not valid: {reason}.") from None
    return times.combine_chunks().cast(TIME)
