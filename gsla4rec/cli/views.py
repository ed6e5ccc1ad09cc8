"""How each command prints its result when `--json` is not given."""

from collections.abc import Sequence
from typing import Any

from gsla4rec.cli.printing import print_line, print_table

type Document = dict[str, Any]

_LISTED = 12  # elements of a list shown in one cell
_SHOWN_SIGNALS = ("network_rank", "viewed", "votes", "followed", "together", "recent_sessions")


def print_summary(summary: Document) -> None:
    steps = [
        [None, None, rows, name, meaning] if meaning else [name, rows, None, None, None]
        for name, rows, meaning in (step.values() for step in summary["steps"])
    ]
    print_table(["step", "rows", "dropped", "reason", "the row"], steps, "Funnel")
    splits = [[name, *split.values()] for name, split in summary["splits"].items()]
    print_table(["split", "sessions", "clicks", "samples", "begins"], splits, "Splits")
    tables = [
        [name, t["grain"], t["rows"], t["files"], t["bytes"] / 1e6, t["seconds"]]
        for name, t in summary["tables"].items()
    ]
    print_table(["table", "one row per", "rows", "files", "MB", "seconds"], tables, "Tables")
    if size := summary["index"]["bytes"]:
        print_line(f"Beside the tables, the search index takes {size / 1e6:,.2f} MB.")
    if share := summary["unseen_test_share"]:
        print_line(f"{share:.1%} of the test clicks are on unseen items.")


def print_description(table: Document) -> None:
    header = ["name", "type", "nulls", "min", "mean", "max", "description"]
    print_table(
        header,
        [[column[key] for key in header] for column in table["columns"]],
        f"{table['table']}: {table['rows']:,} rows, one per {table['grain']}. "
        "A list's statistics are of its length.",
    )
    _print_records(table["first_rows"], "First rows, with raw ids for items and sessions")


def print_trace(trace: Document) -> None:
    _print_records(trace["rejects"], "Rows that could not be read")
    for session in trace["sessions"]:
        number = session["session_id"]
        outcome = "dropped" if number is None else f"session_id {number}"
        print_line(
            f"Session {trace['session']} ({session['split']}, {outcome}): "
            f"{session['kept']:,} of {session['read']:,} clicks kept"
        )
        print_line()
        _print_records(session["clicks"], "Clicks", total=session["read"])
        _print_records(session["prefixes"], "Prefixes", total=session["kept"] - 1)
        if sample := session["sample"]:
            _print_sample(sample)


def print_findings(report: Document) -> None:
    for finding in report["findings"]:
        print_line(f"{finding['headline']} {finding['advice']}")


def print_evaluation(report: Document) -> None:
    shown = _shown_measures(report["metrics"])
    _print_accuracy(report, [("model", report), *report["baselines"].items()], shown)
    if (known := report.get("known_items")) and known["samples"] < report["samples"]:
        rows = [("model", known), *known["baselines"].items()]
        title = f"On known items only: {known['samples']:,} of those samples"
        _print_measures(rows, ["P@20", "MRR@20"], title)
    tests = {name: test for name, test in report["against_best_baseline"].items() if name in shown}
    leads = [
        [name, _span(report["intervals"][name]), test["baseline"], *_test_cells(test)]
        for name, test in tests.items()
    ]
    title = "95% intervals and a paired test, over whole sessions"
    print_table(["", "model", "best baseline", "lead", "p"], leads, title)
    groups = {f"prefix length {band}": group for band, group in report["by_length"].items()}
    groups |= {f"{kind} target": group for kind, group in report["by_target"].items()}
    groups |= {f"model's age {band}": group for band, group in report["by_age"].items()}
    cells = [[name, g["samples"], *(g["metrics"][m] for m in tests)] for name, g in groups.items()]
    print_table(["", "samples", *tests], cells, "The model, by kind of sample")
    for note in report["notes"]:
        print_line(note)


def print_comparison(comparison: Document) -> None:
    runs = comparison["runs"]
    shown = _shown_measures(runs[0]["metrics"])
    _print_accuracy(comparison, [(run["name"], run) for run in runs], shown)
    leads = [
        [run["name"], measure, test["difference"], *_test_cells(test)]
        for run in runs[1:]
        for measure, test in run["lead"].items()
        if measure in shown
    ]
    title = f"Paired tests against {runs[0]['name']}, over whole sessions"
    print_table(["", "", "lead", "95% interval", "p"], leads, title)
    for run in runs:
        for note in run["notes"]:
            print_line(f"{run['name']}: {note}")


def print_update(summary: Document) -> None:
    rows = [["read", summary["read"]], *map(list, summary["skipped"].items())]
    print_table(["clicks", ""], [*rows, ["learnt", summary["new_clicks"]]])


def print_promotion(result: Document) -> None:
    if metrics := result.get("metrics"):
        rows = [(name, {"metrics": own}) for name, own in metrics.items()]
        title = f"Accuracy in percent, on {result['samples']:,} later samples"
        _print_measures(rows, ["P@20", "MRR@20", "NDCG@20"], title)
    for line in (*result.get("notes", ()), result["reason"]):
        print_line(line)


def print_backtest(result: Document) -> None:
    rows = [("model", result), *result["variants"].items(), *result["baselines"].items()]
    title = (
        f"Accuracy in percent, over {len(result['periods']):,} periods of {result['every']}, "
        f"on {result['scored']:,} of their {result['samples']:,} samples"
    )
    _print_measures(rows, list(result["metrics"]), title)
    print_line(f"{result['unknown_share']:.1f}% are on items that no update had brought yet.")
    for measure in ("P@20", "MRR@20"):
        test = result["against_best_baseline"][measure]
        print_line(
            f"In {measure} the model {'leads' if test['difference'] >= 0 else 'loses to'} "
            f"{test['baseline']} by {abs(test['difference']):.2f} (p = {test['p_value']:.4f}), "
            f"and is behind in {test['periods_lost']:,} periods."
        )


def print_sweep(result: Document) -> None:
    select, tested = result["select"], ("P@10", "P@20", "MRR@10", "MRR@20")
    header = ["dataset", "point", "seeds", f"valid {select}", "", *(f"test {m}" for m in tested)]
    rows = [
        [point["dataset"], point["point"], len(point["seeds"]), point["valid"][select]]
        + ["selected" * point["selected"]]
        + [point.get("test", {}).get(measure) for measure in tested]
        for point in result["points"]
    ]
    print_table(header, rows, f"{result['title']}. In percent, and a mean over seeds")
    for note in result["notes"]:
        print_line(note)


def print_recommendations(recommendations: Sequence[Document]) -> None:
    header = ["rank", "item", "score"]
    rows = [[at, r["item"], f"{r['score']:.4f}"] for at, r in enumerate(recommendations, 1)]
    if recommendations and "signals" in recommendations[0]:
        header += [*_SHOWN_SIGNALS, "neighbour sessions (shared items)"]
        for row, entry in zip(rows, recommendations, strict=True):
            row += [entry["signals"][name] for name in _SHOWN_SIGNALS]
            row.append(
                "; ".join(f"{n['session']} ({', '.join(n['shared'])})" for n in entry["neighbors"])
            )
    print_table(header, rows)


def _shown_measures(metrics: dict[str, float]) -> list[str]:
    deepest = "@" + list(metrics)[-1].partition("@")[2]
    return [name for name in metrics if name.startswith(("P@", "MRR@")) or name.endswith(deepest)]


def _print_accuracy(about: Document, rows: list[tuple[str, Document]], measures: list[str]) -> None:
    title = (
        f"Accuracy in percent, on {about['samples']:,} {about['split']} samples "
        f"from {about['sessions']:,} sessions"
    )
    _print_measures(rows, measures, title)


def _print_measures(rows: list[tuple[str, Document]], measures: list[str], title: str) -> None:
    cells = [[name, *(row["metrics"][measure] for measure in measures)] for name, row in rows]
    print_table(["", *measures], cells, title)


def _test_cells(test: Document) -> list[str]:
    return [_span(test["interval"]), f"{test['p_value']:.4f}"]


def _span(interval: Sequence[float]) -> str:
    return f"{interval[0]:.2f} to {interval[1]:.2f}"


def _print_sample(sample: Document) -> None:
    which = f"the prefix of length {sample['length']}"
    _print_records(sample["neighbors"], f"Neighbours of {which}")
    if not sample["neighbors"]:
        print_line(f"No earlier session is a neighbour of {which}.")
        print_line()
    edges = [{"item": item, "followed by": to} for item, to in sample["session_graph"].items()]
    _print_records(edges, f"Session graph of {which}")
    edges = [{"item": item, "clicked next to": to} for item, to in sample["neighbor_graph"].items()]
    _print_records(edges, f"Neighbour graph of {which}")


def _print_records(records: Sequence[Document], title: str, total: int = 0) -> None:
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
