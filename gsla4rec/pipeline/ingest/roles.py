"""Decides which column or expression gives the session, the item, the time and the order."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.pipeline.ingest.columns import Column, is_list, with_fields
from gsla4rec.pipeline.ingest.names import (
    ITEM_LISTS,
    NEXT_ITEMS,
    ORDER_WITHOUT_TIME,
    PER_USER_SESSIONS,
    PREFERRED,
    PREFIX_LISTS,
    RECBOLE_TYPE,
    TIME_LISTS,
    USUAL,
    simplify,
)
from gsla4rec.settings.source import Source

NONE = "none"  # as in --time none

_SESSION_LIKE = re.compile(
    r"session$|(sess|session|visit)(u?u?id|guid|idx|index|key|token|hash|code|ref|no|num|number)$"
)
_GA_SESSION = (
    """"[p.value.int_value FOR p IN event_params IF p.key = 'ga_session_id'][1]" """
    "--set source.sessions_per_user=true"
)
_TIME_LIKE = re.compile(r"time|date|epoch|(\b|_)(at|on|ts|when)$", re.IGNORECASE)
_EPOCH = re.compile(r"1[2-9]\d{8}(\d{3})?(\.\d+)?")
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d{4}\b")


@dataclass(frozen=True)
class Roles:
    chosen: dict[str, Column | str]  # text is a SQL expression
    kept: dict[str, Column | str]  # further text columns of `events`, by their name there
    unnest: list[str]  # list columns, expanded side by side
    columns: list[Column]  # all that the rows have, once expanded
    session_user: Column | str | None  # if it is open whether session ids are per user
    warning: str | None


class SampleColumns(NamedTuple):
    items: str
    target: str
    session: str | None


def choose_roles(
    schema: pa.Schema, source: Source, first_row: Callable[[], dict], from_folders: list[str]
) -> Roles:
    """Each role as it is set, or else by its usual names. With no session, each list is one.

    With both a session and a user, the two together identify a session.
    """
    unnest = _lists_to_expand(schema, source)
    own = [
        column
        for field in schema
        for column in with_fields((field.name,), field.type, expand=field.name in unnest)
    ]
    in_file = set(map(simplify, schema.names))
    columns = own + [Column((n,), pa.string()) for n in from_folders if simplify(n) not in in_file]

    def choose(role: str, tiers: Sequence[Collection[str]]) -> Column | str | None:
        if setting := getattr(source, role):
            return None if setting.lower() == NONE else _named(setting, columns, role)
        of_folders = [] if role in ("time", "order") else _candidates(columns, tiers)
        return _only(_candidates(own, tiers) or of_folders, role)

    chosen = {"item": choose("item", PREFERRED["item"])}
    if chosen["item"] is None and source.unnest:
        chosen["item"] = _only([column for column in columns if column.path[0] in unnest], "item")
    if chosen["item"] is None:
        raise _missing("item", columns, "Name it with --item")
    users = _candidates(columns, PREFERRED["user"])
    session = user = session_user = warning = None
    if source.session or not source.user:
        session = choose("session", PREFERRED["session"] + (PER_USER_SESSIONS if users else []))
    if session:
        named = choose("user", []) if source.user else next(iter(users), None)
        if source.sessions_per_user and not named:
            raise _missing("user", columns, "Name it with --user, for source.sessions_per_user")
        if source.sessions_per_user is not False and named != session:
            is_certain = source.sessions_per_user or _has_per_user_name(session)
            user, session_user = (named, None) if is_certain else (None, named)
    else:
        warning = _unused_session([c for c in columns if c != chosen["item"]], source)
        if (source.user or not unnest) and not (user := choose("user", PREFERRED["user"])):
            raise _missing("session", columns, "Name it with --session, or a user's with --user")
    chosen |= {"session": session, "user": user}
    chosen["time"] = choose("time", PREFERRED["time"])
    chosen["order"] = choose("order", [USUAL["order"] if chosen["time"] else ORDER_WITHOUT_TIME])
    if chosen["time"] is None and not source.time:
        _refuse_unnamed_time([c for c in own if c not in chosen.values()], first_row())
    if user and not session and not chosen["time"]:
        raise InputError(
            f"It has users in '{user}', but no time at which to cut their sessions. Name "
            f"one with --time, or make each user one session with --session {user}."
        )
    roles = {role: value for role, value in chosen.items() if value}
    kept: dict[str, Column | str] = {name: _column(name, columns, "keep") for name in source.keep}
    if unnest:  # a list of times goes with a list of items
        used = [*roles.values(), *kept.values()]
        beside = [str(c) for c in used if isinstance(c, Column) and _holds_many(c)]
        unnest = list(dict.fromkeys(unnest + beside))
    return Roles(roles, kept, unnest, columns, session_user, warning)


def sample_columns(schema: pa.Schema, source: Source) -> SampleColumns | None:
    """The columns of a file whose rows each hold a list of items and the next item, or None."""
    if source.target == NONE or (not source.target and (source.item or source.unnest)):
        return None
    columns = [Column((field.name,), field.type) for field in schema]
    lists = _candidates(columns, [PREFIX_LISTS, ITEM_LISTS])
    if source.target:
        targets = [_column(source.target, columns, "target")]
        if named := source.item or source.unnest:
            lists = [_column(named, columns, "item")]
        elif not lists:
            raise _missing("list of items before the target", columns, "Name it with --item")
    else:
        # Beside other lists, these names may mean a class, or the item clicked among those shown.
        loose = [USUAL["item"] - ITEM_LISTS, {"target", "label"}]
        has_prefixes = _candidates(lists, [PREFIX_LISTS])
        targets = _candidates(columns, [NEXT_ITEMS, *(loose if has_prefixes else ())])
    if not (lists and targets):
        return None
    sessions = [c for c in columns if str(c) == source.session or _is_usual(c, USUAL["session"])]
    session = str(sessions[0]) if sessions else None
    return SampleColumns(str(_only(lists, "item")), str(_only(targets, "target")), session)


def _candidates(columns: list[Column], tiers: Sequence[Collection[str]]) -> list[Column]:
    """The columns that have a name in the first tier that any has."""
    flat = [column for column in columns if not pa.types.is_struct(column.type)]
    matches = ([column for column in flat if _is_usual(column, names)] for names in tiers)
    return next(filter(None, matches), [])


def _has_per_user_name(session: Column | str) -> bool:
    return isinstance(session, Column) and bool(_candidates([session], PER_USER_SESSIONS))


def _unused_session(columns: list[Column], source: Source) -> str | None:
    """A column that looks like a session id is an error, or a warning beside --user."""
    for column in [] if source.session else columns:
        name = f"'{column}'"
        if str(column) == "event_params":  # Google Analytics' export
            name = _GA_SESSION
        elif not _SESSION_LIKE.search(simplify(str(column))):
            continue
        message = f"'{column}' may hold a session id. Add --session {name}, or --session {NONE}."
        if source.user:
            return f"Sessions are cut from each user's clicks, but {message}"
        raise InputError(f"No column has a usual name for the session, but {message}")
    return None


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
            f"{advice}",
            absent_for=role,
        )
    return setting


def _column(setting: str, columns: list[Column], key: str) -> Column:
    """The column that `setting` names, for a key that takes no expression."""
    if isinstance(column := _named(setting, columns, key), Column):
        return column
    raise InputError(
        f"There is no column '{setting}' for source.{key}. It has: {_listing(columns)}.", key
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
