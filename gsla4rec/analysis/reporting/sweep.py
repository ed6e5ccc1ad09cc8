"""The page of a sweep: for each dataset, its points in a table and in charts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from gsla4rec.analysis.reporting.charts import Series, bar_chart, dot_chart, line_chart
from gsla4rec.analysis.reporting.findings import HEADLINE_MEASURES
from gsla4rec.analysis.reporting.page import Card, Finding, Page, Section, Table

type Points = Sequence[dict[str, Any]]


def sweep_page(result: dict[str, Any]) -> Page:
    """`result` is what `sweep` returns."""
    by_dataset = defaultdict(list)
    for point in result["points"]:
        by_dataset[point["dataset"]].append(point)
    return Page(
        result["title"],
        [_section(dataset, points, result) for dataset, points in by_dataset.items()],
        subtitle=f"Selected by {result['select']} on validation. Test chooses nothing. "
        "Accuracy is in percent, and a mean over seeds.",
        findings=[Finding(note) for note in result["notes"]] or None,
    )


def _section(dataset: str, points: Points, result: dict[str, Any]) -> Section:
    cards = [_points_table(points, result["select"])]
    if tested := [point for point in points if "test" in point]:
        cards += [_accuracy(tested, measure) for measure in HEADLINE_MEASURES]
        cards += _trade_offs(tested)
    runs = [run for run in result["runs"] if run["dataset"] == dataset]
    selected = [point["point"] for point in points if point["selected"]]
    text = f"Selected: {'; '.join(selected)}." if selected and len(points) > 1 else ""
    return Section(dataset, [*cards, _runs_table(runs)], text)


def _points_table(points: Points, select: str) -> Card:
    def cells(point: dict[str, Any]) -> dict[str, Any]:
        row = {"Point": point["point"], "Selected": "✓" * point["selected"]}
        row[f"Valid {select}"] = point["valid"][select]
        for measure in HEADLINE_MEASURES:
            row[f"Test {measure}"] = point.get("test", {}).get(measure)
            row[f"{measure} SD over seeds"] = point.get("seed_deviations", {}).get(measure)
            if lead := point.get("lead", {}).get(measure):
                lead = f"{lead['difference']:+.2f} (p = {lead['p_value']:.4f})"
            row[f"{measure} lead"] = lead
        return row

    caption = (
        "A lead is over the first point with the same test samples. Its paired test is over "
        "sessions, so it does not cover the variance between seeds."
    )
    return Card("Points", _table([*map(cells, points)]), caption, wide=True)


def _runs_table(runs: Points) -> Card:
    def cells(run: dict[str, Any]) -> dict[str, Any]:
        row = {"Point": run["point"], "Seed": str(run["seed"]), "Best epoch": run.get("best_epoch")}
        for measure in HEADLINE_MEASURES:
            facts = ("test", "sd", "baseline", "lead", "p_value")
            value, sd, baseline, lead, p = (run.get(f"{fact}_{measure}") for fact in facts)
            row[f"Test {measure}"] = baseline and f"{value:.2f} ± {sd:.2f}"
            row[f"{measure} lead"] = baseline and f"{lead:+.2f} against {baseline} (p = {p:.4f})"
        folder = run["run"] and run["run"].rpartition("/")[2]
        return row | {"ms a sample": run.get("inference_ms"), "Folder in runs/": folder}

    caption = "± is the SD from resampling test sessions. A lead is over the best baseline."
    return Card("Runs", _table([*map(cells, runs)]), caption, wide=True)


def _table(rows: Points) -> Table:
    """A table of the columns that are not blank."""
    header = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    return Table(header, [[row[name] for name in header] for row in rows])


def _accuracy(points: Points, measure: str) -> Card:
    """A line chart against the last swept key if that is a number, and else a dot chart."""

    def series(name: str, x: Sequence[Any], chosen: Points) -> Series:
        intervals = [point["intervals"][measure] for point in chosen]
        return Series(name, x, [point["test"][measure] for point in chosen], intervals)

    key = next(reversed(points[0]["grid"]), "")
    if all(type(point["grid"].get(key)) in (int, float) for point in points):
        lines = defaultdict(list)
        for point in sorted(points, key=lambda point: point["grid"][key]):
            lines[point["point"].rpartition(key)[0].removesuffix(", ")].append(point)
        drawn = [series(name, [p["grid"][key] for p in on], on) for name, on in lines.items()]
        chart = line_chart(drawn, key, measure)
    else:
        chart = dot_chart([series(measure, [point["point"] for point in points], points)], measure)
    return Card(f"Test {measure}", chart, "With 95% intervals from resampling sessions.")


def _trade_offs(points: Points) -> Iterator[Card]:
    height = 270 + 20 * len(points)  # the legend may need a line for each
    timed = [Series(p["point"], [p["epoch_seconds"]], [p["test"]["P@20"]]) for p in points]
    yield Card(
        "Accuracy against time",
        line_chart(timed, "seconds an epoch", "P@20", lines=False).update_layout(height=height),
        "Wall time of the median epoch, under whatever else the machine was running.",
    )
    banded = [
        Series(p["point"], list(p["by_length"]), [b["MRR@20"] for b in p["by_length"].values()])
        for p in points
    ]
    bars = bar_chart(banded, "clicks in the prefix", "MRR@20")
    yield Card("Accuracy by length", bars.update_layout(height=height))
