"""The page of a sweep: for each dataset, its points in a table and in charts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from gsla4rec.analysis.reporting.charts import Series, bar_chart, dot_chart, line_chart
from gsla4rec.analysis.reporting.findings import HEADLINE_MEASURES
from gsla4rec.analysis.reporting.page import Finding, Page, Panel, Section, Table

Points = Sequence[dict[str, Any]]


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
    panels = [_points_table(points, result["select"])]
    if tested := [point for point in points if "test" in point]:
        panels += [
            *(_accuracy(tested, measure) for measure in HEADLINE_MEASURES),
            *_trade_offs(tested),
        ]
    runs = [run for run in result["runs"] if run["dataset"] == dataset]
    selected = [point["point"] for point in points if point["selected"]]
    text = f"Selected: {'; '.join(selected)}." if selected and len(points) > 1 else ""
    return Section(dataset, [*panels, _runs_table(runs)], text)


def _points_table(points: Points, select: str) -> Panel:
    def cells(point: dict[str, Any], measure: str) -> list[Any]:
        if lead := point.get("lead", {}).get(measure):
            lead = f"{lead['difference']:+.2f} (p = {lead['p_value']:.4f})"
        deviation = point.get("seed_deviations", {}).get(measure)
        return [point.get("test", {}).get(measure), deviation, lead]

    header = ["Point", "Selected", f"Valid {select}"]
    header += [name for m in HEADLINE_MEASURES for name in (f"Test {m}", "SD over seeds", "Lead")]
    rows = [
        [point["point"], "✓" * point["selected"], point["valid"][select]]
        + [cell for measure in HEADLINE_MEASURES for cell in cells(point, measure)]
        for point in points
    ]
    caption = (
        "A lead is over the first point with the same test samples. Its paired test is over "
        "sessions, so it does not cover the luck of a seed."
    )
    return Panel("Points", _without_blank_columns(header, rows), caption, wide=True)


def _runs_table(runs: Points) -> Panel:
    def cells(run: dict[str, Any], measure: str) -> list[Any]:
        if f"test_{measure}" not in run:
            return [None, None]
        value, sd, baseline, lead, p = (
            run[f"{fact}_{measure}"] for fact in ("test", "sd", "baseline", "lead", "p_value")
        )
        return [f"{value:.2f} ± {sd:.2f}", f"{lead:+.2f} against {baseline} (p = {p:.4f})"]

    header = ["Point", "Seed", "Best epoch"]
    header += [
        name for m in HEADLINE_MEASURES for name in (f"Test {m}", "Against the best baseline")
    ]
    rows = [
        [run["point"], str(run["seed"]), run.get("best_epoch")]
        + [cell for measure in HEADLINE_MEASURES for cell in cells(run, measure)]
        + [run.get("inference_ms"), run["run"] and run["run"].rpartition("/")[2]]
        for run in runs
    ]
    table = _without_blank_columns([*header, "ms a sample", "Folder in runs/"], rows)
    return Panel("Runs", table, "± is the SD from resampling test sessions.", wide=True)


def _without_blank_columns(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> Table:
    filled = [at for at in range(len(header)) if any(row[at] is not None for row in rows)]
    return Table([header[at] for at in filled], [[row[at] for at in filled] for row in rows])


def _accuracy(points: Points, measure: str) -> Panel:
    """Against the last swept key if that is a number, and else one row for each point."""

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
    return Panel(f"Test {measure}", chart, "With 95% intervals from resampling sessions.")


def _trade_offs(points: Points) -> Iterator[Panel]:
    height = 270 + 20 * len(points)  # the legend may need a line for each
    timed = [Series(p["point"], [p["epoch_seconds"]], [p["test"]["P@20"]]) for p in points]
    yield Panel(
        "Accuracy against time",
        line_chart(timed, "seconds an epoch", "P@20", lines=False).update_layout(height=height),
        "Wall time of the median epoch, under whatever else the machine was running.",
    )
    banded = [
        Series(p["point"], list(p["by_length"]), [b["MRR@20"] for b in p["by_length"].values()])
        for p in points
    ]
    bars = bar_chart(banded, "clicks in the prefix", "MRR@20")
    yield Panel("Accuracy by length", bars.update_layout(height=height))
