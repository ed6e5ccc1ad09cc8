"""The page of a sweep: for each dataset, its points in a table and in charts."""

from collections.abc import Iterator

import plotly.express as px

from gsla4rec.analysis.inspection.queries import Row
from gsla4rec.analysis.reporting.charts import plot, plot_dots
from gsla4rec.analysis.reporting.findings import HEADLINE_MEASURES
from gsla4rec.analysis.reporting.page import Card, Finding, Page, Section

_POINTS_CAPTION = (
    "A lead is over the first point with the same test samples. Its paired test is over "
    "sessions, so it does not cover the variance between seeds."
)
_RUNS_CAPTION = "± is the SD from resampling test sessions. A lead is over the best baseline."


def sweep_page(result: Row) -> Page:
    """`result` is what `sweep` returns."""
    datasets = dict.fromkeys(point["dataset"] for point in result["points"])
    return Page(
        result["title"],
        [_section(dataset, result) for dataset in datasets],
        subtitle=f"Selected by {result['select']} on validation. Test chooses nothing. "
        "Accuracy is in percent, and a mean over seeds.",
        findings=[Finding(note) for note in result["notes"]] or None,
    )


def _section(dataset: str, result: Row) -> Section:
    points = [point for point in result["points"] if point["dataset"] == dataset]
    rows = [_point_row(point, result["select"]) for point in points]
    cards = [Card("Points", rows, _POINTS_CAPTION, wide=True)]
    if tested := [point for point in points if "test" in point]:
        cards += [_accuracy(tested, measure) for measure in HEADLINE_MEASURES]
        cards += _trade_offs(tested)
    runs = [_run_row(run) for run in result["runs"] if run["dataset"] == dataset]
    selected = [point["point"] for point in points if point["selected"]]
    text = f"Selected: {'; '.join(selected)}." if selected and len(points) > 1 else ""
    return Section(dataset, [*cards, Card("Runs", runs, _RUNS_CAPTION, wide=True)], text)


def _point_row(point: Row, select: str) -> Row:
    row = {"Point": point["point"], "Selected": "✓" * point["selected"]}
    row[f"Valid {select}"] = point["valid"][select]
    for measure in HEADLINE_MEASURES:
        row[f"Test {measure}"] = point.get("test", {}).get(measure)
        row[f"{measure} SD over seeds"] = point.get("seed_deviations", {}).get(measure)
        lead = point.get("lead", {}).get(measure)
        row[f"{measure} lead"] = lead and f"{lead['difference']:+.2f} (p = {lead['p_value']:.4f})"
    return row


def _run_row(run: Row) -> Row:
    row = {"Point": run["point"], "Seed": str(run["seed"]), "Best epoch": run.get("best_epoch")}
    for measure in HEADLINE_MEASURES:
        facts = ("test", "sd", "baseline", "lead", "p_value")
        value, sd, baseline, lead, p = (run.get(f"{fact}_{measure}") for fact in facts)
        row[f"Test {measure}"] = baseline and f"{value:.2f} ± {sd:.2f}"
        row[f"{measure} lead"] = baseline and f"{lead:+.2f} against {baseline} (p = {p:.4f})"
    folder = run["run"] and run["run"].rpartition("/")[2]
    return row | {"ms a sample": run.get("inference_ms"), "Folder in runs/": folder}


def _accuracy(points: list[Row], measure: str) -> Card:
    """A line chart against the last swept key if that is a number, and else a dot chart."""
    rows = [
        {"point": p["point"], measure: p["test"][measure], "interval": p["intervals"][measure]}
        for p in points
    ]
    key = next(reversed(points[0]["grid"]), "")
    if all(type(point["grid"].get(key)) in (int, float) for point in points):
        for row, point in zip(rows, points, strict=True):  # a line is named by the other keys
            row[key] = point["grid"][key]
            row["point"] = point["point"].rpartition(key)[0].removesuffix(", ")
        rows.sort(key=lambda row: row[key])
        chart = plot(px.line, rows, key, measure, color="point", markers=True)
    else:
        chart = plot_dots(rows, measure, "point")
    return Card(f"Test {measure}", chart, "With 95% intervals from resampling sessions.")


def _trade_offs(points: list[Row]) -> Iterator[Card]:
    height = 270 + 20 * len(points)  # the legend may need a line for each
    x = "seconds an epoch"
    rows = [{"point": p["point"], x: p["epoch_seconds"], **p["test"]} for p in points]
    yield Card(
        "Accuracy against time",
        plot(px.scatter, rows, x, "P@20", height, color="point"),
        "Wall time of the median epoch, under whatever else the machine was running.",
    )
    x = "clicks in the prefix"
    rows = [{"point": p["point"], x: b, **m} for p in points for b, m in p["by_length"].items()]
    bars = plot(px.bar, rows, x, "MRR@20", height, color="point", barmode="group")
    yield Card("Accuracy by length", bars)
