"""The page of a backtest: accuracy over time, beside the baselines."""

from datetime import datetime

import plotly.express as px

from gsla4rec.analysis.inspection.queries import Row
from gsla4rec.analysis.reporting.charts import plot
from gsla4rec.analysis.reporting.findings import HEADLINE_MEASURES
from gsla4rec.analysis.reporting.page import Card, Finding, Page, Section

BASELINES_DRAWN = 3


def backtest_page(title: str, result: Row) -> Page:
    """`result` is what `backtest` returns."""
    figures = {"model": result, **result["variants"], **result["baselines"]}
    table = [
        {"Recommender": name}
        | {m: own["metrics"][m] for m in HEADLINE_MEASURES}
        | {f"{m}, mean of periods": own["mean_of_periods"][m] for m in HEADLINE_MEASURES}
        for name, own in figures.items()
    ]
    cards = [_over_time(result, measure) for measure in HEADLINE_MEASURES]
    text = (
        f"Each period of {result['every']} was scored and then learnt. {result['scored']:,} of "
        f"{result['samples']:,} clicks were scored. {result['unknown_share']:.1f}% were on items "
        "that no update had brought yet, and count as misses."
    )
    findings = [
        Finding(f"The baseline '{test['baseline']}' beats the model in {measure}.")
        for measure in HEADLINE_MEASURES
        if (test := result["against_best_baseline"][measure])["difference"] < 0
    ]
    return Page(
        title,
        [Section("Accuracy", [*cards, Card("In all, in percent", table, wide=True)], text)],
        "A GSLA4Rec backtest",
        [(measure, f"{result['metrics'][measure]:.2f}%") for measure in HEADLINE_MEASURES],
        findings or None,
    )


def _over_time(result: Row, measure: str) -> Card:
    baselines = {n: own["metrics"]["NDCG@20"] for n, own in result["baselines"].items()}
    baselines.pop("network alone", None)
    best = sorted(baselines, key=baselines.__getitem__, reverse=True)[:BASELINES_DRAWN]
    rows = [
        {"period": datetime.fromisoformat(row["begins"]), "name": name, measure: metrics[measure]}
        for name in ["model", *result["variants"], *best]
        for row in result["periods"]
        if (metrics := row["metrics"].get(name))
    ]
    chart = plot(px.line, rows, "period", measure, 320, color="name", render_mode="svg")
    chart.update_traces(mode="lines+markers", marker_size=3, line_width=1.5)
    test = result["against_best_baseline"][measure]
    caption = f"Periods in which '{test['baseline']}' beat the model: {test['periods_lost']:,}."
    return Card(f"{measure} over time", chart, caption, wide=True)
