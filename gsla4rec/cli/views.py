"""Prints the documents that `inspection` makes."""

from collections.abc import Sequence
from typing import Any

from gsla4rec.analysis.inspection.funnel import funnel_stages
from gsla4rec.cli.options import print_line, print_table

_LISTED = 12  # elements of a list shown in one cell


def print_summary(summary: dict[str, Any]) -> None:
    print_table(
        ["step", "rows", "dropped", "reason", "the row"],
        [
            [None, None, rows, name, meaning] if meaning else [name, rows, None, None, None]
            for name, rows, meaning in funnel_stages(summary["funnel"])
        ],
        "Funnel",
    )
    print_table(
        ["split", "sessions", "clicks", "samples", "begins"],
        [[name, *split.values()] for name, split in summary["splits"].items()],
        "Splits",
    )
    print_table(
        ["table", "one row per", "rows", "files", "MB", "seconds"],
        [
            [name, t["grain"], t["rows"], t["files"], t["bytes"] / 1e6, t["seconds"]]
            for name, t in summary["tables"].items()
        ],
        "Tables",
    )
    if size := summary["index"]["bytes"]:
        print_line(f"Beside the tables, the search index takes {size / 1e6:,.2f} MB.")
    if share := summary["unseen_test_share"]:
        print_line(f"{share:.1%} of the test clicks are on unseen items, and are left out.")


def print_description(table: dict[str, Any]) -> None:
    header = ["name", "type", "nulls", "min", "mean", "max", "description"]
    print_table(
        header,
        [[column[key] for key in header] for column in table["columns"]],
        f"{table['table']}: {table['rows']:,} rows, one per {table['grain']}. "
        "A list's statistics are of its length.",
    )
    _print_records(table["first_rows"], "First rows, with raw ids for items and sessions")


def print_trace(trace: dict[str, Any]) -> None:
    _print_records(trace["rejects"], "Rows that could not be read")
    for session in trace["sessions"]:
        number = session["session_id"]
        fate = "dropped" if number is None else f"session_id {number}"
        print_line(
            f"Session {trace['session']} ({session['split']}, {fate}): "
            f"{session['kept']:,} of {session['read']:,} clicks kept"
        )
        print_line()
        _print_records(session["clicks"], "Clicks", total=session["read"])
        _print_records(session["prefixes"], "Prefixes", total=session["kept"] - 1)
        if sample := session["sample"]:
            _print_sample(sample)


def print_findings(report: dict[str, Any]) -> None:
    for finding in report["findings"]:
        print_line(f"{finding['headline']} {finding['advice']}")


def _print_sample(sample: dict[str, Any]) -> None:
    which = f"the prefix of length {sample['length']}"
    _print_records(sample["neighbors"], f"Neighbours of {which}")
    if not sample["neighbors"]:
        print_line(f"No earlier session is a neighbour of {which}.")
        print_line()
    for graph, title, relation in (
        ("session_graph", "Session graph", "followed by"),
        ("neighbor_graph", "Neighbour graph", "clicked next to"),
    ):
        edges = [{"item": item, relation: others} for item, others in sample[graph].items()]
        _print_records(edges, f"{title} of {which}")


def _print_records(records: Sequence[dict[str, Any]], title: str, total: int = 0) -> None:
    if total > len(records):
        title += f" (the first {len(records):,} of {total:,}; --rows shows more)"
    if records:
        print_table(list(records[0]), [[_cell(v) for v in r.values()] for r in records], title)


def _cell(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    shown = ", ".join(map(_element, value[:_LISTED]))
    return shown + (f", … ({len(value):,} in all)" if len(value) > _LISTED else "")


def _element(value: Any) -> str:
    return f"{value:.2f}" if isinstance(value, float) else "null" if value is None else str(value)
