"""Refuses a log whose files, each readable alone, would make a wrong dataset."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.inputs import Input
from gsla4rec.pipeline.ingest.names import simplify
from gsla4rec.pipeline.ingest.notes import Notes, add_notes
from gsla4rec.pipeline.runner.markers import Output
from gsla4rec.pipeline.runner.store import parts_of
from gsla4rec.settings.catalog import table_specs

_NO_ID_ADVICE = (
    "If such rows are expected, leave them out with --where. source.missing_ids lists the values "
    "that count as no id"
)
_EXPLANATIONS = {
    "malformed_row": "cannot be split into the log's columns: {text!r}",
    "no_session": f"has no session id ({{session!r}}). {_NO_ID_ADVICE}",
    "no_user": f"has no user id. {_NO_ID_ADVICE}",
    "no_item": f"has no item id ({{item!r}}). {_NO_ID_ADVICE}",
    "rounded_id": "has an id that a spreadsheet rounded (session {session}, item {item}). Export "
    "the ids as text",
    "unreadable_time": "has no readable time: {time!r}. For an unusual spelling, set "
    "source.time_format to a pattern such as '%d/%m/%y %H:%M'",
    "far_time": "has a time far from the rest of the log: {time!r}. If such times are right, set "
    "source.reject_far_times=false",
    "unreadable_order": "has an order that is neither a number nor a time: {order!r}",
}


def check_kept_names(names: Sequence[str]) -> None:
    """A kept column travels through the tables under its name, and SQL ignores letter case."""
    tables = table_specs().items() if names else ()
    taken = {column: f"the table {table}" for table, spec in tables for column in spec.columns}
    for name in names:
        if owner := taken.get(name.lower()):
            raise InputError(
                f"source.keep names '{name}', but {owner} already has a column of that name. "
                "Leave it out, or rename it in the log."
            )
        taken[name.lower()] = "source.keep"


def check_same_columns(notes: Mapping[Input, Notes]) -> None:
    """Files may order and spell their columns differently, but a role must mean one thing."""
    layouts: dict[frozenset[tuple[str, str]], str] = {}
    for file, own in notes.items():
        columns = own["columns"]
        layout = frozenset((role, simplify(name)) for role, name in columns.items())
        chosen = ", ".join(f"{role} '{name}'" for role, name in columns.items())
        layouts.setdefault(layout, f"{file.label} has {chosen}")
    if len(layouts) > 1:
        first, second, *_ = layouts.values()
        raise InputError(f"{first}, but {second}. Give all files of a log the same columns.")


def check_same_id_spelling(notes: Mapping[Input, Notes]) -> None:
    """pandas writes 7 as 7.0 in a file where one id is missing, and as 7 in the others."""
    for role in ("session", "item"):
        files = {own["float_ids"].get(role): file for file, own in notes.items()}
        if True in files and False in files:
            raise InputError(
                f"{files[True].label} writes {role} ids like 7.0 and {files[False].label} does "
                "not, so one id would count as two. Export the ids as text, or name the column "
                "as regexp_replace(column, '[.]0$', '')."
            )


def check_same_division(divided: Collection[str]) -> None:
    """// rounds whole numbers only, and a text column's type is found batch by batch."""
    for column, _, kind in (typed.rpartition("::") for typed in divided):
        if kind.endswith("INT") and f"{column}::DOUBLE" in divided:
            raise InputError(
                f"'{column}' holds only whole numbers in part of the log, where // would round, "
                f"and fractions elsewhere. Write {column}::DOUBLE or {column}::BIGINT."
            )


def check_no_copies(outputs: Mapping[Input, Output]) -> None:
    """A file beside its copy, compressed or not, would count every click twice."""
    seen: dict[tuple[Any, ...], Input] = {}
    for file, output in outputs.items():
        clicks = tuple(part.checksum for part in parts_of([output], "events") if part.rows)
        if clicks and (first := seen.setdefault((file.split, clicks), file)) is not file:
            raise InputError(
                f"{first.label} and {file.label} hold the same clicks, which would count twice. "
                "Leave one out."
            )


def check_rejects(notes: Mapping[Input, Notes], max_rejected: float) -> None:
    _check_share(notes, max_rejected, f"source.max_rejected allows {max_rejected * 100:g}%")
    # One ruined day is a small share of a long log.
    for file, own in notes.items():
        if own["rejected"] > 1:
            _check_share({file: own}, max(0.5, max_rejected), f"it is most of {file.label}")


def describe_rejects(notes: Mapping[Input, Notes]) -> str:
    total = add_notes(notes.values())
    dropped = Counter[str](total["dropped"]).most_common()
    reasons = ", ".join(f"{count:,} {why}" for why, count in dropped if why in _EXPLANATIONS)
    worst = max(notes, key=lambda file: notes[file]["rejected"])
    example = notes[worst]["first_reject"]
    fault = _EXPLANATIONS[example["reason"]].format(**example)
    return (
        f"{total['rejected']:,} of {total['rejected'] + total['kept']:,} rows cannot be used "
        f"({reasons}). For example, line {example['line']:,} of {worst.label} {fault}."
    )


def _check_share(notes: Mapping[Input, Notes], limit: float, rule: str) -> None:
    total = add_notes(notes.values())
    if total["rejected"] > limit * (total["rejected"] + total["kept"]):
        raise InputError(
            f"{describe_rejects(notes)} That is too many: {rule}. Fix the log, or raise "
            "source.max_rejected to go on without these rows."
        )
