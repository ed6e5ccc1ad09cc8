"""The base of every settings section: a frozen dataclass that checks its own values."""

import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime, timedelta
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, TypeGuard, Union, get_args, get_origin

from gsla4rec.common.errors import InputError

Duration = NewType("Duration", str)
Moment = NewType("Moment", str)  # a date or a date-time, as ISO text

_SPAN = r"(\d{1,7}(?:\.\d+)?) *(s|sec|seconds?|m|min|minutes?|h|hours?|d|days?|w|weeks?) *"
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DESCRIPTIONS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Duration: "a duration such as 30m or 7d",
    Moment: "a date such as 2024-03-14 or 2024-03-14T15:00+01:00",
    NoneType: "null",
}


@dataclass(frozen=True)
class Range:
    """Inclusive bounds, as in `Annotated[int, Range(1, 10)]`."""

    low: float
    high: float = math.inf

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"of at least {self.low:,}"
        return f"from {self.low:,} to {self.high:,}"


Count = Annotated[int, Range(1)]
Share = Annotated[float, Range(0, 1)]


@dataclass(frozen=True)
class Section:
    """A subclass's name, in lower case, is the `section` of `section.key`."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = to_plain(getattr(self, field.name))
            try:
                object.__setattr__(self, field.name, _convert(value, field.type))
            except ValueError:
                key = f"{type(self).__name__.lower()}.{field.name}"
                raise InputError(f"{key} must be {_describe(field.type)}, not {value!r}.") from None


def from_numpy(value: Any) -> Any:
    """A NumPy scalar or array as Python's own value, and any other value as it is."""
    return value.tolist() if type(value).__module__ == "numpy" else value


def to_plain(value: Any) -> Any:
    """A setting as JSON can hold it: NumPy's values as Python's own, and a date as ISO text."""
    value = from_numpy(value)
    return str(value) if isinstance(value, date) else value


def is_moment(value: object) -> TypeGuard[Moment]:
    """Whether a setting begins with a date, unlike a duration or a number."""
    return isinstance(value, str) and bool(re.fullmatch(r"\d{4}-\d\d-\d\d([T ].+)?", value))


def to_datetime(moment: str) -> datetime:
    """In UTC, from text such as `2024-03-14` or `2024-03-14 15:00+01:00`. No zone means UTC."""
    if is_moment(moment):  # Python alone would take the zone of 2024-03-14+01:00 for a time
        with suppress(OverflowError):
            time = datetime.fromisoformat(moment)
            return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    raise ValueError(moment)


def to_timedelta(duration: str) -> timedelta:
    """From text such as `30m`, `7 days` or `1h30m`."""
    if not re.fullmatch(f"(?:{_SPAN}){{1,5}}", duration):
        raise ValueError(duration)
    spans = re.findall(_SPAN, duration)
    return sum((timedelta(**{_UNITS[unit[0]]: float(n)}) for n, unit in spans), timedelta())


def _convert(value: Any, kind: Any) -> Any:
    """`value` as the type `kind`, or a ValueError."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        for option in arguments:
            with suppress(ValueError):
                return _convert(value, option)
    elif origin is Annotated:
        number, bounds = _convert(value, arguments[0]), arguments[1]
        if bounds.low <= number <= bounds.high:
            return number
    elif origin is Literal:
        if value in arguments:
            return value
    elif origin is tuple:
        values = value if isinstance(value, list | tuple) else [value]
        return tuple(_convert(from_numpy(element), arguments[0]) for element in values)
    elif kind is Duration and isinstance(value, str):
        to_timedelta(value)
        return value
    elif kind is Moment and isinstance(value, str):
        to_datetime(value)
        return value
    elif kind is float and type(value) in (int, float, str):  # YAML reads 1e-3 as text
        if math.isfinite(float(value)):
            return float(value)
    elif kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    elif type(value) is kind:
        return value
    raise ValueError(value)


def _describe(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(map(_describe, arguments))
    if origin is Annotated:
        return f"{_describe(arguments[0])} {arguments[1]}"
    if origin is Literal:
        return f"one of {', '.join(arguments)}"
    if origin is tuple:
        return f"{_describe(arguments[0])} or a list of such"
    return _DESCRIPTIONS[kind]
