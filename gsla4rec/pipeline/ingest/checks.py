"""Refuses a log whose files, each readable alone, would make a wrong dataset."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.inputs import Input
from gsla4rec.pipeline.ingest.names import simplify
from gsla4rec.pipeline.runner.markers import Output
from gsla4rec.pipeline.runner.store import parts_of
from gsla4rec.settings.catalog import table_specs

_EXPLANATIONS = {
    "malformed_row": "cannot be split into the log's columns: {text!r}",
    "no_session": "has no session id. If such rows are expected, leave them out with --where",
    "no_user": "has no user id. If such rows are expected, leave them out with --where",
    "no_item": "has no item id. If such rows are expected, leave them out with --where",
    "rounded_id": "has an id that a spreadsheet rounded (session {session}, item {item}). Export "
    "the ids as text",
    "unreadable_time": "has no readable time: {time!r}. For an unusual spelling, set "
    "source.time_format to a pattern such as '%d/%m/%y %H:%M'",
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


def check_same_columns(outputs: Mapping[Input, Output]) -> None:
    """Files may order and spell their columns differently, but a role must mean one thing."""
    layouts: dict[frozenset[tuple[str, str]], str] = {}
    for file, output in outputs.items():
        columns = output.notes["columns"]
        layout = frozenset((role, simplify(name)) for role, name in columns.items())
        chosen = ", ".join(f"{role} '{name}'" for role, name in columns.items())
        layouts.setdefault(layout, f"{file.label} has {chosen}")
    if len(layouts) > 1:
        first, second, *_ = layouts.values()
        raise InputError(f"{first}, but {second}. Give all files of a log the same columns.")


def check_same_id_spelling(outputs: Mapping[Input, Output]) -> None:
    """pandas writes 7 as 7.0 in a file where one id is missing, and as 7 in the others."""
    for role in ("session", "item"):
        files = {output.notes["float_ids"].get(role): file for file, output in outputs.items()}
        if True in files and False in files:
            raise InputError(
                f"{files[True].label} writes {role} ids like 7.0 and {files[False].label} does "
                "not, so one id would count as two. Export the ids as text, or name the column "
                "as regexp_replace(column, '[.]0$', '')."
            )


def check_no_copies(outputs: Mapping[Input, Output]) -> None:
    """A file beside its copy, or its gzipped twin, would count every click twice."""
    seen: dict[tuple[Any, ...], Input] = {}
    for file, output in outputs.items():
        clicks = tuple(part.checksum for part in parts_of([output], "events") if part.rows)
        if clicks and (first := seen.setdefault((file.split, clicks), file)) is not file:
            raise InputError(
                f"{first.label} and {file.label} hold the same clicks, which would count twice. "
                "Leave one out."
            )


def check_rejects(outputs: Mapping[Input, Output], max_rejected: float) -> None:
    _check_share(outputs, max_rejected, f"source.max_rejected allows {max_rejected * 100:g}%")
    # One ruined day is a small share of a long log.
    for file, output in outputs.items():
        if output.notes["rejected"] > 1:
            _check_share({file: output}, max(0.5, max_rejected), f"it is most of {file.label}")


def describe_rejects(outputs: Mapping[Input, Output]) -> str:
    rejected, rows = _count_rejects(outputs)
    dropped = sum((Counter(output.notes["dropped"]) for output in outputs.values()), Counter())
    reasons = ", ".join(f"{n:,} {why}" for why, n in dropped.most_common() if why in _EXPLANATIONS)
    worst = max(outputs, key=lambda file: outputs[file].notes["rejected"])
    example = outputs[worst].notes["first_reject"]
    fault = _EXPLANATIONS[example["reason"]].format(**example)
    return (
        f"{rejected:,} of {rows:,} rows cannot be used ({reasons}). For example, line "
        f"{example['line']:,} of {worst.label} {fault}."
    )


def _check_share(outputs: Mapping[Input, Output], limit: float, rule: str) -> None:
    rejected, rows = _count_rejects(outputs)
    if rejected > limit * rows:
        raise InputError(
            f"{describe_rejects(outputs)} That is too many: {rule}. Fix the log, or raise "
            "source.max_rejected to go on without these rows."
        )


def _count_rejects(outputs: Mapping[Input, Output]) -> tuple[int, int]:
    """The rows rejected, and those together with the rows kept."""
    rejected = sum(output.notes["rejected"] for output in outputs.values())
    return rejected, rejected + sum(part.rows for part in parts_of(outputs.values(), "events"))
