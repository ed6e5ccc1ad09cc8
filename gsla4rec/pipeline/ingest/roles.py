"""Decides which column or expression gives the session, the item, the time and the order."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

import pyarrow as pa

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.pipeline.ingest.columns import Column, is_list, with_fields
from gsla4rec.pipeline.ingest.names import (
    ITEM_LISTS,
    ORDER_WITHOUT_TIME,
    RECBOLE_TYPE,
    TIME_LISTS,
    USUAL,
    simplify,
)
from gsla4rec.settings.source import Source

NONE = "none"  # as in --time none

_TIME_LIKE = re.compile(r"time|date|epoch|(\b|_)(at|on|ts|when)$", re.IGNORECASE)
_EPOCH = re.compile(r"1[2-9]\d{8}(\d{3})?(\.\d+)?")
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d{4}\b")


@dataclass(frozen=True)
class Roles:
    chosen: dict[str, Column | str]  # text is a SQL expression
    kept: dict[str, Column]  # further text columns of `events`, by their name there
    unnest: list[str]  # list columns, expanded side by side
    columns: list[Column]  # all that the rows have, once expanded


def choose_roles(schema: pa.Schema, source: Source, first_row: Callable[[], dict]) -> Roles:
    """Each role as it is set, or else by its usual names. With no session, each list is one."""
    unnest = _lists_to_expand(schema, source)
    columns = [
        column
        for field in schema
        for column in with_fields((field.name,), field.type, expand=field.name in unnest)
    ]

    def choose(role: str, usual: Collection[str]) -> Column | str | None:
        if setting := getattr(source, role):
            return None if setting.lower() == NONE else _named(setting, columns, role)
        flat = [column for column in columns if not pa.types.is_struct(column.type)]
        return _only([column for column in flat if _is_usual(column, usual)], role)

    chosen = {"item": choose("item", USUAL["item"])}
    if chosen["item"] is None and source.unnest:
        chosen["item"] = _only([column for column in columns if column.path[0] in unnest], "item")
    if chosen["item"] is None:
        raise _missing("item", columns, "Name it with --item")
    if source.session or not source.user:
        chosen["session"] = choose("session", USUAL["session"])
    if not chosen.get("session") and (source.user or not unnest):
        chosen["user"] = choose("user", USUAL["user"])
        if chosen["user"] is None:
            raise _missing("session", columns, "Name it with --session, or a user's with --user")
    chosen["time"] = choose("time", USUAL["time"])
    chosen["order"] = choose("order", USUAL["order"] if chosen["time"] else ORDER_WITHOUT_TIME)
    if chosen["time"] is None and not source.time:
        _refuse_unnamed_time([c for c in columns if c not in chosen.values()], first_row())
    if chosen.get("user") and not chosen["time"]:
        raise InputError(
            f"It has users in '{chosen['user']}', but no time at which to cut their sessions. Name "
            f"one with --time, or make each user one session with --session {chosen['user']}."
        )
    roles = {role: value for role, value in chosen.items() if value}
    kept = {name: _column(name, columns, "keep") for name in source.keep}
    if unnest:  # a list of times goes with a list of items
        used = [*roles.values(), *kept.values()]
        beside = [str(c) for c in used if isinstance(c, Column) and _holds_many(c)]
        unnest = list(dict.fromkeys(unnest + beside))
    return Roles(roles, kept, unnest, columns)


def _lists_to_expand(schema: pa.Schema, source: Source) -> list[str]:
    columns = [Column((field.name,), field.type) for field in schema]
    if source.unnest == NONE:
        return []
    if source.unnest:
        return [str(_column(source.unnest, columns, "unnest"))]
    wanted = {simplify(source.item)} if source.item else USUAL["item"]
    for column in columns:
        if simplify(str(column)) in wanted:
            return [str(column)] if _holds_many(column) else []
    return [
        str(column)
        for column in columns
        if is_list(column.type)
        and any(_is_usual(inner, wanted) for inner in with_fields(column.path, column.type, True))
    ][:1]


def _holds_many(column: Column) -> bool:
    """Whether a column holds lists: by its type, or as text under a plural name."""
    plural = simplify(str(column)) in ITEM_LISTS | TIME_LISTS
    return len(column.path) == 1 and (is_list(column.type) or plural)


def _is_usual(column: Column, names: Collection[str]) -> bool:
    return simplify(column.path[-1]) in names or simplify(str(column)) in names


def _named(setting: str, columns: list[Column], role: str) -> Column | str:
    """The column that `setting` names, or else `setting` itself, as an expression."""
    spellings = setting, RECBOLE_TYPE.sub("", setting)
    matches = [column for column in columns if str(column) in spellings]
    plain = re.fullmatch(r"[\w.]+", setting)
    if not matches and (plain or re.fullmatch(r"\w+([ -]\w+)*", setting)):
        matches = [column for column in columns if simplify(str(column)) == simplify(setting)]
    if column := _only(matches, role):
        return column
    if plain:
        advice = suggest(setting, map(str, columns))
        advice = advice if advice.startswith("Did") else f"Name one of them in source.{role}."
        raise InputError(
            f"There is no column '{setting}' for source.{role}. It has: {_listing(columns)}. "
            f"{advice}"
        )
    return setting


def _column(setting: str, columns: list[Column], key: str) -> Column:
    """The column that `setting` names, for a key that takes no expression."""
    if isinstance(column := _named(setting, columns, key), Column):
        return column
    raise InputError(
        f"There is no column '{setting}' for source.{key}. It has: {_listing(columns)}."
    )


def _only(matches: list[Column], role: str) -> Column | None:
    """The one candidate for a role, if any. Several are an error."""
    if len(matches) < 2:
        return matches[0] if matches else None
    first, second = map(str, matches[:2])
    if first == second:
        raise InputError(f"Two columns are named '{first}'. Rename one.")
    advice = f"Choose one with --{role}"
    if {simplify(first), simplify(second)} == {"date", "time"}:
        advice += ", or join them with --time \"date || ' ' || time\""
    raise InputError(f"Both '{first}' and '{second}' could be the {role}. {advice}.")


def _refuse_unnamed_time(columns: list[Column], first_row: dict) -> None:
    """A log with a time under an unusual name must not be taken for one in click order."""
    for column in columns:
        name, value = str(column), str(first_row.get(str(column)))
        is_epoch = _EPOCH.fullmatch(value) and not simplify(name).endswith("id")
        if _TIME_LIKE.search(name) or _DATE.match(value) or is_epoch:
            raise InputError(
                f"No column has a usual name for the time, but '{column}' may hold it. Add "
                f"--time '{column}', or --time {NONE} if the rows are in click order."
            )


def _missing(role: str, columns: list[Column], advice: str) -> InputError:
    return InputError(
        f"No column has a usual name for the {role}. It has: {_listing(columns)}. {advice}. If "
        "the file has no header, give its columns names with source.columns."
    )


def _listing(columns: list[Column]) -> str:
    names = [str(column)[:60] for column in columns]
    names = [name if name.isprintable() else repr(name) for name in names]
    return ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
